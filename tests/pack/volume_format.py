# SPDX-License-Identifier: MIT
"""A second reader of the format, after docs/format.md. It can also change and reseal a volume."""

import bisect
import ctypes
import struct
from pathlib import Path

BLOCK = 4096
PIECE = 64 << 10
SPAN = 1 << 20
NONE = 0xFFFFFFFF
SECTION_TABLE = 2560
LISTED, KEY, RECORD = range(3)
AUXILIARY, FIELD, RECORDS = range(1, 4)

# In slot order: the struct format and the column names of each section's rows.
SECTIONS = {
    "members": ("QQ", "data_end directory_offset"),
    "groups": ("QQII", "folder first_location first_chunk replicas"),
    "chunks": (
        "IIIHBBQQ",
        "first_slot length stored_length group codec reserved first_piece first_frame",
    ),
    "locations": ("Q", "value"),
    "entries": ("QII", "extent chunk checksum"),
    "placement": ("I", "value"),
    "nodes": ("QII", "key left right"),
    "roots": ("I", "value"),
    "folders": ("IIIII", "parent subtree_end subfolder_count first_sample first_view"),
    "names": ("B", "value"),
    "labels": ("i", "value"),
    "classes": ("Q", "value"),
    "pieces": ("I", "value"),
    "frames": ("II", "end stored_end"),
    "views": ("QQIIII", "offset length entry record_count field kind"),
    "records": ("QII", "start length_checksum data_checksum"),
    "field_names": ("Q", "value"),
    "field_starts": ("I", "value"),
    "field_views": ("I", "value"),
}

isal = ctypes.CDLL("libisal.so.2")
isal.crc32_iscsi.restype = ctypes.c_uint32


def crc32c(data):
    return isal.crc32_iscsi(bytes(data), len(data), ctypes.c_uint32(NONE)) ^ NONE


def padded(length):
    return -(-length // BLOCK) * BLOCK


def expand(codec, stored, length):
    if len(stored) == length:
        return stored
    out = ctypes.create_string_buffer(length)
    if codec == 1:
        got = ctypes.CDLL("liblz4.so.1").LZ4_decompress_safe(stored, out, len(stored), length)
    else:
        sizes = ctypes.c_size_t(length), ctypes.c_size_t(len(stored))
        got = ctypes.CDLL("libzstd.so.1").ZSTD_decompress(out, sizes[0], stored, sizes[1])
    assert got == length
    return out.raw


def name_hash(parent, name):
    def mix(state):
        state = state * 0x9E3779B97F4A7C15 % 2**64
        return state ^ state >> 32

    state = mix(parent << 8 | len(name))
    whole = len(name) // 8 * 8
    for at in range(0, whole, 8):
        state = mix(state ^ int.from_bytes(name[at : at + 8], "little"))
    return mix(mix(state ^ int.from_bytes(name[whole:], "little")))


class Row(dict):
    __getattr__ = dict.__getitem__


class Volume:
    """All members must be given, in order."""

    def __init__(self, members):
        self.files = [Path(m) for m in (members if isinstance(members, list) else [members])]
        self.images = [bytearray(path.read_bytes()) for path in self.files]
        first = self.images[0]
        assert first[:8] == b"DLFSVOL\n"
        assert struct.unpack_from("<I", first, 8)[0] == crc32c(first[12:BLOCK])
        (self.incompat,) = struct.unpack_from("<Q", first, 24)
        self.uuid = bytes(first[32:48])
        self.name = first[48:112].rstrip(b"\0").decode()
        offset, length = struct.unpack_from("<QQ", first, 128)
        self.directory = first[offset : offset + length]
        self.fingerprint = self.directory[:16].hex()
        self.count, *_, self.time, self.uid, self.gid, self.mode = struct.unpack_from(
            "<QQQQqIII", self.directory, 16
        )
        for section in SECTIONS:
            setattr(self, section, self.parse(section))
        self.paths = [self.path(node) for node in range(self.count + len(self.views))]

    def bounds(self, section):
        slot = list(SECTIONS).index(section)
        return struct.unpack_from("<QQ", self.directory, SECTION_TABLE + 24 * slot)

    def parse(self, section):
        offset, length = self.bounds(section)
        data = bytes(self.directory[offset : offset + length])
        layout, columns = SECTIONS[section]
        if section == "names":
            return data
        rows = struct.iter_unpack("<" + layout, data)
        if columns == "value":
            return [value for (value,) in rows]
        return [Row(zip(columns.split(), row, strict=True)) for row in rows]

    def string(self, reference):
        offset = reference % 2**40
        return self.names[offset : offset + (reference >> 40 & 255)].decode(
            errors="surrogateescape"
        )

    def folder_path(self, folder):
        names = []
        while folder:
            names.append(self.string(self.nodes[self.count + len(self.views) + folder].key) + "/")
            folder = self.folders[folder].parent
        return "".join(reversed(names))

    def parent(self, node):
        if node >= self.count + len(self.views):
            return self.folders[node - self.count - len(self.views)].parent
        column, index = (
            ("first_sample", node) if node < self.count else ("first_view", node - self.count)
        )
        return bisect.bisect_right(self.folders, index, key=lambda row: row[column]) - 1

    def path(self, node):
        return self.folder_path(self.parent(node)) + self.string(self.nodes[node].key)

    def find(self, path, role=LISTED):
        """The node of a path, by way of the trees; or None."""
        folder, node, names = 0, None, path.split("/")
        for depth, name in enumerate(names, 1):
            wanted = name.encode(errors="surrogateescape")
            digest = name_hash(folder, wanted)
            key = ((role if depth == len(names) else LISTED) << 14 | digest % 2**14, folder, wanted)
            node = self.roots[(digest >> 32) * len(self.roots) >> 32]
            while node != NONE:
                row = self.nodes[node]
                here = (
                    row.key >> 48,
                    self.parent(node),
                    self.string(row.key).encode(errors="surrogateescape"),
                )
                if here == key:
                    break
                node = row.left if key < here else row.right
            if node == NONE:
                return None
            folder = node - self.count - len(self.views)
        return node

    def replicas(self, chunk):
        """[(member, offset)]"""
        group = self.groups[self.chunks[chunk].group]
        first = group.first_location + (chunk - group.first_chunk) * group.replicas
        return [
            (v % 2**16, (v >> 16) * BLOCK) for v in self.locations[first : first + group.replicas]
        ]

    def chunk_bytes(self, index):
        chunk = self.chunks[index]
        member, offset = self.replicas(index)[0]
        stored = bytes(self.images[member][offset : offset + chunk.stored_length])
        parts, end, stored_end = [], 0, 0
        for frame in self.frames[chunk.first_frame : self.chunks[index + 1].first_frame]:
            parts.append(
                expand(chunk.codec, stored[stored_end : frame.stored_end], frame.end - end)
            )
            end, stored_end = frame.end, frame.stored_end
        return b"".join(parts) if chunk.codec else stored

    def entry_bytes(self, index):
        entry = self.entries[index]
        length, start = divmod(entry.extent, 2**20)
        spans = range(entry.chunk, entry.chunk + max(-(-length // SPAN), 1))
        data = b"".join(self.chunk_bytes(chunk) for chunk in spans)[start : start + length]
        if length <= PIECE:
            assert crc32c(data) == entry.checksum
        else:
            first = self.chunks[entry.chunk].first_piece + entry.checksum
            for number, at in enumerate(range(0, length, PIECE)):
                assert crc32c(data[at : at + PIECE]) == self.pieces[first + number]
        return data

    def view_bytes(self, view):
        if view.kind != RECORDS:
            return self.entry_bytes(view.entry)[view.offset : view.offset + view.length]
        parts = []
        for number, record in enumerate(
            self.records[view.offset : view.offset + view.record_count]
        ):
            data = self.entry_bytes(view.entry + number)
            parts += [struct.pack("<QI", len(data), record.length_checksum), data]
            parts.append(struct.pack("<I", record.data_checksum))
        return b"".join(parts)

    def listing(self):
        """{path: bytes} of all that a mount shows."""
        files = {
            p: self.entry_bytes(i)
            for i, p in enumerate(self.sample_paths)
            if self.nodes[i].key >> 62 == LISTED
        }
        return files | {
            self.paths[self.count + i]: self.view_bytes(v) for i, v in enumerate(self.views)
        }

    @property
    def sample_paths(self):
        return self.paths[: self.count]

    @property
    def folder_paths(self):
        return [self.folder_path(folder)[:-1] for folder in range(1, len(self.folders) - 1)]

    @property
    def class_names(self):
        return [self.string(reference) for reference in self.classes]

    @property
    def label_of(self):
        return dict(zip(self.sample_paths, self.labels or [-1] * self.count, strict=True))

    def fields(self, key):
        sample = self.find(key, KEY)
        own = self.field_views[self.field_starts[sample] : self.field_starts[sample + 1]]
        return {
            self.string(self.field_names[self.views[i].field]): self.view_bytes(self.views[i])
            for i in own
        }

    def change(self, section, index, **values):
        """Sets columns of a row in the directory. save() writes it."""
        layout, columns = SECTIONS[section]
        at = self.bounds(section)[0] + index * struct.calcsize("<" + layout)
        row = dict(
            zip(columns.split(), struct.unpack_from("<" + layout, self.directory, at), strict=True)
        )
        struct.pack_into("<" + layout, self.directory, at, *(row | values).values())

    def save(self):
        """Writes the members back with all metadata checksums made right."""
        for slot in range(len(SECTIONS)):
            at = SECTION_TABLE + 24 * slot
            offset, length = struct.unpack_from("<QQ", self.directory, at)
            struct.pack_into(
                "<I",
                self.directory,
                at + 16,
                crc32c(self.directory[offset : offset + padded(length)]),
            )
        for path, image in zip(self.files, self.images, strict=True):
            (offset,) = struct.unpack_from("<Q", image, 128)
            if offset:
                image[offset : offset + len(self.directory)] = self.directory
            struct.pack_into("<I", image, 144, crc32c(self.directory[:BLOCK]))
            struct.pack_into("<I", image, 8, crc32c(image[12:BLOCK]))
            path.write_bytes(image)
