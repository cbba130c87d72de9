# SPDX-License-Identifier: MIT
"""dlfs profile, for a mount."""

import contextlib
import json
import signal
from pathlib import Path

import pytest
from libtest import DLFS, running

pytestmark = pytest.mark.guest

SIZES = [3000] * 30 + [100_000] * 3 + [1_500_000]
DELAY_MS = 40


@pytest.fixture(scope="module")
def data(dataset):
    return dataset({f"{number:02}": b"\n" * size for number, size in enumerate(SIZES)})


@pytest.fixture(scope="module")
def device(run, data):
    """The volume on a block device whose reads take DELAY_MS."""
    run("modprobe", "--all", "loop", "dm-delay")
    with contextlib.ExitStack() as undo:
        loop = run("losetup", "--find", "--show", data.image).stdout.strip()
        undo.callback(run, "losetup", "--detach", loop)
        table = f"0 {data.image.stat().st_size // 512} delay {loop} 0 {DELAY_MS}"
        run("dmsetup", "create", "--noudevsync", "profiled", "--table", table)
        undo.callback(run, "dmsetup", "remove", "--noudevsync", "--deferred", "profiled")
        minor = run("dmsetup", "info", "-c", "--noheadings", "-o", "minor", "profiled").stdout
        yield Path(f"/dev/dm-{minor.strip()}")


@pytest.fixture
def mount(run, device, tmp_path):
    folder = tmp_path / "mount"
    folder.mkdir()
    run("mount", "-t", "dlfs", "-o", "nowatch", device, folder)
    yield folder
    run("umount", folder)


@pytest.fixture
def profile(run, tmp_path):
    def profile(*arguments):
        run(DLFS, "profile", "--json", tmp_path / "p.json", *arguments)
        return json.loads((tmp_path / "p.json").read_text())

    return profile


def block_layer_bytes(device):
    return int(Path(f"/sys/block/{device.name}/stat").read_text().split()[2]) * 512


def test_a_command_that_reads_a_mount_agrees_with_the_block_layer(profile, device, mount, data):
    files, before = [mount / path for path in data.paths], block_layer_bytes(device)
    report = profile("--", "cksum", *files)
    assert report["mount"] == str(mount)
    assert (report["samples"], report["bytes"]) == (len(SIZES), sum(SIZES))
    assert report["device_bytes"] == block_layer_bytes(device) - before >= sum(SIZES)
    counts = {name: [r["count"] for r in rows] for name, rows in report["histograms"].items()}
    assert counts["sample_bytes"] == [30, 3, 1]
    assert sum(counts["read_bytes"]) == sum(counts["read_latency_ns"]) == report["device_reads"]
    (member,) = report["members"]
    assert (member["device"], member["bytes"]) == (device.name, report["device_bytes"])
    assert 0.7 * DELAY_MS < 1000 * member["mean_latency_seconds"] < 1000 * report["seconds"]
    assert 0.7 * DELAY_MS < 1000 * report["wait_seconds"] < 1000 * report["seconds"]
    assert 0 < report["cache_hit_rate"] < 1
    assert [item["rule"] for item in report["advice"]] == ["read-batches"]

    again = profile(mount, "--", "cksum", *files)
    assert (again["samples"], again["device_reads"], again["cache_hit_rate"]) == (len(SIZES), 0, 1)


def test_a_reader_that_computes_is_not_bound_by_io(run, profile, mount):
    run("cksum", mount / "00")
    report = profile(
        mount, "--", "sh", "-c", 'read _ <"$0"; sleep 2; read _ <"$0"; :', mount / "00"
    )
    assert [item["rule"] for item in report["advice"]] == ["not-io-bound"]


def test_the_library_through_a_mount_agrees_with_the_module(profile, mount):
    job = ["--", DLFS, "read", mount]
    from_library, from_module = profile(*job), profile(mount, *job)
    assert (from_library["mount"], from_library["samples"]) == (None, len(SIZES))
    superblock = 4096
    assert from_module["device_bytes"] - from_library["device_bytes"] == superblock


def test_live_rates_do_not_keep_the_mount_busy(run, device, mount):
    with running([DLFS, "profile", "--interval", "100", mount]) as live:
        assert live.stdout.readline().split()[0] == "waited"
        run("cksum", mount / "00")
        while float(live.stdout.readline().split()[1]) == 0:
            pass
        live.send_signal(signal.SIGINT)
        assert "1 samples" in live.stdout.read()
    with running([DLFS, "profile", "--interval", "100", mount]) as live:
        live.stdout.readline()
        run("umount", mount)
        run("mount", "-t", "dlfs", "-o", "nowatch", device, mount)
        assert live.wait() == 1
