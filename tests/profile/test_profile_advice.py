# SPDX-License-Identifier: MIT
"""Each rule's condition, set up for real, and beside it the nearest case that lacks it."""

import ctypes
import errno
import re
import time

import capi
import pytest
from libtest import KIB, MIB, corrupt, eventually, fails

DELAY_US = 20_000


@pytest.fixture
def advice(faulty):
    """advice(data, work): the rules that follow from work(volume) on slow devices, with texts."""

    def advice(data, work, delays=(DELAY_US,), **options):
        volume = faulty.open(data.image, "pread", **options)
        for image, delay in zip(data.images, delays, strict=False):
            faulty.fault(image, "slow", delay)
        profile = faulty.profile()
        work(volume)
        return {item["rule"]: item["text"] for item in profile.stop()["advice"]}

    return advice


def epochs(count=1, **options):
    return lambda volume: [volume.select().order(**options) for _ in range(count)]


def test_a_consumer_that_computes_is_not_bound_by_io(advice, faulty, mixed):
    def compute_until_the_first_wait_is_small(volume):
        loader, so_far = volume.select().loader(batch_size=1), faulty.profile()

        def step():
            time.sleep(0.2)
            loader.read(steps=1)
            return so_far.json()["wait_share"] < 0.04

        eventually(step, 200)

    found = advice(mixed, compute_until_the_first_wait_is_small, delays=[])
    assert list(found) == ["not-io-bound"]
    assert "I/O is not your bottleneck" in found["not-io-bound"]


def test_a_consumer_that_only_reads_meets_the_devices_limit(advice, mixed):
    assert list(advice(mixed, epochs(shuffle="chunk"))) == ["device-limit"]


def test_no_reads_no_advice(advice, mixed):
    assert advice(mixed, lambda volume: None) == {}


def test_small_samples_in_an_exact_shuffle_call_for_chunks(advice, mixed):
    assert list(advice(mixed, epochs(shuffle="exact"))) == ["chunk-shuffle"]


def test_large_samples_in_an_exact_shuffle_do_not(advice, dataset):
    data = dataset(dict.fromkeys("abcd", 128 * KIB))
    assert list(advice(data, epochs(shuffle="exact"))) == ["device-limit"]


@pytest.mark.parametrize(
    "options",
    [{"shuffle": "chunk", "window": 400}, {"shuffle": "none", "batch_size": 600}],
    ids=["window", "batch"],
)
def test_a_small_budget_calls_for_a_larger_one_which_then_does(advice, mixed, options):
    found = advice(mixed, epochs(memory_budget=2 * MIB, **options))
    assert list(found) == ["larger-budget"]
    advised = float(re.search(r"([\d.]+) MiB", found["larger-budget"])[1]) + 0.05
    found = advice(mixed, epochs(memory_budget=int(advised * MIB), **options))
    assert list(found) == ["device-limit"]


def test_reading_the_same_data_again_calls_for_the_cache(advice, mixed):
    assert list(advice(mixed, epochs(2))) == ["use-cache"]


def test_not_if_the_cache_is_on(advice, dataset, mixed):
    assert list(advice(dataset(mixed), epochs(2), flags=capi.OPEN_CACHE)) == ["device-limit"]


def test_waiting_for_cached_samples_is_the_processors_limit(advice, faulty, mixed):
    faulty.open(mixed.image, flags=capi.OPEN_CACHE).select().order()
    ids, batch = capi.array(ctypes.c_uint64, mixed.ids * 20), ctypes.c_void_p()

    def work(volume):
        volume.call("read_many", ids, len(ids), ctypes.byref(batch))
        faulty.raw.dlfs_batch_release(batch)

    assert list(advice(mixed, work, flags=capi.OPEN_CACHE)) == ["cpu-limit"]


def test_single_reads_call_for_batches(advice, mixed):
    for work in lambda volume: volume.pread(0, 9), lambda volume: volume.read_many([0]):
        assert list(advice(mixed, work)) == ["read-batches"]


def test_lists_of_ids_do_not(advice, mixed):
    assert list(advice(mixed, lambda volume: volume.read_many(range(9)))) == ["device-limit"]


@pytest.fixture(scope="module")
def striped(dataset, mixed):
    return dataset(mixed, members=3)


def scattered_reads(volume):
    volume.read_many(range(0, 1201, 16))


def test_a_slow_member_is_named(advice, striped):
    found = advice(striped, scattered_reads, delays=[0, 800_000, 0])
    assert f"Member 1 ({striped.images[1]}) is slow" in found["slow-member"]


def test_members_that_are_equally_slow_are_not(advice, striped):
    assert "slow-member" not in advice(striped, scattered_reads, delays=[100_000] * 3)


def test_a_member_with_errors_is_named(advice, faulty, dataset, mirrored):
    def fail_second_member(volume):
        faulty.fault(mirrored.images[1], "error", errno.EIO)
        volume.select().order()

    def read_damaged_sample(volume):
        with fails(errno.EIO):
            volume.pread(0, 9)

    text = advice(mirrored, fail_second_member, delays=[])["member-errors"]
    assert re.match(r"Member 1 \(.*member1.img\) had \d+ I/O errors.*its link", text)
    damaged = dataset({"a": 999})
    corrupt(damaged.image, damaged.samples[0])
    assert "fsck.dlfs" in advice(damaged, read_damaged_sample)["member-errors"]


def test_healthy_members_are_not(advice, mirrored):
    assert "member-errors" not in advice(mirrored, epochs(), delays=[])
