# SPDX-License-Identifier: MIT
"""Writes Fashion-MNIST (Zalando Research, MIT licence) as PNG files in class folders."""

import gzip
import shutil
import struct
import zlib
from pathlib import Path

SOURCE = Path("/usr/share/datasets/fashion-mnist")
SPLITS = {"train": "train", "test": "t10k"}
CLASSES = "t-shirt trouser pullover dress coat sandal shirt sneaker bag ankle-boot"
SIDE = 28


def png(pixels: bytes) -> bytes:
    rows = b"".join(b"\0" + pixels[at : at + SIDE] for at in range(0, len(pixels), SIDE))
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", SIDE, SIDE, 8, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(rows, 1),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def write(folder: Path) -> None:
    """Does nothing if the folder exists; it appears only when it is whole."""
    if folder.is_dir():
        return
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    for split, prefix in SPLITS.items():
        labels = gzip.decompress((SOURCE / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
        images = gzip.decompress((SOURCE / f"{prefix}-images-idx3-ubyte.gz").read_bytes())[16:]
        classes = [partial / split / name for name in CLASSES.split()]
        for path in classes:
            path.mkdir(parents=True)
        for index, label in enumerate(labels):
            pixels = images[index * SIDE**2 : (index + 1) * SIDE**2]
            (classes[label] / f"{index:05}.png").write_bytes(png(pixels))
    partial.rename(folder)
