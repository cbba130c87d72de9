"""One timed run of each contender. Every one gives samples, bytes, seconds and cpu_seconds."""

import contextlib
import json
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import webdataset
from array_record.python.array_record_module import ArrayRecordReader

from native.datasets import DataSet
from native.system import UnavailableError, drop_inodes, evict, output, preload

Figures = dict[str, float]

# A contender whose rate does not change over an epoch is stopped after this long.
STEADY_SECONDS = 1
# One that gains as the page cache fills gets its whole epoch, up to this long.
FILLING_SECONDS = 15
ARRAY_RECORD_BATCH = 4096
SHUFFLE_BUFFER = 1000


@dataclass(frozen=True)
class Run:
    data: DataSet
    seed: int
    state: str  # cold, warm, or limited: cold, with less memory than the data

    def ready(self, path: Path) -> Path:
        (preload if self.state == "warm" else evict)(path)
        return path

    def tool(self, name: str, *arguments: object) -> Figures:
        figures: Figures = json.loads(
            output(self.data.build / "tools" / name, *map(str, arguments))
        )
        return figures


def dlfs_chunk(run: Run, *options: object) -> Figures:
    warm = ["-w"] if run.state == "warm" else []
    return run.tool("bench-epoch", "-s", run.seed, *warm, *options, run.data.volume())


def dlfs_later_epoch(run: Run) -> Figures:
    """Just as cold, but the buffers exist when the clock starts, as fio's do."""
    return dlfs_chunk(run, "-l")


def dlfs_exact(depth: int, run: Run) -> Figures:
    return dlfs_chunk(run, "-x", "-q", depth, "-t", STEADY_SECONDS)


def _fio(run: Run, pattern: str, block: int, depth: int, *options: str) -> Figures:
    command = [
        *("fio", "--name=limit", "--readonly", "--output-format=json", "--ioengine=io_uring"),
        *("--direct=1", "--fixedbufs", "--registerfiles", "--gtod_reduce=1"),
        *(f"--rw={pattern}", f"--bs={block}", f"--iodepth={depth}", f"--randseed={run.seed}"),
        *(f"--iodepth_batch_submit={depth}", f"--iodepth_batch_complete_max={depth}"),
        "--filename=" + str(run.data.volume()).replace(":", r"\:"),
        *options,
    ]
    # This gives fio's buffers huge pages, as the library's have.
    environment = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout
    job = json.loads(text)["jobs"][0]
    seconds = job["read"]["runtime"] / 1000
    return {
        "samples": job["read"]["total_ios"],
        "bytes": job["read"]["io_bytes"],
        "seconds": seconds,
        "cpu_seconds": seconds * (job["usr_cpu"] + job["sys_cpu"]) / 100,
    }


def fio_bandwidth(pattern: str, block: int, depth: int, run: Run) -> Figures:
    """One pass over the volume. Its samples are those that so many bytes would hold."""
    figures = _fio(run, pattern, block, depth)
    size = run.data.size or run.data.volume().stat().st_size / run.data.count
    return figures | {"samples": figures["bytes"] / size}


def fio_random(depth: int, run: Run) -> Figures:
    return _fio(run, "randread", run.data.size or 512, depth, f"--runtime={STEADY_SECONDS}")


def _read_files(run: Run, folder: Path, seconds: int) -> Figures:
    arguments = ("--list", run.data.file_list(), "--seed", run.seed, folder)
    if run.state == "warm":
        run.tool("read-files", "--threads", 32, *arguments)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    figures = run.tool("read-files", "--seconds", seconds, *arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return figures | {"cpu_seconds": cpu}


def loose_files(run: Run) -> Figures:
    if run.state != "warm":
        drop_inodes()
        if os.geteuid():
            for path in run.data.files().rglob("*.*"):
                evict(path)
    return _read_files(run, run.data.files(), STEADY_SECONDS)


@contextlib.contextmanager
def _mounted_erofs(image: Path) -> Iterator[Path]:
    if os.geteuid():
        raise UnavailableError("mounting needs root")
    if "erofs" not in Path("/proc/filesystems").read_text():
        raise UnavailableError("the kernel has not loaded erofs")
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        loop = output("losetup", "--find", "--show", "--read-only", "--direct-io=on", image).strip()
        cleanup.callback(output, "losetup", "--detach", loop)
        output("mount", "-t", "erofs", "-o", "ro", loop, folder)
        cleanup.callback(output, "umount", folder)
        yield folder


def erofs(run: Run) -> Figures:
    # Files under a block share it with their neighbours, so that later reads gain from earlier.
    is_filling = run.state == "cold" and (run.data.size or 0) < 4096
    with _mounted_erofs(run.data.erofs()) as folder:
        return _read_files(run, folder, FILLING_SECONDS if is_filling else STEADY_SECONDS)


def lmdb(mode: str, run: Run) -> Figures:
    is_filling = run.state == "cold" and mode == "readahead"
    seconds = FILLING_SECONDS if is_filling else STEADY_SECONDS
    return run.tool("bench-lmdb", run.ready(run.data.lmdb()), mode, run.seed, seconds)


def _consume(samples: Iterable[bytes]) -> Figures:
    """The clock starts at the first sample, so that filling a buffer is free in a short run."""
    iterator = iter(samples)
    next(iterator)
    count = total = 0
    start, cpu_start = time.perf_counter(), time.process_time()
    for sample in iterator:
        count += 1
        total += len(sample)
        if count % 64 == 0 and time.perf_counter() - start > STEADY_SECONDS:
            break
    return {
        "samples": count,
        "bytes": total,
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
    }


def web_dataset(run: Run) -> Figures:
    field = "png" if run.data.size is None else "bin"
    shard = str(run.ready(run.data.tar()))
    samples = webdataset.WebDataset([shard], shardshuffle=False).shuffle(SHUFFLE_BUFFER)
    return _consume(sample[field] for sample in samples)


def array_record(threads: int, run: Run) -> Figures:
    """Timed by whole batches, which it reads in parallel."""
    path = str(run.ready(run.data.array_record()))
    options = f"readahead_buffer_size:0,max_parallelism:{threads}"
    reader = ArrayRecordReader(path, options, file_reader_buffer_size=max(run.data.size or 0, 4096))
    order = np.random.default_rng(run.seed).permutation(run.data.count)
    batch = min(ARRAY_RECORD_BATCH, (32 << 20) // (run.data.size or 512))
    is_filling = run.state == "cold" and (run.data.size or 0) < 4096
    count = total = 0
    start, cpu_start = time.perf_counter(), time.process_time()
    while count < len(order):
        records = reader.read(order[count : count + batch].tolist())
        count += len(records)
        total += sum(map(len, records))
        if time.perf_counter() - start > (FILLING_SECONDS if is_filling else STEADY_SECONDS):
            break
    return {
        "samples": count,
        "bytes": total,
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
    }


@dataclass(frozen=True)
class Contender:
    name: str  # of all its settings, the best counts
    setting: str
    states: tuple[str, ...]
    measure: Callable[[Run], Figures]


CHUNK, EXACT = "DLFS, chunk shuffle", "DLFS, exact shuffle"
LATER = "DLFS, chunk shuffle, later epoch"
FIO_BANDWIDTH, FIO_RANDOM, LOOSE = "fio, bandwidth", "fio, random reads", "loose files"
PEERS = ("EROFS", "LMDB", "WebDataset", "ArrayRecord")
COLD, ALL = ("cold",), ("cold", "warm", "limited")

CONTENDERS = (
    Contender(
        FIO_BANDWIDTH, "256 KiB x 128", COLD, partial(fio_bandwidth, "randread", 1 << 18, 128)
    ),
    Contender(CHUNK, "", ("cold", "warm"), dlfs_chunk),
    Contender(FIO_BANDWIDTH, "1 MiB x 32", COLD, partial(fio_bandwidth, "randread", 1 << 20, 32)),
    Contender(LATER, "", COLD, dlfs_later_epoch),
    Contender(
        FIO_BANDWIDTH, "1 MiB x 32, in order", COLD, partial(fio_bandwidth, "read", 1 << 20, 32)
    ),
    Contender(FIO_RANDOM, "depth 128", COLD, partial(fio_random, 128)),
    Contender(EXACT, "depth 128", ALL, partial(dlfs_exact, 128)),
    Contender(EXACT, "depth 256", COLD, partial(dlfs_exact, 256)),
    Contender(FIO_RANDOM, "depth 256", COLD, partial(fio_random, 256)),
    Contender(LOOSE, "", ("cold", "warm"), loose_files),
    Contender("EROFS", "", ALL, erofs),
    Contender("LMDB", "read-ahead", ("cold", "limited"), partial(lmdb, "readahead")),
    Contender("LMDB", "no read-ahead", ("cold", "limited"), partial(lmdb, "random")),
    Contender("LMDB", "", ("warm",), partial(lmdb, "warm")),
    Contender("WebDataset", "", ALL, web_dataset),
    Contender("ArrayRecord", "16 threads", ALL, partial(array_record, 16)),
)
