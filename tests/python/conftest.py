# SPDX-License-Identifier: MIT
"""Volumes for the tests of the Python package."""

import random
from types import SimpleNamespace

import dlfs
import pytest

# `make test-torch` and `make test-tensorflow` install the frameworks and run these.
collect_ignore = ["frameworks"]

CLASSES = ["ant", "bee", "cat"]


@pytest.fixture(autouse=True)
def no_launcher(monkeypatch):
    for names in dlfs._ranks.LAUNCHERS.values():
        for name in names:
            monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def photos(make_tree, pack):
    """1,003 samples in train/ and 101 in val/, of 0 to 3,000 bytes, and one file of notes."""
    numbers = random.Random(1)
    files = {
        f"{split}/{CLASSES[number % 3]}/{number:04}.bin": numbers.randbytes(number * 37 % 3001)
        for split, count in (("train", 1003), ("val", 101))
        for number in range(count)
    }
    (image,) = pack(make_tree({**files, "notes.txt": b"notes"}), "--aux", "notes.txt")
    return SimpleNamespace(image=image, files=files, paths=sorted(files))


@pytest.fixture
def volume(photos):
    return dlfs.open(photos.image)


@pytest.fixture
def train(volume):
    return volume.select(folder="train")


@pytest.fixture
def val(volume):
    return volume.select(folder="val")


@pytest.fixture(scope="session")
def numbered(tmp_path_factory):
    """1,003 samples of 1 KiB. Sample i has label i, and holds i as 64-bit integers."""
    items = ((f"{number:04}", number.to_bytes(8, "little") * 128, number) for number in range(1003))
    image = tmp_path_factory.mktemp("numbered") / "numbered.img"
    dlfs.pack(items, image)
    return image


@pytest.fixture(scope="session")
def with_fields(make_tree, pack):
    files = {f"{number:02}.jpg": b"image %d" % number for number in range(20)}
    files |= {f"{number:02}.txt": b"text %d\0" % number for number in range(19)}
    return pack(make_tree(files), "--webdataset")[0]
