"""The machine under a benchmark: its caches, a limit on memory, and its description."""

import contextlib
import multiprocessing
import os
import platform
import re
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")


class UnavailableError(Exception):
    """This machine cannot run a contender. The message says why."""


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def evict(path: Path) -> None:
    """Drops one file from the page cache."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def preload(path: Path) -> None:
    """Brings one file into the page cache."""
    buffer = bytearray(8 << 20)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def drop_inodes() -> None:
    """Drops cached inodes and the blocks they came from. Without root, they stay."""
    with contextlib.suppress(OSError):
        Path("/proc/sys/vm/drop_caches").write_text("3")


@contextlib.contextmanager
def memory_limit(limit: int) -> Iterator[Path]:
    """Yields the file through which a process joins a new cgroup with that limit."""
    groups = Path("/proc/self/cgroup").read_text()
    if version1 := re.search(r":memory:/(.*)", groups):
        parent, setting = Path("/sys/fs/cgroup/memory", version1[1]), "memory.limit_in_bytes"
    else:
        parent, setting = Path("/sys/fs/cgroup"), "memory.max"
    group = parent / f"dlfs-bench-{os.getpid()}"
    with contextlib.ExitStack() as cleanup:
        try:
            group.mkdir()
            cleanup.callback(group.rmdir)
            (group / setting).write_text(str(limit))
        except OSError as error:
            raise UnavailableError(f"no memory cgroup: {error.strerror}") from error
        yield group / "cgroup.procs"


def _join(cgroup: Path | None) -> None:
    if cgroup:
        cgroup.write_text(str(os.getpid()))


def in_child(work: Callable[[], Result], cgroup: Path | None = None) -> Result:
    """Runs picklable work in a fork, so that no threads or mappings outlast it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _join, (cgroup,)) as pool:
        return pool.submit(work).result()


def describe(folder: Path, packages: tuple[str, ...]) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "cpu": f"{os.cpu_count()} x {model[1] if model else platform.machine()}",
        "memory": f"{memory / 2**30:.0f} GiB",
        "kernel": platform.release(),
        "file system": output("findmnt", "-no", "FSTYPE", "-T", folder).strip(),
        "fio": output("fio", "--version").strip(),
        **{package: metadata.version(package) for package in packages},
    }
