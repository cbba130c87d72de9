"""Limits on memory, CPU time and reading, under either version of cgroups."""

import contextlib
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.machine import Result, UnavailableError, in_child

CGROUPS = Path("/sys/fs/cgroup")
JOIN = "sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"'


@dataclass(frozen=True)
class Limit:
    """A file and its text, in each version. A file's name starts with its controller."""

    version1: tuple[str, object]
    version2: tuple[str, object]


def memory(most_bytes: int | None) -> Limit:
    return Limit(("memory.limit_in_bytes", most_bytes or -1), ("memory.max", most_bytes or "max"))


def cpu(cores: float) -> Limit:
    quota = round(cores * 100_000)
    return Limit(("cpu.cfs_quota_us", quota), ("cpu.max", quota))


def reading(disk: Path, rate: int, unit: str = "bps") -> Limit:
    """The unit is "bps" or "iops"."""
    number = Path("/sys/block", disk.name, "dev").read_text().strip()
    return Limit(
        (f"blkio.throttle.read_{unit}_device", f"{number} {rate}"),
        ("io.max", f"{number} r{unit}={rate}"),
    )


@dataclass(frozen=True)
class Group:
    folders: list[Path]  # version 1 has one for each controller

    @property
    def launcher(self) -> list[str]:
        """The words that run a command in the group."""
        return [word for folder in self.folders for word in (*JOIN, str(folder))]

    def in_child(self, work: Callable[[], Result]) -> Result:
        def joined() -> Result:
            for folder in self.folders:
                (folder / "cgroup.procs").write_text(str(os.getpid()))
            return work()

        return in_child(joined)


def _place(limit: Limit) -> tuple[Path, str, object]:
    """The folder under which a group can have the limit, and the limit's file and text."""
    controller = limit.version1[0].partition(".")[0]
    own = re.search(rf"[:,]{controller}[:,][^/]*/(.*)", Path("/proc/self/cgroup").read_text())
    if own:
        return CGROUPS / controller / own[1], *limit.version1
    # In version 2, only the root may hold processes beside groups with limits.
    (CGROUPS / "cgroup.subtree_control").write_text(f"+{limit.version2[0].partition('.')[0]}")
    return CGROUPS, *limit.version2


def remove_group(folder: Path) -> None:
    """Waits for its processes, since a server's helper ends a moment after the server."""
    for _ in range(1000):
        with contextlib.suppress(OSError):
            return folder.rmdir()
        time.sleep(0.01)
    folder.rmdir()


@contextlib.contextmanager
def limited(*limits: Limit) -> Iterator[Group]:
    name, group = f"dlfs-bench-{uuid.uuid4()}", Group([])
    with contextlib.ExitStack() as cleanup:
        try:
            for parent, file, text in map(_place, limits):
                if (folder := parent / name) not in group.folders:
                    folder.mkdir()
                    cleanup.callback(remove_group, folder)
                    group.folders.append(folder)
                (folder / file).write_text(str(text))
        except OSError as error:
            raise UnavailableError(f"no cgroup: {error}") from error
        yield group


def confined(most_bytes: int | None, work: Callable[[], Result]) -> Result:
    """Does the work in a fork that may add at most so much memory and page cache."""
    if not most_bytes:
        return in_child(work)
    with limited(memory(most_bytes)) as group:
        return group.in_child(work)
