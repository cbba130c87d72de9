# SPDX-License-Identifier: MIT
"""The disk cache."""

import contextlib
import json
import multiprocessing
import os
import pickle
import re
import shutil
import signal
import subprocess
import time

import dlfs
import pytest

FORK = multiprocessing.get_context("fork")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "local" / "cache"


@pytest.fixture
def read(proxy, cache):
    """read(data, **options): reads an epoch as a new job would, and gives the bytes fetched."""

    def read(data, cache_size="1G", shuffle="auto", **options):
        url = f"{proxy.url}/{data.path}"
        with dlfs.open(url, cache_dir=cache, cache_size=cache_size, **options) as volume:
            data.check_epoch(volume, seed=len(seeds), shuffle=shuffle)
        seeds.append(None)
        return proxy.take_bytes()

    seeds = []
    return read


def disk_bytes(folder):
    return sum(path.stat().st_blocks * 512 for path in [folder, *folder.rglob("*")])


def listed(run, cache):
    return json.loads(run("dlfs", "cache", "ls", "--json", "--cache-dir", cache).stdout)


@pytest.mark.parametrize("shuffle", ["chunk", "exact"])
@pytest.mark.parametrize("options", [{}, {"names": ["0", "1", "2"], "replicas": 2}])
def test_the_next_job_fetches_nothing(publish, read, shuffle, options):
    data = publish(**options)
    first = read(data, shuffle=shuffle)
    assert 8_000_000 < first < (1.05 * data.bytes if shuffle == "exact" else 8_600_000)
    assert read(data, shuffle=shuffle) == 0


def test_small_reads_are_widened_if_the_volume_fits(proxy, data, cache):
    volume = dlfs.open(f"{proxy.url}/{data.path}", cache_dir=cache, cache_size="1G")
    assert list(map(volume.__getitem__, range(2000))) == data.samples
    assert len(proxy.requests) < 80


def test_requests_widen_while_the_consumer_is_busy(proxy, publish, cache):
    data = publish(8000)
    volume = dlfs.open(f"{proxy.url}/{data.path}", cache_dir=cache, cache_size="1G")
    for number, _ in enumerate(dlfs.Loader(volume, 64, window=64, memory_budget=2 << 20)):
        seen = -1
        # The read-ahead is at rest once no more requests come.
        while number < 24 and seen != len(proxy.requests):
            seen = len(proxy.requests)
            time.sleep(0.03)
    assert max(request.length for request in proxy.requests) > 2 << 20
    assert proxy.take_bytes() < 1.01 * data.bytes


@pytest.mark.parametrize("share", [0.25, 0.75])
def test_a_share_that_fits_is_a_share_of_hits(publish, read, cache, share):
    data = publish(8000)
    limit = int(share * data.bytes)
    read(data, limit)
    for _ in range(2):
        assert read(data, limit) <= (1 - share + 0.02) * data.bytes
        assert disk_bytes(cache) <= limit


def test_processes_fetch_a_chunk_once_between_them(proxy, data, cache):
    gate = FORK.Barrier(4)
    proxy.fault = lambda request: time.sleep(0.02)

    def rank():
        gate.wait()
        volume = dlfs.open(f"{proxy.url}/{data.path}", cache_dir=cache, cache_size="1G")
        data.check_epoch(pickle.loads(pickle.dumps(volume)))

    ranks = [FORK.Process(target=rank) for _ in range(4)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    assert [process.exitcode for process in ranks] == [0] * 4
    assert proxy.take_bytes() < 1.05 * data.bytes


def test_room_comes_from_the_volume_that_was_used_longest_ago(run, proxy, publish, read, cache):
    first, second, third, fourth = (publish(1000) for _ in range(4))
    limit = int(2.5 * first.bytes)
    for data in first, second, first, third:
        read(data, limit)
    assert {row["origin"].split("/", 3)[3] for row in listed(run, cache)} == {
        first.path,
        third.path,
    }
    with dlfs.open(f"{proxy.url}/{first.path}", cache_dir=cache, cache_size=limit):
        for data in second, fourth:
            read(data, limit)
            assert disk_bytes(cache) <= limit
        assert read(first, limit) == 0


def test_a_smaller_limit_takes_effect(data, read, cache):
    read(data)
    read(data, "2M")
    assert disk_bytes(cache) <= 2 << 20


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP])
def test_a_process_that_dies_or_stops_while_it_fetches_holds_up_nobody(
    proxy, data, read, cache, ending
):
    def rank():
        dlfs.open(f"{proxy.url}/{data.path}", cache_dir=cache, cache_size="1G")[5]

    def end_it(request):
        if request.first and request.first + request.length < data.bytes - 200_000:
            proxy.fault = lambda request: None
            os.kill(process.pid, ending)

    process = FORK.Process(target=rank)
    proxy.fault = end_it
    process.start()
    try:
        state = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        assert state.si_status == ending
        read(data)
        assert read(data) == 0
    finally:
        process.kill()
        process.join()


@pytest.mark.parametrize("damage", ["blocks", "all", "truncate", "remove"])
def test_damage_in_the_cache_is_fetched_again(data, read, cache, damage):
    read(data)
    (file,) = cache.rglob("*.cache")
    with file.open("r+b") as stream:
        if damage == "blocks":
            for offset in 5000, 3_000_000, data.bytes - 9000:
                os.pwrite(stream.fileno(), b"wrong", offset)
        elif damage == "all":
            stream.write(b"\1" * file.stat().st_size)
        elif damage == "truncate":
            stream.truncate(100_000)
        else:
            shutil.rmtree(cache)
    assert 0 < read(data, verify=False) < (data.bytes / 4 if damage == "blocks" else 2 * data.bytes)
    assert read(data) == 0


@contextlib.contextmanager
def small_disk(folder, size):
    folder.mkdir(parents=True)
    command = ["mount", "-t", "tmpfs", "-o", f"size={size}", "none", folder]
    if subprocess.run(command, capture_output=True, check=False).returncode:
        pytest.skip("mounting a small file system takes root")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_by_default_a_fifth_of_the_disk_stays_free(data, read, cache):
    with small_disk(cache, "5m"):
        read(data, None)
        usage = shutil.disk_usage(cache)
        assert 0.2 <= usage.free / usage.total < 0.3


def test_a_disk_with_less_than_a_fifth_free_is_reported(data, read, cache, caplog):
    with small_disk(cache, "5m"):
        (cache / "filler").write_bytes(bytes(4500 << 10))
        read(data, None)
        assert "less than a fifth of its disk is free" in caplog.text


def test_a_disk_that_fills_up_costs_no_sample(proxy, data, read, cache):
    with small_disk(cache, "20m"):
        volume = dlfs.open(f"{proxy.url}/{data.path}", cache_dir=cache, cache_size="1G")
        assert volume[0] == data.samples[0]
        with pytest.raises(OSError, match="No space"):
            (cache / "filler").write_bytes(bytes(20 << 20))
        data.check_epoch(volume)
        volume.close()
        shutil.rmtree(next(cache.glob("dlfs-*")))
        with contextlib.suppress(OSError):
            (cache / "more").write_bytes(bytes(20 << 20))
        read(data)


def test_an_image_file_is_cached_too(publish, cache):
    data = publish()
    data.check_epoch(dlfs.open(data.images, cache_dir=cache, cache_size="1G"))
    with data.images[0].open("r+b") as image:
        os.pwrite(image.fileno(), bytes(data.bytes - 4096), 4096)
    data.check_epoch(dlfs.open(data.images, cache_dir=cache, cache_size="1G"))


def test_a_new_volume_at_the_same_address_is_another(proxy, publish, read):
    data, other = publish(100), publish(100)
    read(data)
    shutil.copy(other.images[0], data.images[0])
    other.path = data.path
    assert read(other) > 400_000


def test_the_cache_is_private(data, read, cache):
    read(data)
    (folder,) = cache.iterdir()
    assert [path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()]] == [0, 0]
    folder.chmod(0o777)
    with pytest.raises(PermissionError, match="not yours alone"):
        read(data)


def test_settings(proxy, data, cache, tmp_path, monkeypatch):
    url = f"{proxy.url}/{data.path}"
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match="cannot make the cache"):
        dlfs.open(url, cache_dir=tmp_path / "file")
    with pytest.raises(OSError, match="needs a cache folder"):
        dlfs.open(url, cache_size="1G")
    with pytest.raises(ValueError, match="cache_size"):
        dlfs.open(url, cache_dir=cache, cache_size="much")
    monkeypatch.setenv("DLFS_CACHE_DIR", str(cache))
    monkeypatch.setenv("DLFS_CACHE_SIZE", "much")
    with pytest.raises(OSError, match="DLFS_CACHE_SIZE"):
        dlfs.open(url)
    monkeypatch.setenv("DLFS_CACHE_SIZE", "3M")
    data.check_epoch(dlfs.open(url))
    assert 2 << 20 < disk_bytes(cache) <= 3 << 20


def test_warm_list_and_clean(run, proxy, data, read, cache):
    options = ["--cache-dir", cache, "--cache-size", "1G"]
    url = f"{proxy.url}/{data.path}"
    warmed = run("dlfs", "cache", "warm", url, *options).stdout
    assert re.search(r"holds (7\.\d MiB) of the volume's \1", warmed)
    proxy.take_bytes()
    assert read(data) == 0
    with dlfs.open(url, cache_dir=cache, cache_size="1G") as volume:
        (row,) = listed(run, cache)
        assert (row["uuid"], row["origin"], row["open"]) == (volume.info["uuid"], url, True)
        run("dlfs", "cache", "clean", *options)
        assert (
            "has it open"
            in run("dlfs", "cache", "clean", row["uuid"], *options, check=False).stderr
        )
        assert listed(run, cache) == [row]
    run("dlfs", "cache", "clean", row["uuid"], *options)
    assert listed(run, cache) == []


def test_clean_removes_whole_copies_and_nothing_else(run, data, cache):
    copy, own = "0d1f0c52-6b1e-4c52-9d43-3a1f6f0e8a11", "1d1f0c52-6b1e-4c52-9d43-3a1f6f0e8a11"
    for folder in copy, f"{copy}.partial", own:
        (cache / folder).mkdir(parents=True)
        shutil.copy(data.images[0], cache / folder / "0.img")
    (cache / f"{copy}.lock").touch()
    assert [(row["uuid"], row["cached_bytes"]) for row in listed(run, cache)] == [
        (copy, 2 * data.bytes)
    ]
    run("dlfs", "cache", "clean", "--cache-dir", cache)
    assert [path.name for path in cache.iterdir()] == [own]
