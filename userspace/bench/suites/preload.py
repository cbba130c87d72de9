"""`dlfs run` beside loose files.

One program opens, reads and closes every file once, in a shuffled order.
"""

import contextlib
import json
import os
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from harness import cgroups
from harness.data import KIB, DataSet, once, write_files, write_image
from harness.machine import BenchError, UnavailableError, disk_under, evict, figures_of, output
from harness.results import RATE, SECONDS, Column, Figures, rate
from harness.suite import Bench, Suite, positive

LOOSE = "loose files"
COLUMNS = RATE, Column("Times the loose files", rate, over=LOOSE)
TWICE = "sh", "-c", '"$@" && "$@"', "sh"
MIB = KIB * KIB
SLOW_READS_PER_SECOND, SLOW_BYTES_PER_SECOND = 1000, 100_000_000
# As nanoGPT does, it maps the whole file anew for each batch.
MAP_EACH_BATCH = """
import json, mmap, random, sys, time
for batch in range(2001):
    if batch == 1:
        start = time.perf_counter()
    with open(sys.argv[1], "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as ids:
        rows = [ids[at : at + 2048] for at in random.sample(range(len(ids) - 2048), 12)]
print(json.dumps({"samples": batch, "seconds": time.perf_counter() - start}))
"""

suite = Suite(__doc__)
suite.option("--sizes", type=positive, nargs="+", default=[512, 4096, 110_000], metavar="BYTES")
suite.option("--threads", type=positive, nargs="+", default=[1], metavar="N")

Reader = Callable[..., Figures]


def read(data: DataSet, threads: int, seed: int, *wrapper: object, seconds: int = 0) -> Figures:
    """The figures of the last pass that the wrapper makes."""
    options = f"--seed={seed}", f"--threads={threads}", f"--seconds={seconds}"
    printed = output(*wrapper, "read-files", *options, "--list", data.file_list(), data.files())
    figures: Figures = json.loads(printed.splitlines()[-1])
    if figures["bytes"] != figures["samples"] * data.size:
        raise BenchError(f"samples of the wrong size under {wrapper}")
    return figures


def under_dlfs(data: DataSet, *options: str) -> Sequence[object]:
    """The volume takes the place of the files, so the reader's command stays the same."""
    return "dlfs", "run", *options, data.volume(), data.files(), "--"


def race(bench: Bench, contenders: dict[str, Callable[[DataSet, Reader], Figures]]) -> None:
    def run(name: str, data: DataSet, threads: int, seed: int) -> Figures:
        return contenders[name](data, partial(read, data, threads, seed))

    for size in bench.options.sizes:
        count = min(bench.sized(40_000, 40_000, 200), max(500_000_000 // size, 1))
        data = DataSet(bench.data, count, size)
        data.files(), data.file_list(), data.volume()
        for threads in bench.options.threads:
            case = data.name + f", {threads} threads" * (threads > 1)
            bench.race(case, {name: partial(run, name, data, threads) for name in contenders})


@suite.part(*COLUMNS)
def cold(bench: Bench) -> None:
    """Cold. The time of `dlfs run` includes its start."""

    def loose(data: DataSet, reader: Reader) -> Figures:
        evict(data.files())
        return reader()

    def cached(data: DataSet, reader: Reader) -> Figures:
        evict(data.volume())
        start = time.perf_counter()
        return reader(*under_dlfs(data)) | {"seconds": time.perf_counter() - start}

    def uncached(data: DataSet, reader: Reader) -> Figures:
        return reader(*under_dlfs(data, "--no-cache"), seconds=1)

    race(bench, {LOOSE: loose, "dlfs run": cached, "dlfs run --no-cache": uncached})


@suite.part(*COLUMNS)
def warm(bench: Bench) -> None:
    """Warm: the second of two passes."""

    def outside(data: DataSet, reader: Reader) -> Figures:
        return reader("dlfs", "run", data.volume(), data.root / "elsewhere", "--", *TWICE)

    race(
        bench,
        {
            LOOSE: lambda _, reader: reader(*TWICE),
            "dlfs run": lambda data, reader: reader(*under_dlfs(data), *TWICE),
            "loose files, under a run that shows a volume elsewhere": outside,
        },
    )


@suite.part(*COLUMNS)
def limited(bench: Bench) -> None:
    """The second of two passes over 4 KiB samples, in a cgroup that holds a part of them."""
    data = DataSet(bench.data, bench.sized(40_000, 40_000, 200), 4 * KIB)

    def run(limit: int, source: Path, wrapper: Sequence[object], seed: int) -> Figures:
        evict(source)
        # Each pass has another order, as epochs do.
        passes = "sh", "-c", 'program=$1; shift; "$program" "$@" --seed=99 && "$program" "$@"', "sh"
        with cgroups.limited(cgroups.memory(limit)) as group:
            return read(data, 1, seed, *group.launcher, *wrapper, *passes)

    for mebibytes in bench.sized((64, 128, 256), (64, 128), (64,)):
        contenders = {
            LOOSE: partial(run, mebibytes * MIB, data.files(), ()),
            "dlfs run": partial(run, mebibytes * MIB, data.volume(), under_dlfs(data)),
        }
        bench.race(f"{mebibytes} MiB", contenders)


@suite.part(*COLUMNS)
def mapping(bench: Bench) -> None:
    """Batches that each map a token file anew, after the first."""
    data = DataSet(bench.data, 1, bench.sized(200, 200, 1) * MIB)
    job = sys.executable, "-c", MAP_EACH_BATCH, next(data.files().glob("*/*"))
    contenders = {
        LOOSE: lambda _: figures_of(*job),
        "dlfs run": lambda _: figures_of(*under_dlfs(data), *job),
    }
    bench.race(data.name, contenders)


@contextlib.contextmanager
def slow_disk(image: Path, folder: Path) -> Iterator[cgroups.Group]:
    """Mounts the image, and gives a cgroup whose reads of it are throttled."""
    if os.geteuid():
        raise UnavailableError("a throttled disk needs root")
    folder.mkdir(exist_ok=True)
    with contextlib.ExitStack() as cleanup:
        output("mount", "-o", "loop,ro", image, folder)
        cleanup.callback(output, "umount", "--lazy", folder)
        disk = disk_under(folder)
        limits = (SLOW_READS_PER_SECOND, "iops"), (SLOW_BYTES_PER_SECOND, "bps")
        yield cleanup.enter_context(cgroups.limited(*(cgroups.reading(disk, *n) for n in limits)))


@suite.part(SECONDS, COLUMNS[1])
def through(bench: Bench) -> None:
    """Cold, on a throttled disk, with the small files packed onto another: 8% of the bytes."""
    small, large = bench.sized((2048, 92), (2048, 92), (23, 1))
    home = bench.data / f"mixed-{small}"
    sizes = {f"{n % 20}/{n}": 16 * KIB if n < small else 4 * MIB for n in range(small + large)}
    samples = ((name, random.randbytes(size)) for name, size in sizes.items())
    files = once(home / "files", partial(write_files, samples))
    room = sum(sizes.values()) + 64 * MIB
    image = once(home / "slow.ext4", lambda path: write_image("ext4", files, path, room))
    packing = "mkfs.dlfs", "-q", "--max-size=1M", "--from", files
    volume = once(home / "small.img", partial(output, *packing))
    (home / "list").write_text("".join(f"{name}\0" for name in sizes))

    def run(wrapper: Sequence[object], seed: int) -> Figures:
        evict(volume)
        with slow_disk(image, home / "slow") as group:
            reader = "read-files", f"--seed={seed}", "--list", home / "list", home / "slow"
            return figures_of(*group.launcher, *wrapper, *reader)

    under_through = "dlfs", "run", "--through", volume, home / "slow", "--"
    contenders = {LOOSE: partial(run, ()), "dlfs run --through": partial(run, under_through)}
    bench.race(f"{small:,} files of 16 KiB, {large} of 4 MiB", contenders)
