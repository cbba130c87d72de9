# SPDX-License-Identifier: MIT
"""`dlfs mount` of a volume on a web server."""

import contextlib
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness.cgroups import limited, memory
from harness.machine import UnavailableError, fuse_mounted


def read_all(folder):
    return [path.read_bytes() for path in sorted(folder.iterdir())]


def test_a_second_mount_reads_from_the_disk_cache(fuse_mount, proxy, data, tmp_path):
    for most_bytes in (2 * data.bytes, data.bytes // 10):
        options = "--cache-dir=cache", "--cache-size=1G"
        folder = fuse_mount(f"{proxy.url}/{data.path}", *options, cwd=tmp_path)
        assert read_all(folder) == data.samples
        assert proxy.take_bytes() < most_bytes


# As numpy.load reads an archive: the start, the index at the end, and then all in small steps.
READ_BOTH_ENDS = """
import os, sys
for number in range(20):
    with open(f"{sys.argv[1]}/{number:06}", "rb", buffering=0) as file:
        file.read(6)
        file.seek(-22, os.SEEK_END)
        last = file.read(22)
        file.seek(0)
        sys.stdout.buffer.write(b"".join(iter(lambda: file.read(4000), b"")) + last)
"""


@contextlib.contextmanager
def mounted_without_cache(bin_dir, url, folder):
    """The server's memory is too small for the volume."""
    server = bin_dir / "dlfs", "mount", "--foreground", url
    try:
        with limited(memory(96 << 20)) as group, fuse_mounted(folder, *group.launcher, *server):
            yield
    except UnavailableError as reason:
        pytest.skip(str(reason))


@pytest.mark.parametrize("way", ["mount", "run"])
def test_small_reads_of_a_volume_too_large_to_cache_fetch_it_once(
    bin_dir, run, proxy, publish, tmp_path, way
):
    data = publish(80, 322_957)
    url, folder = f"{proxy.url}/{data.path}", tmp_path / "data"
    reader = sys.executable, "-S", "-c", READ_BOTH_ENDS, folder
    if way == "run":
        result = run("dlfs", "run", "--no-cache", url, folder, "--", *reader, text=False)
    else:
        with mounted_without_cache(bin_dir, url, folder):
            result = run(*reader, text=False)
    assert result.stdout == b"".join(sample + sample[-22:] for sample in data.samples[:20])
    # One piece of each file fetched twice would make it 1.2.
    assert 1 <= proxy.take_bytes() / (20 * 322_957) < 1.1


def test_threads_that_share_pieces_get_the_right_bytes(bin_dir, proxy, publish, tmp_path):
    data, folder = publish(80, 322_957), tmp_path / "data"

    def read_at_random(seed):
        source = random.Random(seed)
        for number, sample in enumerate(data.samples):
            offset, length = source.randrange(len(sample)), int(2 ** source.uniform(0, 18))
            with (folder / f"{number:06}").open("rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
                assert os.pread(file.fileno(), length, offset) == sample[offset : offset + length]

    with (
        mounted_without_cache(bin_dir, f"{proxy.url}/{data.path}", folder),
        ThreadPoolExecutor(8) as threads,
    ):
        list(threads.map(read_at_random, range(8)))


def test_the_table_of_mounts_shows_no_signature(fuse_mount, run, proxy, data):
    folder = fuse_mount(f"{proxy.url}/{data.path}?signature=hidden,part")
    mounts = Path("/proc/self/mounts").read_text()
    assert f"{proxy.url}/{data.path} " in mounts and "hidden" not in mounts
    assert (folder / "000007").read_bytes() == data.samples[7]
    assert run("dlfs", "cat", folder, "000007", text=False).stdout == data.samples[7]


def test_the_mount_helper_gives_a_url_to_fuse(fuse_mount, run, proxy, data, tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    result = run("mount.dlfs", f"{proxy.url}/{data.path}", folder, "-o", f"cache-dir={tmp_path}/c")
    try:
        assert "the module reads no URLs, so FUSE takes its place" in result.stderr
        assert (folder / "000007").read_bytes() == data.samples[7]
        assert any((tmp_path / "c").iterdir())
    finally:
        run("fusermount3", "-u", folder)
