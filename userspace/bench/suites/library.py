"""The library beside fio, loose files, EROFS, LMDB, WebDataset and ArrayRecord.

A full run needs 37 GB for its data.
"""

import contextlib
import os
import random
import re
import resource
import shutil
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import webdataset
from array_record.python.array_record_module import ArrayRecordReader
from harness import cgroups, hosts, machine
from harness.data import KIB, MIB, DataSet, FashionMnist, Sample, write_volume
from harness.machine import BenchError, UnavailableError, figures_of, output
from harness.results import CPU, RATE, Column, Figures, per_sample, rate
from harness.suite import Bench, Suite

MEMORY_LIMIT = 256 * MIB
BUDGET = 128 * MIB
BATCH = 256
SHUFFLE_BUFFER = 1000
GIGABIT = 125_000_000
CODECS = "lz4", "zstd"
ONE_THREAD, UNCOMPRESSED = "DLFS, one thread verifies", "uncompressed"
CHUNK, EXACT = "DLFS, chunk shuffle", "DLFS, exact shuffle"
LATER = "DLFS, chunk shuffle, later epoch"
FIO_BANDWIDTH, FIO_RANDOM = "fio, bandwidth", "fio, random reads"

suite = Suite(__doc__, peers=("fio", "lmdb", "webdataset", "array-record"))
suite.option("--sets", nargs="+", choices=("512B", "4KiB", "128KiB", "Fashion-MNIST"))


def data_sets(bench: Bench) -> list[DataSet]:
    files = bench.sized(65536, 16384, 256)
    sets = {
        "512B": DataSet(bench.data, bench.sized(2 << 20, 512 << 10, 1024), 512, files),
        "4KiB": DataSet(bench.data, bench.sized(512 << 10, 128 << 10, 1024), 4 * KIB, files),
        "128KiB": DataSet(bench.data, bench.sized(16 << 10, 4 << 10, 16), 128 * KIB, files // 8),
        "Fashion-MNIST": FashionMnist(bench.data, bench.sized(70_000, 70_000, 1000)),
    }
    default = bench.sized(list(sets), ["512B", "128KiB"], ["512B"])
    return [sets[name] for name in bench.options.sets or default]


@dataclass(frozen=True)
class Text(DataSet):
    """The sources of Python's standard library, cut into samples, over and over."""

    codec: str = "none"

    def samples(self) -> Iterator[Sample]:
        sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        text = b"".join(map(Path.read_bytes, sources))
        generator = random.Random(self.size)
        for number in range(self.count):
            start = generator.randrange(len(text) - self.size)
            yield f"{number // 1000:04}/{number:08}.txt", text[start : start + self.size]

    def volume(self) -> Path:
        options = () if self.codec == "none" else ("--compress", self.codec)
        return self.form(
            f"text.{self.codec}.dlfs", lambda samples, path: write_volume(samples, *options, path)
        )


@dataclass(frozen=True)
class Turn:
    bench: Bench
    data: DataSet
    seed: int

    def ready(self, path: Path) -> Path:
        return machine.warm(path) if self.bench.part == "warm" else machine.evict(path)

    def seconds(self, gains_as_cache_fills: bool = False) -> float:
        """A steady rate needs a short run. A contender that speeds up gets its whole epoch."""
        if gains_as_cache_fills and self.bench.part == "cold":
            return self.bench.sized(15, 3, 0.1)
        return self.bench.sized(1, 0.3, 0.05)

    @property
    def shares_blocks(self) -> bool:
        """Samples under a block lie beside others, so that later reads gain from earlier ones."""
        return self.data.size < 4 * KIB


def epoch(turn: Turn, *options: object) -> Figures:
    cached = ["-w"] if turn.bench.part == "warm" else []
    figures = figures_of("bench-epoch", "-s", turn.seed, *cached, *options, turn.data.volume())
    if "-t" in options or "-l" in options:
        del figures["device_bytes"]  # an epoch that is cut short has read ahead in vain
    return figures


def exact(depth: int, turn: Turn) -> Figures:
    return epoch(turn, "-x", "-q", depth, "-t", turn.seconds())


def fio(turn: Turn, pattern: str, block: int, depth: int, *options: str) -> Figures:
    return machine.fio(
        *("--name=limit", "--ioengine=io_uring", "--direct=1", "--fixedbufs", "--registerfiles"),
        *(f"--rw={pattern}", f"--bs={block}", f"--iodepth={depth}", f"--randseed={turn.seed}"),
        *(f"--iodepth_batch_submit={depth}", f"--iodepth_batch_complete_max={depth}"),
        *("--gtod_reduce=1", "--filename=" + str(turn.data.volume()).replace(":", r"\:"), *options),
    )


def fio_bandwidth(pattern: str, block: int, depth: int, turn: Turn) -> Figures:
    """One pass over the volume. Its samples are those that so many bytes would hold."""
    volume_bytes = turn.data.volume().stat().st_size
    figures = fio(turn, pattern, min(block, volume_bytes), depth)
    size = turn.data.size or volume_bytes / turn.data.count
    return figures | {"samples": figures["bytes"] / size}


def fio_random(depth: int, turn: Turn) -> Figures:
    runtime = f"--runtime={turn.seconds() * 1000:.0f}ms"
    return fio(turn, "randread", turn.data.size or 512, depth, runtime)


def read_files(turn: Turn, folder: Path, seconds: float) -> Figures:
    command = "read-files", "--list", turn.data.file_list(), "--seed", turn.seed, folder
    if turn.bench.part == "warm":
        output(*command, "--threads=32")
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    figures = figures_of(*command, "--seconds", seconds)
    return figures | {"cpu_seconds": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before}


def loose_files(turn: Turn) -> Figures:
    if turn.bench.part != "warm":
        machine.evict(turn.data.files())
    return read_files(turn, turn.data.files(), turn.seconds())


def erofs(turn: Turn) -> Figures:
    if os.geteuid() or "erofs" not in Path("/proc/filesystems").read_text():
        raise UnavailableError("mounting EROFS needs root, and a kernel that has loaded it")
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        image = turn.data.image("erofs")
        loop = output("losetup", "--find", "--show", "--read-only", "--direct-io=on", image).strip()
        cleanup.callback(output, "losetup", "--detach", loop)
        output("mount", "-t", "erofs", "-o", "ro", loop, folder)
        cleanup.callback(output, "umount", folder)
        return read_files(turn, folder, turn.seconds(turn.shares_blocks))


def lmdb(mode: str, turn: Turn) -> Figures:
    seconds = turn.seconds(mode == "readahead")
    return figures_of("bench-lmdb", turn.ready(turn.data.lmdb()), mode, turn.seed, seconds)


def consume(batches: Iterable[list[bytes]], seconds: float) -> Figures:
    samples = total = 0
    start, cpu_start = time.perf_counter(), time.process_time()
    for batch in batches:
        samples += len(batch)
        total += sum(map(len, batch))
        if time.perf_counter() - start > seconds:
            break
    wall, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    return {"samples": samples, "bytes": total, "seconds": wall, "cpu_seconds": cpu}


def web_dataset(turn: Turn) -> Figures:
    """The clock starts at the first sample, so that filling the buffer is free in a short run."""
    field, shard = "bin" if turn.data.size else "png", str(turn.ready(turn.data.tar()))
    samples = iter(webdataset.WebDataset([shard], shardshuffle=False).shuffle(SHUFFLE_BUFFER))
    next(samples)
    return consume(([sample[field]] for sample in samples), turn.seconds())


def array_record(turn: Turn) -> Figures:
    """It reads the samples of a batch in parallel."""
    path, size = str(turn.ready(turn.data.array_record())), turn.data.size or 512
    options = "readahead_buffer_size:0,max_parallelism:16"
    reader = ArrayRecordReader(path, options, file_reader_buffer_size=max(size, 4 * KIB))
    order = np.random.default_rng(turn.seed).permutation(turn.data.count)
    step = min(4096, 32 * MIB // size)
    batches = (reader.read(order[at : at + step].tolist()) for at in range(0, len(order), step))
    return consume(batches, turn.seconds(turn.shares_blocks))


COLD, WARM, LIMITED = ("cold",), ("warm",), ("limited",)
# Name, setting, parts, and how to measure. Each DLFS run has the fio run to match beside it.
CONTENDERS: tuple[tuple[str, str, tuple[str, ...], Callable[[Turn], Figures]], ...] = (
    (CHUNK, "", COLD + WARM, epoch),
    (FIO_BANDWIDTH, "256 KiB x 128", COLD, partial(fio_bandwidth, "randread", 256 * KIB, 128)),
    (FIO_BANDWIDTH, "1 MiB x 32", COLD, partial(fio_bandwidth, "randread", MIB, 32)),
    # Just as cold, but the buffers exist when the clock starts, as fio's do.
    (LATER, "", COLD, lambda turn: epoch(turn, "-l")),
    (FIO_BANDWIDTH, "1 MiB x 32, in order", COLD, partial(fio_bandwidth, "read", MIB, 32)),
    (FIO_RANDOM, "depth 128", COLD, partial(fio_random, 128)),
    (EXACT, "depth 128", COLD + WARM + LIMITED, partial(exact, 128)),
    (EXACT, "depth 256", COLD, partial(exact, 256)),
    (FIO_RANDOM, "depth 256", COLD, partial(fio_random, 256)),
    ("loose files", "", COLD + WARM, loose_files),
    ("EROFS", "", COLD + WARM + LIMITED, erofs),
    ("LMDB", "read-ahead", COLD + LIMITED, partial(lmdb, "readahead")),
    ("LMDB", "no read-ahead", COLD + LIMITED, partial(lmdb, "random")),
    ("LMDB", "", WARM, partial(lmdb, "warm")),
    ("WebDataset", "", COLD + WARM + LIMITED, web_dataset),
    ("ArrayRecord", "16 threads", COLD + WARM + LIMITED, array_record),
)


def race(bench: Bench, sets: Iterable[DataSet], memory_limit: int = 0) -> None:
    def run(measure: Callable[[Turn], Figures], data: DataSet, seed: int) -> Figures:
        figures = cgroups.confined(memory_limit, partial(measure, Turn(bench, data, seed)))
        if data.size and round(figures["samples"] * data.size) != figures["bytes"]:
            raise BenchError(f"{measure} delivered samples of the wrong size")
        return figures

    for data in sets:
        data.volume(), data.file_list(), data.image("erofs")
        data.tar(), data.lmdb(), data.array_record()
        entries = (entry for entry in CONTENDERS if bench.part in entry[2])
        bench.race(data.name, {entry[:2]: partial(run, entry[3], data) for entry in entries})


COLUMNS = (
    RATE,
    CPU,
    Column("Chunk shuffle over this", rate, under=CHUNK),
    Column("Later epoch over this", rate, under=LATER),
    Column("Exact shuffle over this", rate, under=EXACT),
)
AMPLIFICATION = Column("Device bytes a byte", lambda run: run["device_bytes"] / run["bytes"])


@suite.part(*COLUMNS, AMPLIFICATION)
def cold(bench: Bench) -> None:
    """A cold, shuffled epoch."""
    race(bench, data_sets(bench))


@suite.part(*COLUMNS)
def warm(bench: Bench) -> None:
    """A warm, shuffled epoch."""
    race(bench, data_sets(bench))


@suite.part(*COLUMNS)
def limited(bench: Bench) -> None:
    """Cold, with less memory than data."""
    least = bench.sized(2 * MEMORY_LIMIT, 2 * MEMORY_LIMIT, 1)
    race(
        bench, (data for data in data_sets(bench) if data.count * data.size >= least), MEMORY_LIMIT
    )


def text(bench: Bench, codec: str) -> Text:
    return Text(bench.data, bench.sized(256 << 10, 64 << 10, 256), 4 * KIB, codec=codec)


MEGABYTES = Column("MB/s, expanded", lambda run: run["bytes"] / run["seconds"] / 1e6)
CORES = Column("Cores busy", lambda run: run["cpu_seconds"] / run["seconds"])


@suite.part(MEGABYTES, CORES, Column("Times one thread", rate, over=ONE_THREAD))
def compressed(bench: Bench) -> None:
    """A cold epoch of compressed text, on all cores and on one."""

    def run(volume: Path, ranks: int, seed: int) -> Figures:
        return figures_of("bench-epoch", "-s", seed, volume, env={"LOCAL_WORLD_SIZE": ranks})

    for codec in CODECS:
        volume = text(bench, codec).volume()
        # A rank gets one thread if the host has as many ranks as cores.
        ranks = {CHUNK: 1, ONE_THREAD: os.cpu_count() or 1}
        bench.race(codec, {name: partial(run, volume, count) for name, count in ranks.items()})


@suite.part(
    MEGABYTES,
    Column("Compression ratio", lambda run: run["bytes"] / run["device_bytes"]),
    Column("Gain", rate, over=UNCOMPRESSED),
    Column("Gain, of the ratio", lambda run: run["device_bytes"] / run["seconds"], UNCOMPRESSED),
)
def throttled(bench: Bench) -> None:
    """A cold epoch of text from a loop device that is throttled to 1 Gbit/s."""
    volumes = {codec: text(bench, codec).volume() for codec in CODECS}
    volumes[UNCOMPRESSED] = text(bench, "none").volume()
    room = 2 * volumes[UNCOMPRESSED].stat().st_size + 16 * MIB
    folder = bench.data / f"throttled-{os.getpid()}"
    with (
        hosts.disk(folder, room) as device,
        cgroups.limited(cgroups.reading(device, GIGABIT)) as slow,
    ):

        def run(image: Path, seed: int) -> Figures:
            return figures_of(*slow.launcher, "bench-epoch", "-s", seed, machine.evict(image))

        images = {name: Path(shutil.copy(volume, folder)) for name, volume in volumes.items()}
        bench.race("4 KiB of text", {name: partial(run, image) for name, image in images.items()})


@suite.part(
    Column("Share of time waiting, with compute as long as the I/O", "waiting"),
    Column("Growth of memory in 4 epochs, of the budget", lambda run: run["memory"] / BUDGET),
    Column("System calls a sample", per_sample("system_calls")),
    replace(AMPLIFICATION, heading="Device bytes a byte of one group"),
)
def probe(bench: Bench) -> None:
    """The loader alone."""

    def overlap(data: DataSet, seed: int) -> Figures:
        turn = Turn(bench, data, seed)
        figures = epoch(turn, "-c", epoch(turn)["seconds"] * BATCH / data.count)
        return {"waiting": figures["wait_seconds"] / figures["seconds"]}

    for data in data_sets(bench):
        turn = Turn(bench, data, 1)
        if not data.size:
            bench.record(data.name, CHUNK, epoch(turn, "-f", "test"))
            continue
        bench.race(data.name, {CHUNK: partial(overlap, data)})
        # A slow consumer makes the loader fill its budget.
        slow = epoch(turn, "-m", BUDGET, "-e", 4, "-c", turn.seconds() * BATCH / data.count)
        bench.record(data.name, CHUNK, {"memory": slow["memory_growth"]})
        trace = "strace", "-f", "-c", "-U", "calls", "-o", "/dev/stdout"
        calls = re.findall(r"(\d+) total", output(*trace, "bench-epoch", data.volume()))
        bench.record(data.name, CHUNK, {"system_calls": int(calls[0]), "samples": data.count})


@suite.part(
    Column("In batches, ns", "batched_ns"),
    Column("Singly, ns", "single_ns"),
    Column("Warm open and close of a file, ns", "open_close_ns"),
    Column("Batched over open and close", lambda run: run["batched_ns"] / run["open_close_ns"]),
)
def lookups(bench: Bench) -> None:
    """Lookups of random paths."""
    names = DataSet(bench.data, bench.sized(10_000_000, 1_000_000, 1000), 0)
    loose = DataSet(bench.data, bench.sized(65536, 16384, 256), 512)
    command = "bench-lookup", names.volume(), loose.files(), loose.volume()
    bench.race(f"{names.count:,} samples", {"DLFS": partial(figures_of, *command)})
