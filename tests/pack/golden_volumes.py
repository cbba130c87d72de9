# SPDX-License-Identifier: MIT
"""What the volumes in tests/golden hold. Run it to pack those that are not there yet.

A volume that is there is never made again: every later release must read it as it is.
"""

import lzma
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from source_formats import Hardlink, noise, prose, record_bytes, tar_bytes

FOLDER = Path(__file__).resolve().parent.parent / "golden"


class Golden(NamedTuple):
    files: dict
    options: tuple = ()
    members: int = 1

    @property
    def listing(self):
        return {
            path: self.files[content.target] if isinstance(content, Hardlink) else content
            for path, content in self.files.items()
        }


SPLITS = {
    f"{split}/{kind}/{number}.bin": noise(split + kind + str(number), 40 * number)
    for split in ("train", "val")
    for kind in ("cat", "dog")
    for number in range(4)
}
TEXTS = {f"text/{n}.txt": prose(n, 3000 + n) for n in range(12)} | {
    "text/long.txt": prose("long", 150_000),
    "noise.bin": noise("noise", 300),
}
RECORDS = [noise(n, 25 * n) for n in range(6)] + [prose("record", 70_000)]

GOLDEN = {
    "plain": Golden({"a.txt": b"one\n", "b.txt": b"two\n", "empty": b"", "caf\u00e9 \n": b"odd"}),
    "labels": Golden(SPLITS),
    "links": Golden(
        {"a/file": noise(1, 99), "a/link": Hardlink("a/file"), "b/too": Hardlink("a/file")}
    ),
    "large": Golden({"pieces": prose(1, 140_000), "spans": prose(2, 1_100_000), "small": b"s"}),
    "auxiliary": Golden(SPLITS | {"README.md": b"read me\n"}, ("--aux", "*.md")),
    "lz4": Golden(TEXTS, ("--compress", "lz4")),
    "zstd": Golden(TEXTS, ("--compress", "zstd")),
    "fields": Golden(
        {
            f"{n}.{field}": data
            for n in range(4)
            for field, data in (("cls", b"%d" % (n % 2)), ("jpg", noise(n, 50)))
        },
        ("--webdataset",),
    ),
    "records": Golden({"data.tfrecord": record_bytes(RECORDS)}),
    "replicas": Golden(SPLITS, ("--replicas", "2", "--replicas", "val=all"), members=4),
}


def member_names(name):
    count = GOLDEN[name].members
    return [f"{name}.img"] if count == 1 else [f"{name}{index}.img" for index in range(count)]


def pack(mkfs, name, folder):
    golden = GOLDEN[name]
    members = [folder / member for member in member_names(name)]
    subprocess.run(
        [
            mkfs,
            "-q",
            "--from",
            "-",
            "--name",
            name,
            "--uid=0",
            "--gid=0",
            *golden.options,
            *members,
        ],
        input=tar_bytes(golden.files),
        env=os.environ | {"SOURCE_DATE_EPOCH": "1700000000"},
        check=True,
    )
    return members


def unpack(name, folder):
    for member in member_names(name):
        (folder / member).write_bytes(lzma.decompress((FOLDER / f"{member}.xz").read_bytes()))
    return [folder / member for member in member_names(name)]


if __name__ == "__main__":
    for feature in GOLDEN:
        if not (FOLDER / f"{member_names(feature)[0]}.xz").exists():
            with tempfile.TemporaryDirectory() as scratch:
                for image in pack(
                    FOLDER.parent.parent / "build/bin/mkfs.dlfs", feature, Path(scratch)
                ):
                    (FOLDER / f"{image.name}.xz").write_bytes(lzma.compress(image.read_bytes()))
