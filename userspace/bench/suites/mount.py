"""The mount beside FUSE, ext4, XFS and EROFS, in one guest, on one NVMe-oF target.

A guest without KVM is emulated: compare its times only with each other, and trust its counts.
"""

import ctypes
import os
import random
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from operator import itemgetter
from pathlib import Path

from harness.cgroups import Group, limited, memory
from harness.data import FILE_SYSTEMS, KIB, MIB, DataSet, write_volume
from harness.machine import (
    BUILD,
    BenchError,
    UnavailableError,
    counted,
    figures_of,
    fuse_mounted,
    guest_disk,
    output,
)
from harness.results import Column, Figures, per_sample, rate
from harness.suite import Bench, Suite, in_turn

MOUNTS, TRACING = Path("/mnt"), Path("/sys/kernel/tracing")
# The guest's own memory. Programs and lists lie here, so that no reader is charged for them.
SCRATCH = Path("/run/tmp")
MS_RDONLY, MS_NOATIME = 1, 1024
FUSE = "dlfs mount (FUSE)"
WARM_PASSES = 9
SMALL_MEMORY = 8 * MIB
LIBC = ctypes.CDLL(None, use_errno=True)
# For each sample size, how many files there are. Beyond memory, also how many of them are read.
FILES = {512: 4096, 4 * KIB: 4096, 128 * KIB: 256, 8 * MIB: 4}
BEYOND_MEMORY = {512: (65536, 1536), 4 * KIB: (8192, 2560), 128 * KIB: (384, 256)}

suite = Suite(__doc__)
suite.option("--sizes", type=int, nargs="+", choices=FILES, metavar="BYTES")
suite.option("--kernel", default="6.12", choices=("6.1", "6.12"))
suite.option("--transport", default="rdma", choices=("rdma", "tcp"))
suite.option("--cpus", default=1, type=int, help="of the guest")

Devices = dict[str, Path]
Measure = Callable[[Bench, DataSet, Devices], None]


@contextmanager
def mounted(file_system: str, device: object, options: str = "") -> Iterator[Figures]:
    """A new mount has nothing cached. The call is direct, so that no program's start is timed."""
    folder = MOUNTS / file_system
    if file_system == FUSE:
        with fuse_mounted(folder, "dlfs", "mount", "--foreground", device):
            yield {}
        return
    folder.mkdir(exist_ok=True)
    words = str(device).encode(), bytes(folder), file_system.encode()
    start = time.monotonic()
    if LIBC.mount(*words, MS_RDONLY | MS_NOATIME, options.encode()):
        raise OSError(ctypes.get_errno(), f"cannot mount {device} as {file_system}")
    try:
        yield {"mount_seconds": time.monotonic() - start}
    finally:
        LIBC.umount(bytes(folder))


def visit(data: DataSet, name: str, device: Path, group: Group, seed: int, *how: str) -> Figures:
    """One thread goes through the files in a shuffled order."""
    command = *group.launcher, SCRATCH / "read-files"
    options = f"--seed={seed}", f"--buffer={data.size + 1}", f"--list={SCRATCH}/list", *how
    figures = counted([device], partial(figures_of, *command, *options, MOUNTS / name))
    if figures["bytes"] != figures["samples"] * data.size:
        raise BenchError(f"{name} gave samples of the wrong size")
    if name == FUSE:
        return figures  # its server's cache lies outside the group
    lines = (group.folders[0] / "memory.stat").read_text().splitlines()
    return figures | {"page_cache": int(dict(map(str.split, lines))["file"])}


def race_cold(bench: Bench, data: DataSet, devices: Devices) -> None:
    limit = SMALL_MEMORY if bench.part == "beyond_memory" else None
    how = ["--stat"] if bench.part == "stat" else []
    paths = data.file_list().read_text().split("\0")[:-1]

    def run(name: str, seed: int) -> Figures:
        if limit:
            visits = BEYOND_MEMORY[data.size][1] // bench.sized(1, 4, 64)
            chosen = random.Random(seed).sample(paths, visits)
            (SCRATCH / "list").write_text("\0".join(chosen))
        with limited(memory(limit)) as group, mounted(name, devices[name]) as cost:
            return visit(data, name, devices[name], group, seed, *how) | cost

    # The FUSE server alone would fill the small memory, and outside it would have no limit.
    names = FILE_SYSTEMS if limit else devices
    bench.race(data.name, {name: partial(run, name) for name in names})


def race_warm(bench: Bench, data: DataSet, devices: Devices) -> None:
    """The passes are short and take turns, so that a drift of the host hits all alike."""
    for number in range(1, bench.rounds + 1):
        with limited(memory(None)) as group, ExitStack() as mounts:
            passes: dict[str, list[Figures]] = {name: [] for name in in_turn([*devices], number)}
            for name in passes:
                mounts.enter_context(mounted(name, devices[name]))
            for seed in range(1 + bench.sized(WARM_PASSES, 3, 1)):
                for name, runs in passes.items():
                    runs.append(visit(data, name, devices[name], group, 100 * number + seed))
        for name, (_, *runs) in passes.items():
            median = sorted(runs, key=itemgetter("seconds"))[len(runs) // 2]
            bench.record(data.name, name, median, number)


def race_library(bench: Bench, data: DataSet, devices: Devices) -> None:
    def run(volume: Path, seed: int) -> Figures:
        event = TRACING / "events/io_uring/io_uring_queue_async_work"
        command = SCRATCH / "dlfs", "read", "--json", "--backend=uring", f"--seed={seed}", volume
        (TRACING / "trace").write_text("")
        (event / "enable").write_text("1")
        figures = counted([devices["dlfs"]], partial(figures_of, *command))
        (event / "enable").write_text("0")
        return figures | {"handoffs": (TRACING / "trace").read_text().count(event.name)}

    output("mount", "-t", "tracefs", "tracefs", TRACING)
    with mounted("dlfs", devices["dlfs"]):
        volumes = {"dlfs": MOUNTS / "dlfs", "raw device": devices["dlfs"]}
        bench.race(data.name, {name: partial(run, volume) for name, volume in volumes.items()})
    output("umount", TRACING)


def serve_each(bench: Bench, measure: Measure, sets: Sequence[DataSet]) -> None:
    shutil.copy(BUILD / "tools/read-files-static", SCRATCH / "read-files")
    shutil.copy(BUILD / "bin/dlfs", SCRATCH)
    output("modprobe", "-a", *FILE_SYSTEMS[1:])
    for position, data in enumerate(sets):
        shutil.copy(data.file_list(), SCRATCH / "list")
        disks = [guest_disk(position * len(FILE_SYSTEMS) + n) for n in range(len(FILE_SYSTEMS))]
        devices = output("fabric", "up", bench.options.transport, *disks).split()
        named = dict(zip(FILE_SYSTEMS, map(Path, devices), strict=True))
        measure(bench, data, named | {FUSE: named["dlfs"]})


def vm_options(bench: Bench) -> list[str]:
    return [f"--kernel={bench.options.kernel}", f"--cpus={bench.options.cpus}"]


def boot(bench: Bench, measure: Measure, files: dict[int, int]) -> None:
    sizes = bench.options.sizes or bench.sized(list(FILES), [512, 128 * KIB], [512])
    divisor = bench.sized(1, 1 if bench.part == "beyond_memory" else 4, 64)
    counts = {size: max(files[size] // divisor, 1) for size in sizes if size in files}
    sets = [DataSet(bench.data, count, size, classes=16) for size, count in counts.items()]
    disks = [f"--disk={data.image(name)}" for data in sets for name in FILE_SYSTEMS]
    for data in sets:
        data.file_list()
    if not sets:
        raise UnavailableError("the part has no files of the chosen sizes")
    bench.in_guest([*vm_options(bench), *disks], serve_each, measure, sets)


COLUMNS = (
    Column("µs a sample", per_sample("seconds", 1e6)),
    Column("dlfs's speed over this", rate, under="dlfs"),
    Column("Commands a sample", per_sample("commands")),
    Column("Device bytes a sample", per_sample("device_bytes")),
    Column("Mount, ms", lambda run: run["mount_seconds"] * 1e3),
)


@suite.part(*COLUMNS, Column("dlfs's page cache over this", "page_cache", under="dlfs"))
def cold(bench: Bench) -> None:
    """Just mounted."""
    boot(bench, race_cold, FILES)


@suite.part(*COLUMNS)
def warm(bench: Bench) -> None:
    """Warm."""
    boot(bench, race_warm, FILES)


@suite.part(*COLUMNS, Column("dlfs's device bytes over this", "device_bytes", under="dlfs"))
def beyond_memory(bench: Bench) -> None:
    """A random part of more files than fit in the reader's memory."""
    boot(bench, race_cold, {size: files for size, (files, _) in BEYOND_MEMORY.items()})


@suite.part(*COLUMNS)
def stat(bench: Bench) -> None:
    """Listing every folder and taking every file's status, just mounted."""
    boot(bench, race_cold, {512: FILES[512]})


@suite.part(*COLUMNS, Column("Reads handed to io_uring's workers", "handoffs"))
def library(bench: Bench) -> None:
    """The library, on the mount and on the raw device."""
    boot(bench, race_library, {size: FILES[size] for size in (4 * KIB, 128 * KIB)})


def suspend_replicas(bench: Bench) -> None:
    images = [SCRATCH / "first", SCRATCH / "second"]
    write_volume([("sample", os.urandom(4 * KIB))], "--replicas=2", *images)
    output("modprobe", "-a", "loop", "dm-mod")
    for image in images:
        loop = output("losetup", "--find", "--show", image).strip()
        table = f"0 {image.stat().st_size // 512} linear {loop} 0"
        output("dmsetup", "create", image.name, "--table", table)
    for silent in (["first"], ["first", "second"]):
        with mounted("dlfs", "replicas", "member=/dev/mapper/first,remote=/dev/mapper/second"):
            output("dmsetup", "suspend", "--nolockfs", *silent)
            start, delivered = time.monotonic(), 0
            with suppress(OSError):
                delivered = len((MOUNTS / "dlfs/sample").read_bytes())
            figures = {"seconds": time.monotonic() - start, "bytes": delivered}
            output("dmsetup", "resume", *silent)
        bench.record(f"{len(silent)} of 2 replicas silent", "dlfs", figures)


@suite.part(
    Column("Seconds until the sample or EIO", "seconds"), Column("Bytes delivered", "bytes")
)
def silence(bench: Bench) -> None:
    """Reading from replicas that do not answer, at the default time-out."""
    bench.in_guest(vm_options(bench), suspend_replicas)
