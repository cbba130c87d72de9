"""The Python loader beside C, and the PyTorch data sets beside their peers.

A full run needs 10 GB for its data.
"""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import dlfs
from harness.cgroups import confined
from harness.data import KIB, MIB, DataSet, FashionMnist
from harness.machine import figures_of, in_child
from harness.results import RATE, Column, Figures, rate
from harness.suite import Bench, Suite

from suites.python import data_loaders
from suites.python.data_loaders import FOLDER, MAP_STYLE

C_LIBRARY = "C library"
OVER_FOLDER = Column("Times torchvision's folder", rate, over=FOLDER)

suite = Suite(__doc__, peers=("torch", "torchvision", "lmdb", "webdataset", "array-record"))

Measure = Callable[[DataSet, int], Figures]


def race(bench: Bench, data: DataSet, contenders: Mapping[Any, Measure], case: str = "") -> None:
    def run(measure: Measure, seed: int) -> Figures:
        return in_child(partial(measure, data, seed))

    data.volume()
    name = f"{data.name}, {case}" if case else data.name
    bench.race(name, {key: partial(run, measure) for key, measure in contenders.items()})


def from_c(data: DataSet, seed: int) -> Figures:
    return figures_of("dlfs", "read", "--json", f"--seed={seed}", data.volume())


def from_python(use: Callable[[dlfs.Batch], int], data: DataSet, seed: int) -> Figures:
    """The clock covers opening the loader, as that of `dlfs read` does."""
    volume = dlfs.open(data.volume())
    start = time.perf_counter()
    samples = sum(map(use, dlfs.Loader(volume, data_loaders.BATCH, seed)))
    return {"samples": samples, "seconds": time.perf_counter() - start}


@suite.part(RATE, Column("Times C", rate, over=C_LIBRARY))
def binding(bench: Bench) -> None:
    """Python beside C, in a cold epoch."""
    contenders: dict[str, Measure] = {
        C_LIBRARY: from_c,
        "dlfs.Loader": partial(from_python, lambda batch: len(batch.labels)),
        "dlfs.Loader, batch.array()": partial(from_python, lambda batch: len(batch.array())),
        "dlfs.Loader, each sample": partial(from_python, lambda batch: sum(map(bool, batch))),
    }
    for count, size in ((2 << 20, 512), (512 << 10, 4 * KIB)):
        race(bench, DataSet(bench.data, bench.sized(count, count // 4, 1024), size), contenders)


@suite.part(RATE, OVER_FOLDER, Column("dlfs.torch.Dataset over this", rate, under=MAP_STYLE))
def undecoded(bench: Bench) -> None:
    """The stock DataLoader, without decoding."""
    # Small enough that the peers which fill the page cache can run their whole epoch.
    small, large = (256 << 10, 512, 32768), (64 << 10, 4 * KIB, 32768)
    for shape in bench.sized([small, large], [large], [(1024, 512, 1024)]):
        data = DataSet(bench.data, *shape)
        data.files(), data.lmdb(), data.tar(), data.array_record()
        race(bench, data, data_loaders.UNDECODED)


def with_half_the_memory(measure: Measure, data: DataSet, seed: int) -> Figures:
    return confined(data.count * data.size // 2, partial(measure, data, seed))


@suite.part(RATE, Column("Times LMDB", rate, over="LMDB"))
def drop_in(bench: Bench) -> None:
    """The map-style data set with default settings, beside LMDB."""
    total = bench.sized(512 * MIB, 128 * MIB, MIB)
    ours, reading_ahead = data_loaders.drop_in, partial(data_loaders.Lmdb, readahead=True)
    for size in 512, 4 * KIB, 110_000:
        data = DataSet(bench.data, total // size, size)
        data.lmdb()
        for case, run in ("cold", data_loaders.first_epoch), ("warm", data_loaders.second_epoch):
            contenders: dict[Any, Measure] = {
                MAP_STYLE: partial(run, ours, 0),
                ("LMDB", "0 workers"): partial(run, reading_ahead, 0),
            }
            if case == "cold":
                contenders["LMDB", "2 workers"] = partial(run, reading_ahead, 2)
            race(bench, data, contenders, case)
        if bench.options.quick or bench.options.tiny:
            continue
        random_reads = partial(data_loaders.Lmdb, readahead=False)
        limited = {
            key: partial(
                with_half_the_memory, partial(data_loaders.after_filling, make, workers), data
            )
            for key, make, workers in (
                (MAP_STYLE, ours, 0),
                (("LMDB", "0 workers"), random_reads, 0),
                (("LMDB", "2 workers"), random_reads, 2),
            )
        }
        bench.race(f"{data.name}, half fits", limited)


@suite.part(RATE, OVER_FOLDER)
def decoded(bench: Bench) -> None:
    """The stock DataLoader, decoding PNG."""
    data = FashionMnist(bench.data, bench.sized(70_000, 17_500, 1400))
    data.files()
    race(bench, data, data_loaders.DECODED)
