# SPDX-License-Identifier: MIT
"""dlfs.profile()."""

import json
import multiprocessing
import os

import dlfs
import pytest


def read_epoch(volume):
    return sum(len(batch) for batch in dlfs.Loader(volume.select()))


def test_a_block_is_profiled_and_nothing_around_it(mixed, tmp_path):
    volume = dlfs.open(mixed.image)
    read_epoch(volume)
    with dlfs.profile(interval=0.01) as profile:
        read_epoch(volume)
        assert profile.report()["samples"] == 1201
        volume.read(mixed.paths[0])
    read_epoch(volume)
    assert profile.report()["bytes"] == mixed.bytes + len(mixed.samples[0])
    assert "1202 samples" in str(profile)
    profile.save(json=tmp_path / "p.json", perfetto=tmp_path / "p.trace", tensorboard=tmp_path)
    assert json.loads((tmp_path / "p.json").read_text()) == profile.report()
    assert len(os.listdir(tmp_path)) == 3


def test_an_exception_stops_it_and_passes_through(mixed):
    volume = dlfs.open(mixed.image)
    with pytest.raises(KeyboardInterrupt), dlfs.profile() as profile:
        raise KeyboardInterrupt
    read_epoch(volume)
    assert profile.report()["samples"] == 0


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_persistent_workers_count(mixed, method):
    volume = dlfs.open(mixed.image)
    with multiprocessing.get_context(method).Pool(1) as workers:
        workers.apply(read_epoch, [volume])
        with dlfs.profile() as profile:
            workers.map(read_epoch, [volume] * 2)
    assert profile.report()["samples"] == 2 * 1201


def test_bad_arguments(tmp_path):
    for arguments in {"interval": 0}, {"pid": 0}, {"mount": tmp_path}, {"mount": "a\0b"}:
        with pytest.raises(ValueError):
            dlfs.profile(**arguments)
    with pytest.raises(ProcessLookupError):
        dlfs.profile(pid=2**31 - 1)
    with pytest.raises(FileNotFoundError, match="absent"):
        dlfs.profile().save(json=tmp_path / "absent/p.json")
