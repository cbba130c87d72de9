# SPDX-License-Identifier: MIT
"""The benchmark's data sets, and an image of each for every file system."""

import os
import random
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

KIB = 1 << 10
MIB = 1 << 20
CLASSES = 16
FILE_SYSTEMS = ("dlfs", "ext4", "xfs", "erofs")
# The guest's readers get this much memory in the runs that are to exceed it.
SMALL_MEMORY = 8 * MIB


@dataclass(frozen=True)
class DataSet:
    name: str
    size: int
    files: int
    visits: int
    exceeds_memory: bool = False


DATA_SETS = {
    data.name: data
    for data in (
        DataSet("512B", 512, 4096, 4096),
        DataSet("4KiB", 4 * KIB, 4096, 4096),
        DataSet("128KiB", 128 * KIB, 256, 256),
        DataSet("8MiB", 8 * MIB, 4, 4),
        DataSet("512B-large", 512, 65536, 1536, exceeds_memory=True),
        DataSet("4KiB-large", 4 * KIB, 8192, 2560, exceeds_memory=True),
        DataSet("128KiB-large", 128 * KIB, 384, 256, exceeds_memory=True),
    )
}


def write_source(data: DataSet, folder: Path) -> None:
    generator = random.Random(data.size)
    for number in range(CLASSES):
        (folder / f"c{number}").mkdir(parents=True)
    for number in range(data.files):
        content = number.to_bytes(8, "little") + generator.randbytes(data.size - 8)
        (folder / f"c{number % CLASSES}/{number}.bin").write_bytes(content)


def xfs_prototype(source: Path) -> str:
    """mkfs.xfs fills a file system from such a list, which needs no root."""
    lines = ["none", "0 0", "d--755 0 0"]
    for folder in sorted(source.iterdir()):
        lines.append(f"{folder.name} d--755 0 0")
        lines += [f"{file.name} ---644 0 0 {folder.name}/{file.name}" for file in folder.iterdir()]
        lines.append("$")
    return "\n".join([*lines, "$", ""])


def make_image(file_system: str, data: DataSet, source: Path, image: Path, build: Path) -> None:
    """Each maker runs with its defaults."""
    if file_system in ("ext4", "xfs"):
        image.touch()
        os.truncate(image, 1024 * MIB + 2 * data.files * max(data.size, 16 * KIB))
    commands: dict[str, list[str | Path]] = {
        "dlfs": [build / "bin/mkfs.dlfs", "--quiet", "--from", source, image],
        "ext4": ["mkfs.ext4", "-q", "-d", source, image],
        "xfs": ["mkfs.xfs", "-q", "-p", source.with_name("prototype"), image],
        "erofs": ["mkfs.erofs", "--quiet", image, source],
    }
    subprocess.run(commands[file_system], cwd=source, check=True)


def images(data: DataSet, build: Path) -> list[Path]:
    """One for each of FILE_SYSTEMS. They are kept for the next run."""
    folder = build / "bench/mount" / f"{data.name}-{data.files}"
    paths = [folder / name for name in FILE_SYSTEMS]
    source = folder / "source"
    if source.exists() or not all(path.exists() for path in paths):
        shutil.rmtree(folder, ignore_errors=True)
        write_source(data, source)
        (folder / "prototype").write_text(xfs_prototype(source))
        for name, path in zip(FILE_SYSTEMS, paths, strict=True):
            make_image(name, data, source, path, build)
        shutil.rmtree(source)
    return paths
