# SPDX-License-Identifier: MIT
"""Helpers of the SPDK tests."""

import time

import dlfs


def epoch(volume, **options):
    """The ids and bytes of each batch."""
    loader = dlfs.Loader(volume, batch_size=32, seed=7, **options)
    return [contents(batch) for batch in loader]


def contents(batch):
    return batch.ids.tolist(), batch.tolist()


def epoch_through(volume, accident):
    """The same, with an accident after the first batch, when little has been read ahead."""
    batches = iter(
        dlfs.Loader(volume, batch_size=32, seed=7, shuffle="exact", memory_budget=1 << 20)
    )
    first = contents(next(batches))
    accident()
    return [first, *map(contents, batches)]


def wait_until_online(volume, index):
    """Reading is what makes the library look for a member."""
    deadline = time.monotonic() + 120
    while volume.members[index]["state"] != "online":
        assert time.monotonic() < deadline, "the member did not come back"
        volume.read_many(range(0, len(volume), 20))
        time.sleep(0.1)
