# SPDX-License-Identifier: MIT
"""The half that runs in the guest. It prints one line of JSON for each measurement."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from operator import itemgetter
from pathlib import Path

from workloads import DATA_SETS, FILE_SYSTEMS, SMALL_MEMORY, DataSet

MOUNTS = Path("/mnt")
GROUPS = Path("/sys/fs/cgroup")
TRACING = Path("/sys/kernel/tracing")
TOOLS = Path("/run/tmp")
MS_RDONLY, MS_NOATIME = 1, 1024
WARM_PASSES = 9
LIBC = ctypes.CDLL(None, use_errno=True)

Figures = dict[str, float]


def output(*command: str | Path | int) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def report(case: str, data: str, contender: str, figures: Figures) -> None:
    print(json.dumps({"case": case, "data": data, "contender": contender, **figures}), flush=True)
    print(f"{case} {data}, {contender}: {figures['seconds']:.3f} s", file=sys.stderr)


def device_counts(device: str) -> tuple[int, int]:
    """Commands and bytes. With multipath, they are counted on the hidden device of the path."""
    name = Path(device).name
    paths = list(Path("/sys/block").glob(name.removesuffix("n1") + "c*n1"))
    fields = ((paths or [Path("/sys/block", name)])[0] / "stat").read_text().split()
    return int(fields[0]), int(fields[2]) * 512


def counted(device: str, work: Callable[[], float]) -> Figures:
    commands, moved = device_counts(device)
    seconds = work()
    after = device_counts(device)
    return {"seconds": seconds, "commands": after[0] - commands, "device_bytes": after[1] - moved}


def mount(file_system: str, device: str, options: str = "") -> float:
    (MOUNTS / file_system).mkdir(exist_ok=True)
    start = time.monotonic()
    words = (device.encode(), bytes(MOUNTS / file_system), file_system.encode())
    if LIBC.mount(*words, MS_RDONLY | MS_NOATIME, options.encode()):
        raise OSError(ctypes.get_errno(), f"cannot mount {device} as {file_system}")
    return time.monotonic() - start


@contextmanager
def mounted(file_system: str, device: str, options: str = "") -> Iterator[Figures]:
    """A new mount has nothing cached, since the device's cache ended with the last one."""
    cost = counted(device, partial(mount, file_system, device, options))
    try:
        yield {f"mount_{name}": value for name, value in cost.items()}
    finally:
        LIBC.umount(bytes(MOUNTS / file_system))


@contextmanager
def reader_group(file_system: str, limit: int | str) -> Iterator[None]:
    (GROUPS / file_system).mkdir()
    (GROUPS / file_system / "memory.max").write_text(str(limit))
    try:
        yield
    finally:
        (GROUPS / file_system).rmdir()


def run_pass(kind: str, data: DataSet, file_system: str, seed: int) -> float:
    script = f'echo 0 >{GROUPS / file_system}/cgroup.procs && exec "$@"'
    arguments = (kind, MOUNTS / file_system, data.files, data.size, data.visits, seed)
    return float(output("sh", "-c", script, "sh", TOOLS / "mount-pass", *arguments))


def page_cache_bytes(file_system: str) -> int:
    lines = (GROUPS / file_system / "memory.stat").read_text().splitlines()
    return int(dict(line.split() for line in lines)["file"])


def measure_pass(kind: str, data: DataSet, name: str, device: str, seed: int) -> Figures:
    return {"samples": data.visits, **counted(device, partial(run_pass, kind, data, name, seed))}


def measure_warm(data: DataSet, devices: dict[str, str], seed: int) -> None:
    """The passes are short and take turns, so that a drift of the host hits all alike."""
    passes: dict[str, list[Figures]] = {name: [] for name in devices}
    for turn in range(WARM_PASSES):
        for name, device in devices.items():
            passes[name].append(measure_pass("read", data, name, device, seed + 100 + turn))
    for name, each in passes.items():
        report("warm", data.name, name, sorted(each, key=itemgetter("seconds"))[WARM_PASSES // 2])


def measure_reads(data: DataSet, devices: dict[str, str], seed: int) -> None:
    with ExitStack() as mounts:
        for name, device in devices.items():
            mounts.enter_context(reader_group(name, SMALL_MEMORY if data.exceeds_memory else "max"))
            cost = mounts.enter_context(mounted(name, device))
            cold = measure_pass("read", data, name, device, seed) | cost
            cold["page_cache_bytes"] = page_cache_bytes(name)
            report("beyond-memory" if data.exceeds_memory else "cold", data.name, name, cold)
        if not data.exceeds_memory:
            measure_warm(data, devices, seed)


def measure_stat(data: DataSet, devices: dict[str, str], seed: int) -> None:
    for name, device in devices.items():
        with reader_group(name, "max"), mounted(name, device) as cost:
            report("stat", data.name, name, measure_pass("stat", data, name, device, seed) | cost)


def read_epoch(volume: str | Path, seed: int) -> float:
    command = (TOOLS / "dlfs", "read", "--json", "--backend", "uring", "--seed", seed)
    return float(json.loads(output(*command, volume))["seconds"])


def measure_library(data: DataSet, device: str, seed: int) -> None:
    handoffs = TRACING / "events/io_uring/io_uring_queue_async_work/enable"
    contenders = [("mount", str(MOUNTS / "dlfs")), ("device", device)]
    with mounted("dlfs", device):
        for name, volume in contenders[:: 1 if seed % 2 else -1]:
            (TRACING / "trace").write_text("")
            handoffs.write_text("1")
            figures = counted(device, partial(read_epoch, volume, seed))
            handoffs.write_text("0")
            workers = (TRACING / "trace").read_text().count("io_uring_queue_async_work")
            figures |= {"samples": data.files, "worker_handoffs": workers}
            report("library", data.name, name, figures)


def time_until_done(path: Path) -> Figures:
    start, delivered = time.monotonic(), 0
    with suppress(OSError):
        delivered = bool(path.read_bytes())
    return {"seconds": time.monotonic() - start, "samples": delivered}


def measure_silence() -> None:
    """Suspends the preferred one of two replicas, and then both, at the default time-out."""
    (TOOLS / "source").mkdir()
    (TOOLS / "source/sample").write_bytes(os.urandom(4096))
    images = [TOOLS / "first", TOOLS / "second"]
    output("mkfs.dlfs", "--quiet", "--replicas", 2, "--from", TOOLS / "source", *images)
    output("modprobe", "-a", "loop", "dm-mod")
    for image in images:
        loop = output("losetup", "--find", "--show", image).strip()
        table = f"0 {image.stat().st_size // 512} linear {loop} 0"
        output("dmsetup", "create", image.name, "--table", table)
    options = "member=/dev/mapper/first,remote=/dev/mapper/second"
    for contender, silent in (("one", ["first"]), ("both", ["first", "second"])):
        mount("dlfs", "replicas", options)
        output("dmsetup", "suspend", "--nolockfs", *silent)
        report("silence", "4KiB", contender, time_until_done(MOUNTS / "dlfs/sample"))
        output("dmsetup", "resume", *silent)
        LIBC.umount(bytes(MOUNTS / "dlfs"))


def disk_name(index: int) -> str:
    return (disk_name(index // 26 - 1) if index >= 26 else "/dev/vd") + chr(ord("a") + index % 26)


def main(transport: str, rounds: str, *cases: str) -> None:
    for tool in ("tools/mount-pass", "bin/dlfs"):
        shutil.copy(Path("/run/vm/build", tool), TOOLS)
    output("modprobe", "-a", *FILE_SYSTEMS[1:])
    output("mount", "-t", "tracefs", "tracefs", TRACING)
    (GROUPS / "cgroup.subtree_control").write_text("+memory")

    for position, data in enumerate(DATA_SETS[case] for case in cases if case in DATA_SETS):
        disks = [disk_name(position * len(FILE_SYSTEMS) + at) for at in range(len(FILE_SYSTEMS))]
        devices = output("fabric", "up", transport, *disks).split()
        contenders = list(zip(FILE_SYSTEMS, devices, strict=True))
        for seed in range(int(rounds)):
            # Each round starts with another contender.
            turn = seed % len(contenders)
            in_turn = dict(contenders[turn:] + contenders[:turn])
            measure_reads(data, in_turn, seed)
            if data.name == "512B":
                measure_stat(data, in_turn, seed)
            if data.name in ("4KiB", "128KiB"):
                measure_library(data, devices[0], seed)
    if "silence" in cases:
        measure_silence()


if __name__ == "__main__":
    main(*sys.argv[1:])
