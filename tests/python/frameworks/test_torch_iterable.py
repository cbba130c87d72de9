# SPDX-License-Identifier: MIT
"""dlfs.torch.IterableDataset under the stock, our and torchdata's loaders."""

import copy
import itertools
import json
import multiprocessing
import pickle
import time

import dlfs
import dlfs.torch
import pytest
import torch
import torch.utils.data
from torchdata.stateful_dataloader import StatefulDataLoader

ALL = list(range(1003))
WORKERS = [{}, {"num_workers": 3}, {"num_workers": 2, "persistent_workers": True}]

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def stock(dataset, **options):
    return torch.utils.data.DataLoader(dataset, batch_size=None, **options)


def stateful(dataset, **options):
    return StatefulDataLoader(dataset, batch_size=None, **options)


def labels_of(batches):
    """Each sample is checked against its label."""
    labels = []
    for samples, targets in batches:
        assert type(targets) is torch.Tensor
        assert samples.array("<i8")[:, 0].tolist() == targets.tolist()
        labels += targets.tolist()
    return labels


def epoch_labels(numbered, epoch, num_workers=0, **_):
    dataset = dlfs.torch.IterableDataset(numbered, 32)
    dataset.set_epoch(epoch)
    return labels_of(stock(dataset, num_workers=num_workers))


@pytest.mark.parametrize("workers", [0, 1, 3])
@pytest.mark.parametrize(("batch_size", "sizes"), [(100, [100] * 10 + [3]), (999, [999, 4])])
def test_workers_take_whole_batches_and_repeat_nothing(numbered, workers, batch_size, sizes):
    loader = stock(dlfs.torch.IterableDataset(numbered, batch_size), num_workers=workers)
    for epoch in range(2):
        assert loader.dataset.epoch == epoch
        batches = list(loader)
        assert [len(labels) for _, labels in batches] == sizes
        assert len(loader) == len(sizes)
        assert sorted(labels_of(batches)) == ALL


@pytest.mark.parametrize("options", WORKERS)
@pytest.mark.parametrize("make", [stock, dlfs.torch.DataLoader])
def test_the_epoch_advances_and_set_epoch_overrides_it(numbered, make, options):
    expected = [epoch_labels(numbered, epoch, **options) for epoch in range(3)]
    assert expected[0] != expected[1]
    loader = make(dlfs.torch.IterableDataset(numbered, 32), **options)
    next(iter(loader))
    assert labels_of(loader) == expected[0]
    assert labels_of(itertools.islice(loader, len(loader))) == expected[1]
    assert labels_of(loader) == expected[2]
    loader.dataset.set_epoch(1)
    assert labels_of(loader) == expected[1]


def test_a_worker_that_starts_a_pass_late_does_not_hold_the_epoch_back(numbered):
    loader = stock(
        dlfs.torch.IterableDataset(numbered, 32),
        num_workers=2,
        persistent_workers=True,
        worker_init_fn=time.sleep,  # for as many seconds as the worker's number
    )
    next(iter(loader))
    for epoch in range(2):
        assert labels_of(loader) == epoch_labels(numbered, epoch, 2)


@pytest.mark.parametrize("persists", [False, True])
def test_the_epoch_advances_though_every_loader_has_the_same_seed(numbered, persists):
    dataset = dlfs.torch.IterableDataset(numbered, 32)
    for first in (0, 2):
        loader = stock(dataset, num_workers=2, persistent_workers=persists)
        dataset.set_epoch(first)
        for epoch in (first, first + 1):
            torch.manual_seed(0)
            assert labels_of(loader) == epoch_labels(numbered, epoch, 2)


def test_set_epoch_reaches_spawned_workers(numbered):
    loader = stock(
        dlfs.torch.IterableDataset(numbered, 32),
        num_workers=1,
        persistent_workers=True,
        multiprocessing_context="spawn",
    )
    assert [labels_of(loader) for _ in range(2)] == [epoch_labels(numbered, e) for e in range(2)]
    loader.dataset.set_epoch(7)
    assert labels_of(loader) == epoch_labels(numbered, 7)


def test_copies_and_forked_ranks_have_epochs_of_their_own(numbered):
    dataset = dlfs.torch.IterableDataset(numbered, 32)
    list(copy.deepcopy(dataset))

    def rank():
        list(stock(dataset, num_workers=1))
        assert dataset.epoch == 1

    process = multiprocessing.get_context("fork").Process(target=rank)
    process.start()
    process.join()
    assert (process.exitcode, dataset.epoch) == (0, 0)


@pytest.mark.parametrize("options", WORKERS)
@pytest.mark.parametrize("taken", [7, 31, 32])
@pytest.mark.parametrize("make", [dlfs.torch.DataLoader, stateful])
def test_a_state_resumes_the_same_order(numbered, make, taken, options):
    loader = make(dlfs.torch.IterableDataset(numbered, 32), **options)
    loader.dataset.set_epoch(3)
    batches = iter(loader)
    before = labels_of(itertools.islice(batches, taken))
    resumed = make(dlfs.torch.IterableDataset(numbered, 32), **options)
    resumed.load_state_dict(copy.deepcopy(loader.state_dict()))
    if make is not stateful:
        resumed.set_epoch(3)
    assert before + labels_of(resumed) == epoch_labels(numbered, 3, **options)
    assert labels_of(resumed) == epoch_labels(numbered, 4, **options)


def test_rank_zeros_state_resumes_at_any_size(numbered):
    seen, state = [], None
    for world, workers, batch_size, steps in [(2, 3, 16, 7), (3, 0, 10, 5), (1, 2, 64, None)]:
        states = []
        for rank in range(world):
            dataset = dlfs.torch.IterableDataset(
                numbered, batch_size, rank=rank, world_size=world, tail="uneven"
            )
            loader = dlfs.torch.DataLoader(dataset, num_workers=workers)
            if state:
                loader.load_state_dict(state)
            seen += labels_of(itertools.islice(loader, steps))
            states.append(json.loads(json.dumps(loader.state_dict())))
        state = states[0]
    assert sorted(seen) == ALL
    assert (state["epoch"], state["step"]) == (1, 0)


def test_a_loader_pickles_with_its_position(numbered):
    loader = dlfs.torch.DataLoader(dlfs.torch.IterableDataset(numbered, 32))
    batches = iter(loader)
    next(batches)
    assert labels_of(pickle.loads(pickle.dumps(loader))) == labels_of(batches)


def test_torchdatas_state_is_refused_at_another_world_size(numbered):
    loader = stateful(dlfs.torch.IterableDataset(numbered, 32))
    next(iter(loader))
    other = stateful(dlfs.torch.IterableDataset(numbered, 32, rank=0, world_size=2))
    other.load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="from 1 ranks"):
        list(other)


def test_transforms_and_collation(numbered, with_fields):
    def first(source=numbered, **options):
        dataset = dlfs.torch.IterableDataset(source, 2, shuffle="none", **options)
        return next(iter(dlfs.torch.DataLoader(dataset, num_workers=1)))

    sizes, labels = first(transform=len, target_transform=lambda label: label - 1)
    assert (sizes.tolist(), labels.tolist()) == ([1024, 1024], [-1, 0])
    assert first(transform=len, collate_fn=str) == "[(1024, 0), (1024, 1)]"
    assert first(batch_transform=lambda batch: batch.array("<i8")[:, 5]).tolist() == [0, 1]
    assert first(with_fields)[0][1] == {"jpg": b"image 1", "txt": b"text 1\0"}


def test_undecoded_batches_use_no_shared_memory(numbered):
    loader = dlfs.torch.DataLoader(dlfs.torch.IterableDataset(numbered), num_workers=2)
    batches = iter(loader)
    _, labels = next(batches)
    assert not labels.is_shared()
    with open("/proc/self/maps") as maps:
        assert [line for line in maps if "/dev/shm/" in line and "/sem." not in line] == []


def test_misuse_is_refused(numbered, train, monkeypatch):
    dataset = dlfs.torch.IterableDataset(numbered, 32)
    with pytest.raises(ValueError, match="of 32 samples"):
        dlfs.torch.DataLoader(dataset, batch_size=64)
    with pytest.raises(ValueError, match="in order"):
        dlfs.torch.DataLoader(dataset, in_order=False)
    with pytest.raises(TypeError, match="map-style"):
        dlfs.torch.DataLoader(dlfs.torch.Dataset(numbered))
    with pytest.raises(ValueError, match="other data"):
        dlfs.torch.DataLoader(dataset).load_state_dict(dlfs.Loader(train).state_dict())
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="no process group"):
        list(stock(dataset, num_workers=1))
