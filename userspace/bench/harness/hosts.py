"""Several hosts on one machine: network namespaces on a bridge, and throttled disks."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import cgroups
from harness.machine import BenchError, UnavailableError, output


@contextlib.contextmanager
def _namespace() -> Iterator[int]:
    """The id of a process that holds a new network namespace. It ends with its standard input."""
    command = "unshare", "--net", "sh", "-c", "ip link set lo up && echo ready && exec cat"
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as holder:
        assert holder.stdout and holder.stderr
        if not holder.stdout.readline():
            raise UnavailableError(f"no network namespace: {holder.stderr.read().strip()}")
        yield holder.pid


def _entering(holder: int) -> list[str]:
    return ["nsenter", f"--net=/proc/{holder}/ns/net"]


def _configure(holder: int, *lines: str) -> None:
    output(*_entering(holder), "ip", "-batch", "-", input="\n".join(lines) + "\n", stdin=None)


@contextlib.contextmanager
def network(count: int) -> Iterator[list[list[str]]]:
    """For each host, the words that run a command there. Host R is 10.0.0.(R + 1) on eth0.

    The bridge has a namespace of its own, so nothing leads to this machine's network.
    """
    with contextlib.ExitStack() as cleanup:
        switch, *hosts = (cleanup.enter_context(_namespace()) for _ in range(count + 1))
        ports = ["link add switch up type bridge"]
        for rank, host in enumerate(hosts):
            ports += [f"link add port{rank} type veth peer name eth0 netns {host}"]
            ports += [f"link set port{rank} master switch up"]
        _configure(switch, *ports)
        for rank, host in enumerate(hosts):
            _configure(host, f"address add 10.0.0.{rank + 1}/24 dev eth0", "link set eth0 up")
        yield [_entering(host) for host in hosts]


@contextlib.contextmanager
def disk(folder: Path, size: int) -> Iterator[Path]:
    """Mounts a new ext4 file system at the new `folder`, and gives its loop device."""
    image = folder.with_suffix(".ext4")
    with contextlib.ExitStack() as cleanup:
        folder.mkdir()
        cleanup.callback(folder.rmdir)
        image.touch()
        cleanup.callback(image.unlink)
        os.truncate(image, size)
        output("mkfs.ext4", "-q", "-m0", "-b4096", "-N1024", "-O^has_journal", image)
        try:
            output("mount", "-o", "loop", image, folder)
        except BenchError as error:
            raise UnavailableError(f"no loop mount: {error}") from error
        cleanup.callback(output, "umount", "--lazy", folder)
        folder.chmod(0o1777)
        yield Path(output("findmnt", "--noheadings", "--output=SOURCE", folder).strip())


@dataclass(frozen=True)
class Lab:
    """Hosts with a throttled disk each. `folder` has their mounts, diskR, and a shared `origin`."""

    folder: Path
    entries: list[list[str]]  # the words that run a command on each host
    origin: Path  # its device


@contextlib.contextmanager
def lab(parent: Path, count: int, size: int, rate: int, origin_rate: int) -> Iterator[Lab]:
    # So that the disks are unmounted then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=parent)))
        entries = cleanup.enter_context(network(count))
        origin = cleanup.enter_context(disk(folder / "origin", size))
        disks = [cleanup.enter_context(disk(folder / f"disk{n}", size)) for n in range(count)]
        limits = (
            *(cgroups.reading(own, rate) for own in disks),
            cgroups.reading(origin, origin_rate),
        )
        throttled = cleanup.enter_context(cgroups.limited(*limits)).launcher
        yield Lab(folder, [throttled + entry for entry in entries], origin)
