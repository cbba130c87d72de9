"""Windows of a token file beside fio, np.memmap and LitData; mixtures beside their sources.

A full run needs 14 GB for its data.
"""

import mmap
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import dlfs
import numpy as np
from harness import machine, peers
from harness.cgroups import confined
from harness.data import KIB, MIB, DataSet, once, size_text
from harness.machine import evict, evict_contents, in_child, output
from harness.results import RATE, Column, Figures, rate
from harness.suite import Bench, Suite

STRIDE = 2048
LENGTH = STRIDE + 1
BATCH = 32
TOKEN_BYTES = 2
BLOCK_BYTES = 4 * MIB
DLFS, FIO, SOURCES = "DLFS", "fio, bandwidth", "the sources, one after the other"
WEIGHTS = 0.7, 0.3

suite = Suite(__doc__, peers=("fio", "numpy", "litdata"))


def write_tokens(size: int, folder: Path) -> None:
    generator = np.random.default_rng(size)
    folder.mkdir()
    with (folder / "tokens.bin").open("wb") as file:
        for _ in range(size // BLOCK_BYTES):
            file.write(generator.integers(0, 50_000, BLOCK_BYTES // TOKEN_BYTES, np.uint16).data)


def token_file(bench: Bench, size: int) -> Path:
    return once(bench.data / f"{size}.tokens", partial(write_tokens, size)) / "tokens.bin"


def token_volume(bench: Bench, size: int) -> Path:
    def write(image: Path) -> None:
        output("mkfs.dlfs", "--quiet", "--from", token_file(bench, size).parent, image)

    return once(bench.data / f"{size}.tokens.dlfs", write)


def write_litdata(tokens: Path, folder: Path) -> None:
    """Chunks of 64 MB, which its makers advise."""
    streaming = peers.load("litdata.streaming")
    folder.mkdir()
    cache = streaming.Cache(
        str(folder), chunk_size=LENGTH * 16_384, item_loader=streaming.TokensLoader()
    )
    array = np.memmap(tokens, np.uint16, "r")
    for index, start in enumerate(range(0, len(array), LENGTH * 512)):
        cache[index] = np.array(array[start : start + LENGTH * 512])
    cache.done()
    cache.merge()


def consume(
    batches: Callable[[], Iterable[Any]], seconds: float = float("inf"), memory: int | None = None
) -> Figures:
    """In a process of its own, from opening the data to the last batch or the time limit."""

    def measure() -> Figures:
        start, figures = time.perf_counter(), {"samples": 0.0}
        for batch in batches():
            figures["samples"] += len(batch)
            figures["seconds"] = time.perf_counter() - start
            figures.setdefault("first_batch", figures["seconds"])
            if figures["seconds"] > seconds:
                break
        return figures

    return confined(memory, measure)


def windows_of(image: Path) -> dlfs.View:
    return dlfs.open(image).windows(LENGTH, STRIDE, "uint16")


def arrays(source: dlfs.View | dlfs.Mixture, seed: int) -> Iterator[Any]:
    return (batch.array() for batch in dlfs.Loader(source, BATCH, seed))


def memmap_arrays(tokens: Path, threads: int, advice: int, seed: int) -> Iterator[Any]:
    with tokens.open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapping.madvise(advice)
    array = np.frombuffer(mapping, np.uint16)
    rows = np.lib.stride_tricks.sliding_window_view(array, LENGTH)[::STRIDE]
    order = np.random.default_rng(seed).permutation(len(rows))
    with ThreadPoolExecutor(threads) as pool:
        for group in np.array_split(order, -(-len(order) // (BATCH * threads * 4))):
            batches = np.array_split(group, -(-len(group) // BATCH))
            yield from pool.map(rows.__getitem__, batches)


def litdata_arrays(folder: Path, workers: int, seed: int) -> Any:
    litdata = peers.load("litdata")
    loader = litdata.TokensLoader(block_size=LENGTH)
    dataset = litdata.StreamingDataset(str(folder), item_loader=loader, shuffle=True, seed=seed)
    return litdata.StreamingDataLoader(dataset, batch_size=BATCH, num_workers=workers)


def fio(image: Path, pattern: str, block: int, depth: int, seed: int) -> Figures:
    """One pass over the volume. Its samples are the windows that so many bytes would hold."""
    figures = machine.fio(
        *("--name=limit", "--ioengine=io_uring", "--direct=1", "--fixedbufs", "--registerfiles"),
        *(f"--rw={pattern}", f"--bs={block}", f"--iodepth={depth}", f"--randseed={seed}"),
        *("--gtod_reduce=1", "--filename=" + str(image).replace(":", r"\:")),
    )
    return figures | {"samples": figures["bytes"] / (STRIDE * TOKEN_BYTES)}


@suite.part(RATE, Column("Of fio", rate, over=FIO), Column("DLFS, times this", rate, under=DLFS))
def windows(bench: Bench) -> None:
    """A cold, shuffled epoch of windows of 2,048 tokens, as arrays of 32."""
    size = bench.sized(2048, 1024, 8) * MIB
    tokens, image = token_file(bench, size), token_volume(bench, size)
    # np.memmap gains as the page cache fills. Where it cannot, its rate is steady, as LitData's is.
    filling, steady = bench.sized(20, 6, 1), bench.sized(4, 1.5, 1)

    def ours(memory: int | None, seed: int) -> Figures:
        evict(image)
        return consume(lambda: arrays(windows_of(image), seed), memory=memory)

    def later_epoch(seed: int) -> Figures:
        """Reads are direct, so it is as cold as the first, but its buffers exist, as fio's do."""

        def measure() -> Figures:
            loader = dlfs.Loader(windows_of(image), BATCH, seed)
            sum(map(len, loader))
            start = time.perf_counter()
            samples = sum(len(batch.array()) for batch in loader)
            return {"samples": samples, "seconds": time.perf_counter() - start}

        return in_child(measure)

    def memmap(memory: int | None, threads: int, advice: int, seed: int) -> Figures:
        evict(tokens)
        limit = steady if memory or advice == mmap.MADV_RANDOM else filling
        return consume(partial(memmap_arrays, tokens, threads, advice, seed), limit, memory)

    def litdata(workers: int, seed: int) -> Figures:
        peers.load("litdata")  # before the clock starts
        folder = once(bench.data / f"{size}.litdata", partial(write_litdata, tokens))
        return consume(partial(litdata_arrays, evict_contents(folder), workers, seed), steady)

    def ours_and_memmap(memory: int | None) -> dict[Any, Callable[[int], Figures]]:
        return {
            DLFS: partial(ours, memory),
            ("np.memmap", "1 thread"): partial(memmap, memory, 1, mmap.MADV_NORMAL),
            ("np.memmap", "32 threads"): partial(memmap, memory, 32, mmap.MADV_NORMAL),
            ("np.memmap", "32 threads, MADV_RANDOM"): partial(memmap, memory, 32, mmap.MADV_RANDOM),
        }

    others: dict[Any, Callable[[int], Figures]] = {
        "DLFS, a later epoch": later_epoch,
        (FIO, "1 MiB in sequence"): partial(fio, image, "read", MIB, 32),
        (FIO, "256 KiB at random"): partial(fio, image, "randread", 256 * KIB, 128),
        ("LitData", "no workers"): partial(litdata, 0),
        ("LitData", "2 workers"): partial(litdata, 2),
    }
    bench.race(f"{size_text(size)} of uint16", others | ours_and_memmap(None))
    if not bench.options.tiny:
        bench.race("the same, and half fits", ours_and_memmap(size // 2))


@suite.part(Column("Seconds to the first batch", "first_batch"))
def start(bench: Bench) -> None:
    """From opening a cold volume to the first batch. Larger cases list one file many times."""
    size = bench.sized(2048, 1024, 8) * MIB
    image = token_volume(bench, size)

    def first_batch(copies: int, seed: int) -> Figures:
        def batches() -> Iterator[Any]:
            files = dlfs.open(image).select(ids=[0] * copies)
            return arrays(files.windows(LENGTH, STRIDE, "uint16"), seed)

        evict(image)
        return consume(batches, seconds=0)

    for copies in 1, 100, 10_000:
        case = f"{copies * size // TOKEN_BYTES:,} tokens"
        bench.race(case, {DLFS: partial(first_batch, copies)})


def race_mixture(
    bench: Bench, case: str, images: list[Path], view_of: Callable[[Path], dlfs.View]
) -> None:
    """The sources' sizes are as their weights, so both contenders read the same samples."""

    def run(is_mixed: bool, seed: int) -> Figures:
        def batches() -> Iterator[Any]:
            views = [view_of(image) for image in images]
            sources = [dlfs.mix(views, [len(view) for view in views])] if is_mixed else views
            for source in sources:
                yield from dlfs.Loader(source, 256, seed)

        for image in images:
            evict(image)
        return consume(batches)

    bench.race(case, {"a mixture": partial(run, True), SOURCES: partial(run, False)})


@suite.part(RATE, Column("Of the sources' rate", rate, over=SOURCES))
def mixtures(bench: Bench) -> None:
    """A cold epoch of a 70/30 mixture, in batches of 256."""
    sizes = [round(weight * 10) * bench.sized(200, 60, 4) * MIB for weight in WEIGHTS]
    race_mixture(bench, "windows", [token_volume(bench, size) for size in sizes], windows_of)
    for sample in 512, 4 * KIB:
        counts = [min(size // sample, size // bench.sized(1024, 1024, 32 * KIB)) for size in sizes]
        images = [DataSet(bench.data, count, sample).volume() for count in counts]
        race_mixture(bench, f"samples of {size_text(sample)}", images, dlfs.open)
