# SPDX-License-Identifier: MIT
"""Makes volumes, by way of mkfs.dlfs."""

import contextlib
import itertools
import operator
import os
import subprocess
import tarfile
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from . import _volume
from ._arguments import PATH_TYPES, Path
from ._programs import program

# A name, then bytes or a mapping of fields, then a label: a number, a class's name, or None.
Item: TypeAlias = tuple[Path, Any, int | str | None] | tuple[Path, Any]

LABEL_HEADER = "SCHILY.xattr.user.dlfs.label"
END_OF_TAR = bytes(2 * tarfile.BLOCKSIZE)
PIPE_BUFFER_BYTES = 1 << 20
EXIT_USAGE = 2


def pack(
    source: Path | Iterable[Path] | Iterable[Item],
    volume: Path | Iterable[Path],
    *,
    name: str | None = None,
    replicas: int | Literal["all"] | None = None,
    compress: str | None = None,
    force: bool = False,
    options: Sequence[Path] = (),
) -> _volume.Volume:
    """Packs a data set onto one member or a list of them, and opens the new volume.

    source: what mkfs.dlfs reads, a list of those, or an iterable of (name, bytes, label).
    options: more words for mkfs.dlfs, such as ["--aux", "*.json"].

    If the iterable raises, no volume is made.
    """
    members = [volume] if isinstance(volume, PATH_TYPES) else list(volume)
    if isinstance(options, PATH_TYPES):
        raise TypeError("options is a list of words, not one string")
    named = {"name": name, "replicas": replicas, "compress": compress}
    words = [f"--{option}={value}" for option, value in named.items() if value is not None]
    words += ["--force"] * force + [os.fsdecode(option) for option in options]

    rest: Iterator[Any] = iter([source] if isinstance(source, PATH_TYPES) else source)
    first = next(rest, None)
    if first is None:
        raise ValueError("there is nothing to pack")
    items = itertools.chain([first], rest)
    stream: Iterable[bytes | memoryview] = ()
    if isinstance(first, PATH_TYPES):
        for path in map(os.fsdecode, items):
            if not any(wildcard in path for wildcard in "*?[{"):
                os.stat(path)
            words.append(f"--from={path}")
    else:
        has_fields = isinstance(unpack(first)[1], Mapping)
        words += ["--from=-"] + ["--webdataset"] * has_fields
        stream = tar_stream(items, has_fields)
    run_packer([*words, "--", *map(os.fsdecode, members)], stream)
    return _volume.open(members)


def unpack(item: Any) -> tuple[str, Any, dict[str, str]]:
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        raise TypeError(f"an item is (name, bytes, label), not {item!r:.80}")
    name = os.fsdecode(item[0])
    if "\0" in name or name.endswith("/") or not name:
        raise ValueError(f"{name!r} cannot be the name of a sample")
    if len(item) == 2:
        return name, item[1], {}
    label = -1 if item[2] is None else item[2]
    if not isinstance(label, str):
        try:
            label = str(operator.index(label))
        except TypeError:
            raise TypeError(f"{name!r}: the label {label!r} is no integer or name") from None
    return name, item[1], {LABEL_HEADER: label}


def tar_stream(items: Iterable[Any], has_fields: bool) -> Iterator[bytes | memoryview]:
    for name, content, headers in map(unpack, items):
        if isinstance(content, Mapping) != has_fields:
            raise TypeError(f"{name!r}: either all items have fields, or none")
        if not has_fields:
            yield from tar_entry(name, content, headers)
            continue
        if "." in os.path.basename(name) or not content:
            raise ValueError(f"{name!r}: a sample with fields needs one, and no dot in its name")
        for field, data in content.items():
            if not isinstance(field, str) or not field or "/" in field or "\0" in field:
                raise ValueError(f"{name!r}: {field!r} cannot be the name of a field")
            yield from tar_entry(f"{name}.{field}", data, headers)
    # The packer refuses a stream that lacks this.
    yield END_OF_TAR


def tar_entry(name: str, content: Any, headers: dict[str, str]) -> Iterator[bytes | memoryview]:
    try:
        data = memoryview(content)
    except TypeError:
        raise TypeError(f"{name!r}: a sample is bytes, not {type(content).__name__}") from None
    entry = tarfile.TarInfo(name)
    entry.size = data.nbytes
    entry.pax_headers = headers
    yield entry.tobuf(tarfile.PAX_FORMAT)
    yield data if data.c_contiguous else data.tobytes()
    yield bytes(-data.nbytes % tarfile.BLOCKSIZE)


def run_packer(words: list[str], stream: Iterable[bytes | memoryview]) -> None:
    with tempfile.TemporaryFile() as log:
        packer = subprocess.Popen(
            [program("mkfs.dlfs"), "--json", *words],
            bufsize=PIPE_BUFFER_BYTES,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=log,
        )
        assert packer.stdin is not None
        try:
            for piece in stream:
                try:
                    packer.stdin.write(piece)
                except BrokenPipeError:
                    break
            with contextlib.suppress(BrokenPipeError):
                packer.stdin.close()
            packer.wait()
        except BaseException:
            # Closing the pipe is not enough: a process that the iterable forked may hold it too.
            packer.terminate()
            packer.wait()
            with contextlib.suppress(BrokenPipeError):
                packer.stdin.close()
            raise
        log.seek(0)
        message = log.read().decode(errors="backslashreplace").strip()
    if packer.returncode:
        error = ValueError if packer.returncode == EXIT_USAGE else OSError
        raise error(message or f"mkfs.dlfs ended with status {packer.returncode}")
    for line in message.splitlines():
        warnings.warn(line, stacklevel=3)
