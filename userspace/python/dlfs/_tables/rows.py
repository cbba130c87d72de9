# SPDX-License-Identifier: MIT
"""Makes a record of each row: its name, its label, and a field for each column."""

import argparse
import collections
import mimetypes
import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._columns import TYPES_FILE, ColumnType, types_to_json
from .._records import MOST_LABEL, Kind, Piece, complaint, header, message
from . import cells
from .files import file_columns, visible_files
from .table import BLOCK_ROWS, Block, Table

# Ids run in the order of names, so the numbers that name the rows have one width.
NAME_DIGITS = 10
MOST_CLASS_BYTES = 255

# Says where a row of a block lies, for a message.
Locator: TypeAlias = Callable[[int], str]


def common_type(name: str, tables: Sequence[Table]) -> pa.DataType:
    owners = [table for table in tables if name in table.schema.names]
    kind = pa.null()
    for table in owners:
        own = cells.plain_type(table.schema.field(name).type)
        try:
            pair = [pa.schema([(name, kind)]), pa.schema([(name, own)])]
            kind = pa.unify_schemas(pair, promote_options="permissive")[0].type
        except pa.ArrowException:
            if not all(owner.is_csv for owner in owners):
                raise ValueError(
                    f"{table.name}: the column {name!r} is {own}, but {kind} in the tables before"
                ) from None
            kind = pa.string()
    return kind


def common_schema(tables: Sequence[Table]) -> pa.Schema:
    for table in tables:
        for name, count in collections.Counter(table.schema.names).items():
            if count > 1 or not name or "\0" in name:
                raise ValueError(f"{table.name}: each column needs a name of its own, not {name!r}")
    names = dict.fromkeys(name for table in tables for name in table.schema.names)
    return pa.schema([(name, common_type(name, tables)) for name in names])


def common_features(tables: Sequence[Table]) -> dict[str, Any]:
    features: dict[str, Any] = {}
    for table in tables:
        for field in table.schema:
            if isinstance(field.type, pa.FixedShapeTensorType):
                features[field.name] = {"shape": field.type.shape}
        for name, feature in table.features.items():
            if class_names(features.setdefault(name, feature)) != class_names(feature):
                raise ValueError(
                    f"{table.name}: {name!r} has other classes than in the tables before"
                )
    return features


def class_names(feature: Any) -> list[str]:
    is_class = isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    return list(feature["names"]) if is_class else []


def media_kind(path: str) -> str:
    kind = (mimetypes.guess_type(path)[0] or "").partition("/")[0]
    known = {".webp": "image", ".flac": "audio", ".opus": "audio", ".mkv": "video"}
    return kind if kind in ("image", "audio", "video") else known.get(Path(path).suffix, "file")


def spellings(path: str) -> Iterator[str]:
    """Windows writes backslashes, macOS splits accents off their letters, and people add spaces."""
    yield path
    for form in ("NFC", "NFD"):
        yield unicodedata.normalize(form, path.strip().replace("\\", "/"))


class RowWriter:
    def __init__(self, tables: Sequence[Table], options: argparse.Namespace) -> None:
        self.options = options
        self.schema = common_schema(tables)
        if unknown := set(options.text_column) - set(self.schema.names):
            raise ValueError(f"--text-column: there is no column {unknown.pop()!r}")
        features = common_features(tables)
        self.types = {
            field.name: cells.column_type(field.type, features.get(field.name))
            for field in self.schema
        }
        self.classes = {
            name: names for name in self.types if (names := class_names(features.get(name)))
        }
        self.label_column = self.choose_label_column()
        self.counts: collections.Counter[str] = collections.Counter()  # of rows, by folder
        self.content_columns: dict[str, str] = {}  # for the files that a column names
        self.named_files: collections.Counter[str] = collections.Counter()

    def is_floating(self, name: str) -> bool:
        return bool(pa.types.is_floating(self.schema.field(name).type))

    def doubt_label_column(self, rows: pa.RecordBatch, locate: Locator) -> None:
        """pandas turns labels with a null into floats. Fractions in the first rows are scores."""
        name = self.label_column
        if name and not self.options.label_column and self.is_floating(name):
            numbers = self.values(rows, name, locate).cast("f8").fill_null(0).to_numpy()
            if (np.nan_to_num(numbers) % 1).any():
                self.label_column = None

    def choose_label_column(self) -> str | None:
        def can_label(name: str) -> bool:
            kind = self.schema.field(name).type
            return pa.types.is_integer(kind) or kind in (pa.string(), pa.bool_())

        wanted: str | None = self.options.label_column
        if wanted is None:
            for name in ("label", "Label", "LABEL"):
                if name in self.types and (can_label(name) or self.is_floating(name)):
                    return name
            return next(iter(self.classes)) if len(self.classes) == 1 else None
        if wanted == "none":
            return None
        if wanted not in self.types:
            raise ValueError(
                f"--label-column: there is no {wanted!r}, only {', '.join(self.types)}"
            )
        kind = self.schema.field(wanted).type
        if not can_label(wanted) and not self.is_floating(wanted):
            raise ValueError(f"--label-column: {wanted!r} is {kind}, not whole numbers or names")
        return wanted

    def class_messages(self) -> Iterator[Piece]:
        names = self.classes.get(self.label_column or "", [])
        if len(set(names)) < len(names):
            raise ValueError(f"two classes of {self.label_column!r} have one name")
        return message(Kind.CLASSES, [name.encode() for name in names])

    def label_messages(self, values: pa.Array, locate: Locator) -> Iterator[Piece]:
        def refuse(is_bad: Any, problem: str) -> None:
            if is_bad.any():
                row = int(is_bad.argmax())
                raise ValueError(
                    f"{locate(row)}: the label {values[row].as_py()!r:.60} is {problem};"
                    " --label-column chooses another column, or none"
                )

        if values.type == pa.string():
            # Names that look the same must not become two classes.
            values = pc.utf8_normalize(pc.utf8_trim_whitespace(values), "NFC")
            sizes = pc.binary_length(values).fill_null(0).to_numpy()
            refuse(sizes > MOST_CLASS_BYTES, f"longer than {MOST_CLASS_BYTES} bytes")
            names = pc.if_else(sizes > 0, values, None)
        else:
            classes = self.classes.get(self.label_column or "")
            most = len(classes) - 1 if classes else MOST_LABEL
            numbers = np.nan_to_num(values.cast("f8", safe=False).fill_null(-1).to_numpy(), nan=-1)
            is_bad = (numbers < -1) | (numbers > most) | (numbers % 1 != 0)
            refuse(is_bad, f"not a whole number from -1 to {most}")
            if not classes:
                yield header(Kind.LABEL_NUMBERS, numbers)
                return
            names = pa.array(classes).take(pa.array(numbers.astype(np.int64), mask=numbers < 0))
        yield header(Kind.LABEL_NUMBERS, np.full(len(values), -1))
        yield from cells.binary_message(Kind.LABEL_NAMES, names)

    def values(self, rows: pa.RecordBatch, name: str, locate: Locator) -> pa.Array:
        """A column with the type that it has in all tables."""
        kind = self.schema.field(name).type
        if name not in rows.schema.names:
            return pa.nulls(len(rows), kind)
        values = rows[name]
        if isinstance(values, pa.ExtensionArray) and values.type != kind:
            values = values.storage
        # Polars keeps categories as string views, from which Arrow cannot take.
        if pa.types.is_dictionary(values.type) and values.type.value_type == pa.string_view():
            values = values.dictionary.cast(pa.large_string()).take(values.indices)
        values = values.cast(kind)
        try:
            values.validate(full=True)
        except pa.ArrowInvalid as error:
            blame_invalid_row(values, name, locate, error)
        return values

    def numbered_paths(self, folder: str, count: int) -> Iterator[Piece]:
        first = self.counts[folder]
        self.counts[folder] += count
        numbers = pa.array(np.arange(first, first + count)).cast(pa.string())
        names = pc.utf8_lpad(numbers, NAME_DIGITS, "0")
        return cells.binary_message(Kind.PATHS, pc.binary_join_element_wise(folder, names, "/"))

    def file_paths(self, table: Table, names: Sequence[str]) -> Iterator[Piece]:
        """A row that describes a file has that file's path; a second such row has PATH#2."""
        paths = []
        for name in names:
            path = os.path.normpath(os.path.join(table.split, name))
            self.named_files[path] += 1
            paths.append(
                path if self.named_files[path] == 1 else f"{path}#{self.named_files[path]}"
            )
        self.counts[table.split] += len(paths)
        return message(Kind.PATHS, list(map(os.fsencode, paths)))

    def content_column(self, column: str, example: str) -> str:
        if column not in self.content_columns:
            name = column.removesuffix("_file_name")
            if name == column:
                name = media_kind(example)
            while name in self.types:
                name += "_bytes"
            self.content_columns[column] = name
            self.types[name] = ColumnType("bytes")
        return self.content_columns[column]

    def root_of(self, table: Table) -> str:
        root: str = self.options.root or os.path.dirname(table.name)
        return root

    def content_messages(self, table: Table, column: str, names: list[Any]) -> Iterator[Piece]:
        example = next(filter(None, names), None)
        if example:
            paths = [name and os.path.join(self.root_of(table), name) for name in names]
            yield from cells.files_message(self.content_column(column, example), paths)

    def find_files(self, table: Table, rows: pa.RecordBatch, column: str) -> list[str | None]:
        """The paths in a column, each in the spelling that finds its file."""
        root = self.root_of(table)
        return [
            name
            and next(
                (one for one in spellings(name) if os.path.exists(os.path.join(root, one))), name
            )
            for name in rows[column].cast(pa.string()).to_pylist()
        ]

    def file_fault(self, table: Table, name: str | None, is_needed: bool) -> str | None:
        if not name:
            return "it names no file" if is_needed else None
        if os.path.isabs(name) or os.path.normpath(name).partition("/")[0] == "..":
            return f"{name} lies outside the folder; --root says where the paths start"
        path = os.path.join(self.root_of(table), name)
        return None if os.path.isfile(path) and os.access(path, os.R_OK) else f"cannot read {path}"

    def block_messages(
        self, table: Table, rows: pa.RecordBatch, locate: Locator
    ) -> Iterator[Piece]:
        files = {
            name: self.find_files(table, rows, name) for name in file_columns(table, self.options)
        }
        faults = {
            row: fault
            for at, names in enumerate(files.values())
            for row, name in enumerate(names)
            if (fault := self.file_fault(table, name, is_needed=not at))
        }
        if faults:
            for row in sorted(faults):
                yield from complaint(Kind.FAULTS, f"{locate(row)}: {faults[row]}")
            if kept := [row for row in range(len(rows)) if row not in faults]:
                # take() fails on the string views that Polars writes.
                good = pa.Table.from_batches([rows.slice(row, 1) for row in kept])
                (block,) = good.combine_chunks().to_batches()
                yield from self.block_messages(table, block, lambda at: locate(kept[at]))
            return
        if not self.counts:
            self.doubt_label_column(rows, locate)
        if files:
            yield from self.file_paths(table, [str(name) for name in next(iter(files.values()))])
        else:
            yield from self.numbered_paths(table.split, len(rows))
        if self.label_column:
            yield from self.label_messages(self.values(rows, self.label_column, locate), locate)
        elif not files or self.options.label_column:
            yield header(Kind.LABEL_NUMBERS, np.full(len(rows), -1))
        for name in self.schema.names:
            values = self.values(rows, name, locate)
            if cells.is_media(values.type):
                yield from media_messages(table, name, values, locate)
            else:
                yield from cells.field_message(name, values, self.types[name])
        for column, names in files.items():
            yield from self.content_messages(table, column, names)

    def table_messages(self, table: Table) -> Iterator[Piece]:
        yield from message(Kind.ORIGINS, list(map(os.fsencode, table.origins)))
        for fault in table.faults:
            yield from complaint(Kind.FAULTS, fault)
        first = 0
        for block in read_blocks(table, self.schema):
            try:
                yield from self.block_messages(table, block.rows, locator(table, block, first))
            except pa.ArrowException as error:
                raise ValueError(f"{table.name}: from row {first} on: {error}") from None
            first += len(block.rows)

    def undescribed_messages(self, table: Table) -> Iterator[Piece]:
        """The folder's other files of the same types are samples too, whose columns are null."""
        suffixes = {os.path.splitext(path)[1].lower() for path in self.named_files}
        root = Path(self.root_of(table))
        found = (
            str(path.relative_to(root)) for path in visible_files(root) if path != Path(table.name)
        )
        names = sorted(
            name
            for name in found
            if os.path.splitext(name)[1].lower() in suffixes
            and os.path.join(table.split, name) not in self.named_files
        )
        for first in range(0, len(names), BLOCK_ROWS):
            rows = pa.record_batch({"file_name": names[first : first + BLOCK_ROWS]})
            yield from self.file_paths(table, names[first : first + BLOCK_ROWS])
            if self.label_column or self.options.label_column:
                yield header(Kind.LABEL_NUMBERS, np.full(len(rows), -1))
            yield from cells.binary_message(Kind.FIELD, rows["file_name"], "file_name")
            yield from self.content_messages(table, "file_name", rows["file_name"].to_pylist())

    def types_messages(self) -> Iterator[Piece]:
        text = types_to_json(self.types, self.classes)
        for folder in self.counts:
            yield from message(Kind.AUXILIARY, [text], os.path.join(folder, TYPES_FILE))


def read_blocks(table: Table, schema: pa.Schema) -> Iterator[Block]:
    try:
        yield from (block for block in table.read(schema) if len(block.rows))
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{table.name}: {error}") from None


def locator(table: Table, block: Block, first: int) -> Locator:
    if (lines := block.lines) is not None:
        return lambda row: f"{table.name}: line {lines[row]}"
    return lambda row: f"{table.name}: row {first + row}"


def blame_invalid_row(values: pa.Array, name: str, locate: Locator, error: Exception) -> NoReturn:
    for row in range(len(values)):
        try:
            values[row].as_py()
        except UnicodeError:
            raise ValueError(f"{locate(row)}: the column {name!r} is not UTF-8 text") from None
    raise ValueError(f"{locate(0)} or a later one: the column {name!r} is damaged: {error}")


def media_messages(table: Table, name: str, values: pa.Array, locate: Locator) -> Iterator[Piece]:
    data = pc.struct_field(values, "bytes").cast(pa.binary())
    if data.null_count == values.null_count:
        return cells.binary_message(Kind.FIELD, data, name)
    contents = data.to_pylist()
    for row, path in enumerate(pc.struct_field(values, "path").to_pylist()):
        if contents[row] is None and path:
            contents[row] = os.path.join(os.path.dirname(table.name), path)
            if not os.path.isfile(contents[row]):
                raise ValueError(
                    f"{locate(row)}: the column {name!r} names {path}, which is no file"
                )
    return cells.files_message(name, contents)


def row_stream(tables: Sequence[Table], options: argparse.Namespace) -> Iterator[Piece]:
    writer = RowWriter(tables, options)
    yield from writer.class_messages()
    for table in tables:
        yield from writer.table_messages(table)
    for table in tables:
        if table.describes_folder and file_columns(table, options) == ["file_name"]:
            yield from writer.undescribed_messages(table)
    yield from writer.types_messages()
    yield header(Kind.END)
