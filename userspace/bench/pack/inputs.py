"""The data sets. Each is made once, and appears only when it is whole."""

import gzip
import random
import shutil
import subprocess
import tarfile
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import fashion_mnist

PHOTO_COUNT = 4000
PHOTO_BYTES = (20_000, 200_000)


def once(path: Path, make: Callable[[Path], object]) -> Path:
    if not path.exists():
        partial = path.with_name("partial-" + path.name)
        shutil.rmtree(partial, ignore_errors=True)
        make(partial)
        partial.rename(path)
    return path


def small_files(folder: Path) -> Path:
    fashion_mnist.write(folder / "fashion-mnist")
    return folder / "fashion-mnist"


def photos(folder: Path) -> Path:
    """Random bytes with the sizes of ImageNet's pictures."""

    def make(tree: Path) -> None:
        choose = random.Random(0)
        for number in range(PHOTO_COUNT):
            path = tree / f"{number % 100}/{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(choose.randbytes(choose.randint(*PHOTO_BYTES)))

    return once(folder / "photos", make)


def archive(tree: Path, folder: Path, suffix: str) -> Path:
    def make(path: Path) -> None:
        if suffix == "zip":
            shutil.make_archive(str(path.with_suffix("")), "zip", tree)
        else:
            subprocess.run(["tar", "caf", path, "-C", tree, "."], check=True)

    return once(folder / f"{tree.name}.{suffix}", make)


def raw_images(folder: Path) -> Path:
    """Fashion-MNIST's 60,000 training images as 784 bytes each."""

    def make(path: Path) -> None:
        size = fashion_mnist.SIDE**2
        pixels = gzip.decompress((fashion_mnist.SOURCE / "train-images-idx3-ubyte.gz").read_bytes())
        with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as out:
            for at in range(16, len(pixels), size):
                info = tarfile.TarInfo(f"{at // size:05}.raw")
                info.size = size
                out.addfile(info, BytesIO(pixels[at : at + size]))

    return once(folder / "raw-images.tar", make)


def texts(kernels: Path) -> Path:
    """The C headers of the guest's kernel."""
    return next(kernels.glob("6.12/usr/src/linux-headers-*-common/include"))
