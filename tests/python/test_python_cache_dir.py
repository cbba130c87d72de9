# SPDX-License-Identifier: MIT
"""dlfs.open(cache_dir=...)."""

import multiprocessing
import os
import pickle
import shutil
import signal
from pathlib import Path

import dlfs
import pytest
from dlfs import _local_copy

FORK = multiprocessing.get_context("fork")
ITEMS = [(f"{number:03}", bytes([number]) * 10_000) for number in range(100)]
SAMPLES = [data for _, data in ITEMS]


@pytest.fixture
def image(tmp_path):
    dlfs.pack(ITEMS, [tmp_path / "a.img", tmp_path / "b.img"])
    return tmp_path / "a.img"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "local" / "cache"


def test_many_ranks_make_one_copy_and_read_it(image, cache, monkeypatch):
    copies, gate, copy_image = FORK.Value("i"), FORK.Barrier(8), _local_copy.copy_image

    def counted(*arguments):
        with copies.get_lock():
            copies.value += 1
        copy_image(*arguments)

    def rank():
        gate.wait()
        volume = pickle.loads(pickle.dumps(dlfs.open(image, cache_dir=cache)))
        assert list(volume) == SAMPLES
        assert all(Path(member["name"]).is_relative_to(cache) for member in volume.members)

    monkeypatch.setattr(_local_copy, "copy_image", counted)
    ranks = [FORK.Process(target=rank) for _ in range(8)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    assert [process.exitcode for process in ranks] == [0] * 8
    assert copies.value == 2


def test_a_rank_that_is_killed_while_copying_holds_up_nobody(image, cache):
    def rank():
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        dlfs.open(image, cache_dir=cache)

    process = FORK.Process(target=rank)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert list(dlfs.open(image, cache_dir=cache)) == SAMPLES
    assert len(list(cache.rglob("*.img"))) == 2


def test_a_copy_that_was_cleaned_up_in_part_is_made_again(image, cache):
    os.unlink(dlfs.open(image, cache_dir=cache).members[1]["name"])
    assert list(dlfs.open(image, cache_dir=cache)) == SAMPLES


def test_a_new_volume_at_the_same_path_gets_its_own_copy(image, cache):
    dlfs.open(image, cache_dir=cache)
    dlfs.pack([("new", b"new")], image, force=True)
    assert list(dlfs.open(image, cache_dir=cache)) == [b"new"]


def test_a_private_image_stays_private(tmp_path, cache):
    dlfs.pack(ITEMS, tmp_path / "v.img")
    (tmp_path / "v.img").chmod(0o640)
    copy = dlfs.open(tmp_path / "v.img", cache_dir=cache).members[0]["name"]
    assert os.stat(copy).st_mode & 0o077 == 0


def test_a_disk_that_is_too_small_is_left_clean(image, cache, monkeypatch):
    usage = shutil.disk_usage(image)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OSError, match="1000 are free"):
        dlfs.open(image, cache_dir=cache)
    assert [path.suffix for path in cache.iterdir()] == [".lock"]
