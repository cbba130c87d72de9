"""The workloads, as github.com/mlcommons/storage sets them for a B200, and their files."""

import io
import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness import peers
from harness.data import MIB, Sample, once, write_files, write_image
from harness.machine import output

JPEG_SIDE = 64
COMMENT, START_OF_SCAN = b"\xff\xfe", b"\xff\xda"
MOST_IN_COMMENT = 60_000


@dataclass(frozen=True)
class Workload:
    name: str
    format: str
    sample_bytes: int
    sample_bytes_stdev: int
    resized_bytes: int  # of what a sample adds to a batch
    batch: int
    step_seconds: float
    least_busy: float
    workers: int
    # For a small machine:
    size_divisor: int
    step_factor: int
    guest_factor: int  # lengthens the step again, so that an emulated CPU is not the limit

    def scaled_down(self) -> "Workload":
        return replace(
            self,
            name=f"{self.name}, scaled down",
            sample_bytes=self.sample_bytes // self.size_divisor,
            sample_bytes_stdev=self.sample_bytes_stdev // self.size_divisor,
            resized_bytes=self.resized_bytes // self.size_divisor,
            step_seconds=self.step_seconds * self.step_factor,
            workers=1,
        )

    @property
    def demand(self) -> float:
        """The samples/s of an accelerator that never waits."""
        return self.batch / self.step_seconds


RETINANET = Workload("retinanet", "jpeg", 322_957, 0, 322_957, 24, 0.04755, 0.85, 8, 1, 6, 16)
UNET3D = Workload("unet3d", "npz", 146_600_628, 68_341_808, 2_097_152, 7, 0.162, 0.9, 4, 32, 2, 8)


def jpeg(size: int, source: random.Random) -> bytes:
    """A small progressive picture, with comments before its last scan that bring it to the size.

    DLIO's own JPEG files miss the size, and decoding them would be most of the work. A decoder
    needs the last scan, so it still reads all of the file.
    """
    noise, file = source.randbytes(JPEG_SIDE**2), io.BytesIO()
    image = peers.load("PIL.Image").frombytes("L", (JPEG_SIDE, JPEG_SIDE), noise)
    image.save(file, "JPEG", progressive=True)
    start, marker, last_scan = file.getvalue().rpartition(START_OF_SCAN)
    missing = size - file.tell()
    count = math.ceil(missing / MOST_IN_COMMENT)
    filler = noise * math.ceil(MOST_IN_COMMENT / len(noise))
    lengths = ((missing + index) // count - len(COMMENT) for index in range(count))
    comments = (COMMENT + n.to_bytes(2, "big") + filler[: n - 2] for n in lengths)
    return b"".join((start, *comments, marker, last_scan))


def npz(size: int, stdev: int, source: random.Random) -> bytes:
    """As DLIO makes them: random bytes in a rectangle whose sides are normally distributed."""
    numpy, file, side = peers.load("numpy"), io.BytesIO(), math.sqrt(size)
    height, width = (max(int(source.gauss(side, stdev / 2 / side)), 1) for _ in range(2))
    shape, generator = (height, width, 1), numpy.random.default_rng(source.getrandbits(64))
    numpy.savez(file, x=generator.integers(256, size=shape, dtype="uint8"), y=[0])
    return file.getvalue()


@dataclass(frozen=True)
class Files:
    """At least `total` bytes of a workload's samples, under train/."""

    root: Path
    workload: Workload
    total: int

    def _samples(self) -> Iterator[Sample]:
        source, each, written = random.Random(0), self.workload, 0
        for number in itertools.count():
            if written >= self.total:
                return
            if each.format == "jpeg":
                data = jpeg(each.sample_bytes, source)
            else:
                data = npz(each.sample_bytes, each.sample_bytes_stdev, source)
            written += len(data)
            yield f"train/{number:08}.{each.format}", data

    def loose(self) -> Path:
        def write(folder: Path) -> None:
            write_files(self._samples(), folder)
            (folder / "valid").mkdir()  # DLIO lists it even when it does not evaluate

        return once(self.root / f"dlio-{self.workload.sample_bytes}-{self.total}", write)

    def volume(self) -> Path:
        def pack(image: Path) -> None:
            output("mkfs.dlfs", "--quiet", "--no-classes", "--from", self.loose(), image)

        return once(self.loose().with_suffix(".dlfs"), pack)

    def ext4_image(self) -> Path:
        room = self.total * 5 // 4 + 256 * MIB
        return once(
            self.loose().with_suffix(".ext4"), partial(write_image, "ext4", self.loose(), room=room)
        )
