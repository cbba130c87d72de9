"""The ways in which DLIO gets at the files."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.machine import UnavailableError, fuse_mounted, output

from suites.compare.plan import MOUNT

LOOSE = "loose files"


@dataclass(frozen=True)
class Stored:
    """The same samples in two forms."""

    loose: Path
    volume: Path

    def evict(self) -> None:
        """Emptying the whole cache instead would leave PyTorch to be read from a throttled disk."""
        for path in (self.volume, *os.scandir(self.loose / "train")):
            with open(path, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@dataclass(frozen=True)
class Access:
    folder: Path
    launcher: Sequence[object] = ()  # runs mpirun
    reader_settings: Mapping[str, str] = field(default_factory=dict)


# It gets the samples and an empty folder.
Way = Callable[[Stored, Path], contextlib.AbstractContextManager[Access]]


@contextlib.contextmanager
def loose(stored: Stored, _: Path) -> Iterator[Access]:
    yield Access(stored.loose)


@contextlib.contextmanager
def kernel_mount(stored: Stored, folder: Path) -> Iterator[Access]:
    if "dlfs" not in Path("/proc/filesystems").read_text().split():
        raise UnavailableError("the module is not loaded; --dlio-guest runs it in a guest")
    output("mount.dlfs", stored.volume, folder, "-o", "nofuse")
    try:
        yield Access(folder)
    finally:
        output("umount", folder)


@contextlib.contextmanager
def fuse(stored: Stored, folder: Path) -> Iterator[Access]:
    with fuse_mounted(folder, "dlfs", "mount", "--foreground", stored.volume):
        yield Access(folder)


@contextlib.contextmanager
def preloaded(stored: Stored, folder: Path) -> Iterator[Access]:
    yield Access(folder, ("dlfs", "run", stored.volume, folder, "--"))


@contextlib.contextmanager
def plug_in(stored: Stored, _: Path) -> Iterator[Access]:
    """DLIO lists a folder whatever its loader is, so it gets that of the loose files."""
    settings = {"data_loader_classname": f"{__package__}.plug_in.Loader"}
    settings["data_loader_sampler"] = "index"
    yield Access(stored.loose, ("env", f"DLFS_DLIO_VOLUME={stored.volume}"), settings)


WAYS: dict[str, Way] = {
    LOOSE: loose,
    MOUNT: kernel_mount,
    "DLFS, FUSE": fuse,
    "dlfs run": preloaded,
    "DLFS, plug-in": plug_in,
}
