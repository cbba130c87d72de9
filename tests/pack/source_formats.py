# SPDX-License-Identifier: MIT
"""Makes the bytes of archives and TFRecord files."""

import hashlib
import io
import struct
import tarfile
import zipfile
from typing import NamedTuple

from volume_format import crc32c


class Symlink(NamedTuple):
    target: str


class Hardlink(NamedTuple):
    target: str


class Labelled(NamedTuple):
    data: bytes
    label: object


def noise(seed, length):
    """Bytes that do not compress, and are the same in every Python."""
    return hashlib.shake_128(str(seed).encode()).digest(length)


def prose(seed, length):
    """Bytes that compress well."""
    return (f"line {seed} of a text that says little; ".encode() * (length // 20 + 1))[:length]


def items_of(files):
    return files.items() if isinstance(files, dict) else files


def tar_bytes(files, tar_format=tarfile.PAX_FORMAT):
    """`files` has (name, content): bytes, a link, Labelled, or None for a folder."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tar_format) as archive:
        for name, content in items_of(files):
            info, data = tarfile.TarInfo(name), b""
            if isinstance(content, Symlink | Hardlink):
                info.type = tarfile.SYMTYPE if isinstance(content, Symlink) else tarfile.LNKTYPE
                info.linkname = content.target
            elif isinstance(content, Labelled):
                info.pax_headers = {"SCHILY.xattr.user.dlfs.label": str(content.label)}
                data = content.data
            elif content is None:
                info.type = tarfile.DIRTYPE
            else:
                data = content
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def zip_bytes(files, compression=zipfile.ZIP_DEFLATED, out=None):
    out = out or io.BytesIO()
    with zipfile.ZipFile(out, "w", compression) as archive:
        for name, content in items_of(files):
            archive.writestr(name, content)
    return out.getvalue()


def masked_crc(data):
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def record_header(length):
    return struct.pack("<Q", length) + masked_crc(struct.pack("<Q", length))


def record_bytes(records):
    return b"".join(record_header(len(data)) + data + masked_crc(data) for data in records)
