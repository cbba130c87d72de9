# SPDX-License-Identifier: MIT
"""Copies a volume's image files to a local disk, once for all processes that ask."""

import contextlib
import errno
import fcntl
import os
import shutil
import stat
from collections.abc import Callable

from . import _native

COPY_STEP_BYTES = 8 << 20


def open_local_copy(
    original: _native.Volume,
    source: str,
    cache_dir: str,
    open_members: Callable[[str], _native.Volume],
) -> _native.Volume:
    info = original.info()
    members = [original.member(index) for index in range(info["members"])]
    images = [member["name"] for member in members if member["state"] != "absent"]
    if os.path.isdir(source) or not all(map(os.path.isfile, images)):
        raise ValueError(f"cache_dir copies image files, and {source!r} is a mount or a device")
    folder = os.path.join(cache_dir, info["uuid"])

    def open_copy() -> _native.Volume | None:
        with contextlib.suppress(OSError):
            copy = open_members(os.path.join(folder, "0.img"))
            if copy.info()["fingerprint"] == info["fingerprint"]:
                return copy
        return None

    if copy := open_copy():
        return copy
    os.makedirs(cache_dir, exist_ok=True)
    # The kernel drops the lock with its holder, so a rank that is killed blocks nobody.
    with open(f"{folder}.lock", "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if copy := open_copy():
            return copy
        copy_images(images, folder)
        if copy := open_copy():
            return copy
        shutil.rmtree(folder)
        raise OSError(errno.ESTALE, "the volume changed while it was copied", source)


def copy_images(images: list[str], folder: str) -> None:
    """The folder appears only once all of it is on the disk."""
    partial = f"{folder}.partial"
    for leftover in (partial, folder):
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(leftover)
    os.mkdir(partial)
    try:
        needed, free = sum(map(os.path.getsize, images)), shutil.disk_usage(partial).free
        if needed > free:
            raise OSError(errno.ENOSPC, f"the copy needs {needed} bytes, {free} are free", folder)
        for index, image in enumerate(images):
            copy_image(image, os.path.join(partial, f"{index}.img"))
        os.rename(partial, folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def copy_image(image: str, target: str) -> None:
    # The copy has another group than the image, so only "everyone may read" carries over.
    mode = 0o444 if os.stat(image).st_mode & stat.S_IROTH else 0o400
    with (
        open(image, "rb") as reader,
        open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as writer,
    ):
        shutil.copyfileobj(reader, writer, COPY_STEP_BYTES)
        writer.flush()
        os.fsync(writer.fileno())
