# SPDX-License-Identifier: MIT
"""Pools of an unprivileged user, with a network namespace for each host, under real launchers."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import cgroups, hosts
from harness.machine import UnavailableError, counted
from pool_lab import files_below, is_slow, soon

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
SLURM_CONFIG = """
ClusterName=test
SlurmctldHost={host}(10.0.0.3)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
MessageTimeout=60
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
NodeName=node0 NodeAddr=10.0.0.1 CPUs=8
NodeName=node1 NodeAddr=10.0.0.2 CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make the hosts")


@pytest.fixture
def cluster(bin_dir, publish):
    """cluster(count): for nobody, a folder with bin/ and a volume on a disk, and the hosts."""
    with contextlib.ExitStack() as cleanup:

        def cluster(count):
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            folder.chmod(0o1777)
            try:
                entries = cleanup.enter_context(hosts.network(count))
                origin = cleanup.enter_context(hosts.disk(folder / "origin", 200 << 20))
            except UnavailableError as reason:
                pytest.skip(str(reason))
            (folder / "bin").mkdir()
            for name in ("dlfs", "dlfs-pool"):
                shutil.copy(bin_dir / name, folder / "bin")
            image = folder / "origin/v.img"
            shutil.copyfile(publish(count=100 * count, size=30_000).images[0], image)
            return folder, image, origin, [entry + AS_NOBODY for entry in entries]

        yield cluster


@pytest.mark.parametrize("count", [3, pytest.param(16, marks=is_slow)])
def test_unprivileged_user_pools_network_namespaces(cluster, make_job, count):
    folder, image, origin, entries = cluster(count)
    options = {"programs": folder / "bin", "folder": folder, "entries": entries}
    job = make_job(image, count, "--cache-size=4M", **options)
    tasks = job.start_all()
    epochs = counted([origin], lambda: {"samples": sum(job.epoch(tasks, e) for e in range(3))})
    assert epochs["samples"] == 3 * 100 * count
    assert 0.95 < epochs["device_bytes"] / image.stat().st_size <= 1.05
    assert [job.url(rank).hostname for rank in (0, 2)] == ["10.0.0.1", "10.0.0.3"]
    job.finish()
    assert files_below(job.meeting, *(task.cache for task in tasks)) == []


@is_slow
def test_hosts_that_wait_long_for_the_same_bytes_fetch_them_once(cluster, make_job):
    folder, image, origin, entries = cluster(3)
    with cgroups.limited(cgroups.reading(origin, 1_000_000)) as slow:
        entries = [slow.launcher + entry for entry in entries]
        job = make_job(image, 3, programs=folder / "bin", folder=folder, entries=entries)

        def read_all_everywhere():
            for task in job.start_all():
                task.type(f"dlfs read {image} >/dev/null; echo $?")
            return {"statuses": [task.answer() for task in job.tasks]}

        result = counted([origin], read_all_everywhere)
        job.finish()
    assert result["statuses"] == ["0"] * 3
    assert 0.95 < result["device_bytes"] / image.stat().st_size <= 1.05


def test_under_mpirun_with_two_tasks_on_each_host(cluster, run):
    folder, image, origin, entries = cluster(3)
    rank = "$OMPI_COMM_WORLD_RANK"
    train = f"for e in 0 1 2; do dlfs read --epoch $e --rank {rank} --world 4 {image} || exit; done"
    # mpirun has the third namespace, so that its own ports are out of this machine's network too.
    command = [
        *entries[2][:2],
        "mpirun",
        "--allow-run-as-root",
        "--oversubscribe",
        "--bind-to",
        "none",
    ]
    for host in range(2):
        pool = "dlfs", "pool", "--meet", folder / "meet", "--cache-dir", folder / f"cache{host}"
        report = f"ls {folder}/cache{host}/*/*.pool"
        command += [":"] * host + ["-n", 2, *entries[host], *pool, "--cache-size=6M", image]
        command += ["--", "sh", "-c", f"{train}; {report}"]
    environment = {"PATH": f"{folder}/bin:{os.environ['PATH']}"}
    result = counted([origin], lambda: {"run": run(*command, env=environment, cwd="/", timeout=90)})
    rosters = [line for line in result["run"].stdout.splitlines() if line.endswith(".pool")]
    assert (len(rosters), len(set(rosters))) == (4, 2)
    assert 0.95 < result["device_bytes"] / image.stat().st_size <= 1.05
    assert files_below(folder / "meet", folder / "cache0", folder / "cache1") == []


@contextlib.contextmanager
def slurm(folder, entries):
    """Two nodes, and the controller on the third host. Gives the environment of its clients."""
    folder.mkdir(mode=0o755)
    (folder / "slurm.conf").write_text(SLURM_CONFIG.format(folder=folder, host=os.uname().nodename))
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    settings = {"SLURM_CONF": str(folder / "slurm.conf")}
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    daemons = [
        ["munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files],
        [*entries[2][:2], "slurmctld", "-D"],
        *([*entries[node][:2], "slurmd", "-D", "-N", f"node{node}"] for node in range(2)),
    ]
    with contextlib.ExitStack() as cleanup:
        for command in daemons:
            daemon = cleanup.enter_context(subprocess.Popen(command, env=os.environ | settings))
            cleanup.callback(daemon.kill)
            soon((folder / "munge.socket").exists)
        yield settings


@is_slow
def test_the_manuals_recipe_under_slurm(cluster, run, root_dir, make_tree, pack):
    folder, image, origin, entries = cluster(3)
    files = {f"{part}/c{n % 2}/{n}": 30_000 for part in ("train", "val") for n in range(200)}
    shutil.copyfile(pack(make_tree(files))[0], image)
    place = "--rank $SLURM_PROCID --world $SLURM_NTASKS"
    train = f"for e in 0 1 2; do dlfs read --epoch $e {place} {image} || exit; done\n"
    (folder / "train").write_text(train + f"ls {folder}/cache$SLURM_NODEID/*/*.pool\n")
    # The nodes share this machine's files, so each is given a cache folder of its own.
    # Without a size, a cache keeps nothing where this machine's disk is four fifths full.
    cache = f"DLFS_CACHE_DIR={folder}/cache$SLURM_NODEID DLFS_CACHE_SIZE=1G"
    (folder / "node").write_text(f'{cache} exec "$@"\n')
    recipe = re.search(r"#SBATCH .*?(?=```)", (root_dir / "docs/pool.md").read_text(), re.DOTALL)[0]
    for old, new in {
        "--nodes=16 --ntasks-per-node=8": "--nodes=2 --ntasks-per-node=2",
        "srun": f"srun sh {folder}/node",
        "--cache-dir /tmp/dlfs": "",
        "/shared/photos.img": str(image),
        "python train.py": f"sh {folder}/train",
    }.items():
        assert old in recipe
        recipe = recipe.replace(old, new)
    (folder / "job").write_text("#!/bin/sh\n" + recipe)
    with slurm(folder / "slurm", entries) as settings:
        settings |= {"PATH": f"{folder}/bin:{os.environ['PATH']}", "HOME": str(folder)}
        options = {"env": settings, "cwd": folder, "timeout": 120, "check": False}
        soon(lambda: run(*entries[2], "sinfo", "-ho", "%T", **options).stdout == "idle\n", 60)
        submit = *entries[2], "sbatch", "--wait", "--output=out", "job"
        result = counted([origin], lambda: {"status": run(*submit, **options).returncode})
    lines = (folder / "out").read_text().splitlines()
    assert result["status"] == 0, lines
    rosters = [line for line in lines if line.endswith(".pool")]
    assert (len(rosters), len(set(rosters))) == (4, 2)
    assert 0.95 < result["device_bytes"] / image.stat().st_size <= 1.05
    assert files_below(folder / "meet", folder / "cache0", folder / "cache1") == []
