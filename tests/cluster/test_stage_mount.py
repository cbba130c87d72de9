# SPDX-License-Identifier: MIT
"""dlfs-stage through to the mount, and volumes of 16 members, in one guest."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from cluster_lab import (
    ADDRESS,
    MPI_ENVIRONMENT,
    MPIRUN,
    devices_of,
    fabric_state,
    read_tree,
    settles,
)

pytestmark = pytest.mark.guest

SAMPLES = 320


@pytest.fixture(scope="module")
def source(run, make_tree):
    run("fabric", "net", "rdma")
    return make_tree({f"class{n % 4}/{n}": 30_000 + n for n in range(SAMPLES)})


@pytest.fixture(autouse=True)
def leaves_nothing_behind(source):
    before = fabric_state()
    yield
    assert settles(lambda: fabric_state() == before), fabric_state()


def stage_command(ranks, images, *words):
    devices = ",".join(map(str, images))
    return [*MPIRUN, "-n", str(ranks), "dlfs-stage", "--device", devices, *map(str, words)]


def test_ranks_of_one_host_stage_mount_and_tear_down(run, source, tmp_path):
    images = [tmp_path / f"{index}.img" for index in range(3)]
    mount = ["--mount", "/mnt/new/folder"]
    command = stage_command(3, images, "--from", source, "--replicas", 2, *mount)
    try:
        assert "3 members shared over RDMA" in run(*command, env=MPI_ENVIRONMENT).stdout
        assert read_tree(mount[1]) == read_tree(source)
    finally:
        run("dlfs-stage", "--teardown", *mount, env=MPI_ENVIRONMENT)


def test_sixteen_members_over_rdma_survive_the_loss_of_one(run, pack, source):
    images = pack(source, "--replicas", 2, members=16)
    run("dlfs", "export", "--address", ADDRESS, "--allow-any", *images)
    try:
        devices = devices_of(run("dlfs", "connect", ADDRESS))
        assert len(devices) == 16
        run("mount", "-t", "dlfs", devices[0], "/mnt")
        run("dlfs", "unexport", "--member", 7, "/mnt")
        assert json.loads(run("dlfs", "read", "/mnt", "--json").stdout)["samples"] == SAMPLES
        assert read_tree("/mnt") == read_tree(source)
    finally:
        run("sh", "-c", "umount /mnt; dlfs disconnect --all && dlfs unexport --all")


def test_failed_mount_leaves_nothing(run, pack, source):
    command = stage_command(2, pack(source, members=2), "--mount", "/mnt/made")
    result = run(*command, "--mount-options", "nonsense", env=MPI_ENVIRONMENT, check=False)
    assert result.returncode == 1 and result.stderr.count("dlfs-stage: rank 0") == 2
    assert not Path("/mnt/made").exists()


def test_killed_rank_leaves_nothing(bin_dir, pack, source, tmp_path):
    """The rank dies while it waits for the mount helper, when all is exported."""
    (tmp_path / "dlfs-stage").write_bytes((bin_dir / "dlfs-stage").read_bytes())
    (tmp_path / "mount.dlfs").write_text(f"#!/bin/sh\necho $PPID >{tmp_path}/rank\nsleep 60\n")
    for name in ("dlfs-stage", "mount.dlfs"):
        (tmp_path / name).chmod(0o755)
    before = fabric_state()
    environment = os.environ | MPI_ENVIRONMENT | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = stage_command(2, pack(source, members=2), "--mount", "/mnt")
    with subprocess.Popen(command, env=environment) as job:
        rank = tmp_path / "rank"
        assert settles(lambda: rank.exists() and rank.read_text().endswith("\n"), 200)
        assert fabric_state() != before
        os.kill(int(rank.read_text()), signal.SIGKILL)
    assert job.returncode
