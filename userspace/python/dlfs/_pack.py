# SPDX-License-Identifier: MIT
"""Makes volumes, by way of mkfs.dlfs."""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

from . import _records, _tables, _volume
from ._arguments import PATH_TYPES, Path, expanded
from ._programs import program

# A name, then bytes or a mapping of fields, then a label: a number, a class's name, or None.
Item: TypeAlias = tuple[Path, Any, int | str | None] | tuple[Path, Any]

# A CSV file may be a list of files, so it is a table only with --rows.
TABLE_SUFFIXES = (".parquet", ".arrow", ".feather", ".jsonl", ".jsonl.gz", ".jsonl.zst", ".json.gz")
EXIT_USAGE = 2


def pack(
    source: Path | Iterable[Path] | Iterable[Item] | Any,
    volume: Path | Iterable[Path],
    *,
    name: str | None = None,
    replicas: int | Literal["all"] | None = None,
    compress: str | None = None,
    force: bool = False,
    rows: bool = False,
    label_column: str | None = None,
    options: Sequence[Path] = (),
) -> _volume.Volume:
    """Packs a data set onto one member or a list of them, and opens the new volume.

    source: what mkfs.dlfs reads, a list of those, an iterable of (name, bytes, label), or a table
        of pyarrow, Hugging Face, pandas or Polars.
    rows: the paths are tables, as those of Parquet, Arrow and JSON Lines files are anyway.
    label_column: the column of a table or a list that holds the labels, or "none".
    options: more words for mkfs.dlfs, such as ["--aux", "*.json"].

    If the iterable raises, no volume is made.
    """
    members = list(map(expanded, [volume] if isinstance(volume, PATH_TYPES) else volume))
    if isinstance(options, PATH_TYPES):
        raise TypeError("options is a list of words, not one string")
    named = {"name": name, "replicas": replicas, "compress": compress, "label-column": label_column}
    words = [f"--{option}={value}" for option, value in named.items() if value is not None]
    words += ["--force"] * force + [os.fsdecode(option) for option in options]
    stream: Iterable[_records.Piece] = ()
    if _tables.is_table(source):
        table_options, words = _tables.parse_options(words)
        stream = itertools.chain([_records.MAGIC], _tables.table_stream(source, table_options))
        words.append("--from=-")
    else:
        rest: Iterator[Any] = iter([source] if isinstance(source, PATH_TYPES) else source)
        first = next(rest, None)
        if first is None:
            raise ValueError("there is nothing to pack")
        items = itertools.chain([first], rest)
        if isinstance(first, PATH_TYPES):
            words += source_words(list(map(expanded, items)), rows)
        else:
            stream = _records.item_stream(items)
            words.append("--from=-")
    run_packer([*words, "--", *members], stream)
    return _volume.open(members)


def source_words(paths: list[str], rows: bool) -> list[str]:
    for path in paths:
        if not any(wildcard in path for wildcard in "*?[{"):
            os.stat(path)
    rows |= all(path.endswith(TABLE_SUFFIXES) for path in paths)
    return ["--rows"] * rows + [f"--from={path}" for path in paths]


def run_packer(words: list[str], stream: Iterable[_records.Piece]) -> None:
    with tempfile.TemporaryFile() as log:
        packer = subprocess.Popen(
            [program("mkfs.dlfs"), "--json", *words],
            bufsize=_records.PIPE_BUFFER_BYTES,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=log,
            env={"DLFS_PYTHON": sys.executable, **os.environ},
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
