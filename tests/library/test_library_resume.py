# SPDX-License-Identifier: MIT
"""Saved states."""

import errno
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from jobs import CASES, delivered, random_ids, random_shape, run_job, run_rank
from libtest import MIB, SHUFFLES, fails


@pytest.fixture
def everything(lib, mixed):
    return lib.open(mixed.image).select()


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_the_same_shape_goes_on_with_the_same_batches(lib, mixed, shuffle):
    volume, dice = lib.open(mixed.image), random.Random(shuffle)
    for _ in range(CASES):
        selection, shape = volume.select_ids(random_ids(dice, mixed)), random_shape(dice)
        shape["rank"] = dice.randrange(shape["world_size"])
        order = {"shuffle": shuffle, "seed": 8, "epoch": 3, "window": dice.choice([0, 5, 64])}
        whole = run_rank(selection, **shape, **order)
        first = run_rank(selection, dice.randint(0, len(whole.sizes)), **shape, **order)
        second = run_rank(selection, dice.randint(0, 3), state=first.state, **shape)
        third = run_rank(selection, state=second.state, expected=mixed.samples, **shape)
        assert first.batches + second.batches + third.batches == whole.batches, (shape, order)
        assert first.sizes + second.sizes + third.sizes == whole.sizes


@pytest.mark.parametrize("is_weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_changes_of_shape_deliver_exactly_what_is_left(lib, mixed, shuffle, is_weighted):
    volume, dice = lib.open(mixed.image), random.Random(shuffle)
    for _ in range(CASES // 2):
        ids = random_ids(dice, mixed)
        selection = volume.select_ids(ids)
        options = {
            "shuffle": shuffle,
            "epoch": dice.randrange(5),
            "window": dice.choice([0, 5, 40]),
        }
        if is_weighted:
            selection = selection.weighted([dice.random() for _ in ids])
            ids = selection.order(**options)
        got = Counter()
        for _ in range(dice.randint(1, 4)):
            shape = random_shape(dice, batch_sizes=[1, 2, 3, 7])
            ranks = run_job(selection, steps=dice.randint(0, 7), **shape, **options)
            assert len({rank.state for rank in ranks}) == 1
            got.update(delivered(ranks))
            options = {"state": ranks[0].state}
        shape = random_shape(dice, tails=["pad", "uneven"])
        ranks = run_job(selection, expected=mixed.samples, **shape, **options)
        assert got + Counter(delivered(ranks)) == Counter(ids), (shape, options)
        assert shape["tail"] != "pad" or len({len(rank.sizes) for rank in ranks}) == 1


def test_a_state_after_the_last_batch_ends_the_epoch(everything):
    loader = everything.loader(batch_size=500, epoch=2)
    loader.read(steps=3)
    resumed = everything.loader(state=loader.save(), world_size=2)
    assert resumed.read() == []
    assert resumed.read() == everything.order(epoch=3, world_size=2)


def test_a_state_after_the_end_starts_the_next_epoch(everything):
    loader = everything.loader(seed=5)
    loader.read()
    assert everything.order(state=loader.save()) == everything.order(seed=5, epoch=1)


def test_restoring_takes_a_running_loader_back(everything, mixed):
    loader = everything.loader(batch_size=10)
    loader.read(steps=4)
    state, ahead = loader.save(), loader.read(steps=9)
    loader.restore(state)
    assert loader.read(mixed.samples, steps=9) == ahead
    assert (loader.status().steps_done, loader.status().steps_left) == (13, 121 - 13)


def test_a_state_is_small_at_any_world_size(everything):
    loader = everything.loader("chunk", world_size=1000, rank=999, batch_size=1, seed=2**64 - 1)
    loader.read(steps=1)
    assert len(everything.loader(state=loader.save(), world_size=7).save()) < 256


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_resuming_does_not_read_what_it_skips(lib, even, shuffle):
    selection = lib.open(even.image).select()
    loader = selection.loader(shuffle, batch_size=30, window=200)
    loader.call("loader_skip", 111)
    assert loader.status().device_reads == 0
    resumed = selection.loader(state=loader.save(), batch_size=64)
    assert len(resumed.read(even.samples)) == 4000 - 111 * 30
    for_each_sample = 8000 * 1.05 if shuffle == "chunk" else 8000 + 8192
    assert resumed.status().device_bytes < (670 + 200) * for_each_sample


def test_a_state_from_other_data_is_refused(lib, dataset, mixed):
    files = {"a/1": b"one", "a/2": b"two", "b/3": b"three"}
    volume = lib.open(dataset(files).image)
    state = volume.select().loader().save()
    volume.select_glob("**").loader(state=state)
    for other in [
        lib.open(dataset(files | {"a/2": b"twO"}).image).select(),
        lib.open(mixed.image).select_ids(range(3)),
        volume.select("a"),
        volume.select_ids([2, 1, 0]),
        volume.select().weighted([1, 1, 1]),
        lib.concat(volume.select(), volume.select()),
    ]:
        with fails(errno.ESTALE, "other data"):
            other.loader(state=state)


def test_a_damaged_state_is_refused_and_changes_nothing(everything):
    loader = everything.loader(batch_size=10, memory_budget=MIB)
    loader.read(steps=5)
    state = loader.save()
    damaged = [state[:length] for length in range(len(state))] + [state + " end", "{}"]
    for field, value in [
        ("steps", 122),
        ("steps", -1),
        ("seed", 2**64),
        ("world", 0),
        ("world", 2**32 + 1),
        ("workers", 0),
        ("batch", 0),
        ("window", 0),
        ("shuffle", "auto"),
        ("tail", "none"),
    ]:
        damaged.append(re.sub(rf"\b{field}=\w+", f"{field}={value}", state))
    for text in damaged:
        with fails(errno.EINVAL):
            loader.restore(text)
    with fails(errno.EOPNOTSUPP, "version 2"):
        loader.restore(state.replace("state/1", "state/2"))
    assert loader.save() == state
    assert loader.read() == everything.order()[50:]


def test_endless_changes_of_shape_meet_a_limit(everything):
    state = None
    with fails(errno.E2BIG, "too often"):
        for change in range(1000):
            with everything.loader(state=state, batch_size=1 + change % 2) as loader:
                loader.call("loader_skip", 1)
                state = loader.save()
    assert change > 200


def test_golden_state(everything):
    """Every later version must resume this state with these samples."""
    state, *ranks = Path(__file__).with_name("golden-state.txt").read_text().splitlines()
    for rank, ids in enumerate(ranks):
        order = everything.order(state=state, world_size=len(ranks), rank=rank, batch_size=16)
        assert order == [int(id) for id in ids.split()]
