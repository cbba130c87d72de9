"""The data sets, each in the form of every contender. A form is made once, when first needed."""

import functools
import itertools
import shutil
import subprocess
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import fashion_mnist
import numpy as np

from native.system import in_child

CLASSES = 100
TAR_BLOCK = 512
NAME = "class{:02}/{:08}.bin"

Sample = tuple[str, bytes]


def random_samples(count: int, size: int) -> Iterator[Sample]:
    """Incompressible samples, the same on every call, dealt out to class folders in turn."""
    generator = np.random.default_rng(size)
    step = (1 << 22) // max(size, 64)
    for first in range(0, count, step):
        block = generator.bytes(step * size)
        for index in range(min(step, count - first)):
            number = first + index
            yield NAME.format(number % CLASSES, number), block[index * size : (index + 1) * size]


@functools.cache
def _header_tail(size: int) -> tuple[bytes, bytes, int]:
    """A nameless tar header around its checksum, and the sum of its bytes."""
    info = tarfile.TarInfo()
    info.size = size
    header = info.tobuf(tarfile.USTAR_FORMAT)
    return header[100:148], header[156:], int(header[148:154], 8)


def write_tar(samples: Iterable[Sample], stream: IO[bytes]) -> None:
    """Fills in ready-made headers, since tarfile takes minutes for millions of members."""
    for name, data in samples:
        before, after, total = _header_tail(len(data))
        encoded = name.encode()
        checksum = b"%06o\0 " % (total + sum(encoded))
        padding = bytes(-len(data) % TAR_BLOCK)
        stream.write(b"".join((encoded.ljust(100, b"\0"), before, checksum, after, data, padding)))
    stream.write(bytes(2 * TAR_BLOCK))


def write_files(samples: Iterable[Sample], folder: Path) -> None:
    for name, data in samples:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def write_lmdb(samples: Iterable[Sample], path: Path) -> None:
    """Keys are the samples' numbers, as 8 big-endian bytes."""
    import lmdb

    numbered = ((number.to_bytes(8, "big"), data) for number, (_, data) in enumerate(samples))
    with lmdb.open(str(path), map_size=1 << 40, subdir=False, lock=False, sync=False) as database:
        while group := list(itertools.islice(numbered, 2048)):
            with database.begin(write=True) as transaction:
                transaction.cursor().putmulti(group, append=True)


def write_array_record(samples: Iterable[Sample], path: Path) -> None:
    """One record a group and no compression: its makers' advice for random access."""
    from array_record.python.array_record_module import ArrayRecordWriter

    writer = ArrayRecordWriter(str(path), "group_size:1,uncompressed")
    for _, data in samples:
        writer.write(data)
    writer.close()


@dataclass(frozen=True)
class DataSet:
    name: str
    count: int
    size: int | None  # None: Fashion-MNIST
    loose_count: int  # of the first samples, for loose files and EROFS
    build: Path
    root: Path

    def samples(self) -> Iterator[Sample]:
        if self.size is not None:
            return random_samples(self.count, self.size)
        files = self.files()
        return ((str(p.relative_to(files)), p.read_bytes()) for p in sorted(files.rglob("*.png")))

    def _form(self, suffix: str, write: Callable[[Path], None]) -> Path:
        path = self.root / f"{self.name}-{self.count}.{suffix}"
        if not path.exists():
            print(f"writing {path.name}", flush=True)
            self.root.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f"{path.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.unlink(missing_ok=True)
            write(partial)
            partial.rename(path)
        return path

    def _write_files(self, folder: Path) -> None:
        if self.size is None:
            fashion_mnist.write(folder)
        else:
            write_files(itertools.islice(self.samples(), self.loose_count), folder)

    def _write_list(self, path: Path) -> None:
        files = self.files()
        names = (p.relative_to(files) for p in files.rglob("*") if p.suffix in {".bin", ".png"})
        path.write_bytes(b"".join(bytes(name) + b"\0" for name in names))

    def _write_tar(self, path: Path) -> None:
        with path.open("wb") as stream:
            write_tar(self.samples(), stream)

    def _write_volume(self, path: Path) -> None:
        command = [str(self.build / "bin/mkfs.dlfs"), "--quiet", "--from", "-", str(path)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=1 << 20) as packer:
            assert packer.stdin
            write_tar(self.samples(), packer.stdin)
        if packer.returncode:
            raise subprocess.CalledProcessError(packer.returncode, command)

    def _write_erofs(self, path: Path) -> None:
        subprocess.run(["mkfs.erofs", "--quiet", path, self.files()], check=True)

    def _write_with(self, write: Callable[[Iterable[Sample], Path], None], path: Path) -> None:
        write(self.samples(), path)

    def _peer_form(self, suffix: str, write: Callable[[Iterable[Sample], Path], None]) -> Path:
        return self._form(suffix, lambda p: in_child(functools.partial(self._write_with, write, p)))

    def files(self) -> Path:
        return self._form("files", self._write_files)

    def file_list(self) -> Path:
        """The loose files' paths, each ended by a zero byte."""
        return self._form("list", self._write_list)

    def tar(self) -> Path:
        return self._form("tar", self._write_tar)

    def volume(self) -> Path:
        return self._form("dlfs", self._write_volume)

    def erofs(self) -> Path:
        return self._form("erofs", self._write_erofs)

    def lmdb(self) -> Path:
        return self._peer_form("lmdb", write_lmdb)

    def array_record(self) -> Path:
        return self._peer_form("array_record", write_array_record)

    def prepare(self) -> None:
        for form in (self.file_list, self.tar, self.volume, self.erofs, self.lmdb):
            form()
        self.array_record()


def standard_sets(build: Path, root: Path) -> dict[str, DataSet]:
    shapes = {
        "512B": (2 << 20, 512, 65536),
        "4KiB": (512 << 10, 4096, 65536),
        "128KiB": (16 << 10, 128 << 10, 8192),
    }
    sets = {
        name: DataSet(name, count, size, loose, build, root)
        for name, (count, size, loose) in shapes.items()
    }
    return sets | {"Fashion-MNIST": DataSet("Fashion-MNIST", 70000, None, 70000, build, root)}
