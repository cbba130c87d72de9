# SPDX-License-Identifier: MIT
"""fsck.dlfs, and what damage does to readers."""

import json
import random
import struct

import pytest
from golden_volumes import GOLDEN, unpack
from source_formats import noise, prose, record_bytes, tar_bytes
from volume_format import BLOCK, NONE, SECTIONS, Volume, padded

FILES = {f"c{n % 3}/{n}": (noise if n % 2 else prose)(n, 9000 + n) for n in range(150)} | {
    "c0/large": noise("large", 1_200_000),
    "r.tfrecord": record_bytes([b"first", b"second"]),
    "notes.md": b"some notes",
}


@pytest.fixture
def make(mkfs):
    return lambda *options, members=1: mkfs(
        "-", "--aux=*.md", "--as-is=c?/*", *options, stdin=tar_bytes(FILES), members=members
    )


@pytest.fixture
def fsck(run):
    def fsck(*arguments):
        result = run("fsck.dlfs", "--json", *arguments, check=False)
        return result.returncode, json.loads(result.stdout) if result.stdout else result.stderr

    return fsck


def flip(path, offset, bit=0):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1 << bit]))


def spoil(volume, entry, replica=0, at=0):
    """Flips a bit of an entry that is not compressed, and returns the member."""
    row = volume.entries[entry]
    member, offset = volume.replicas(row.chunk + at // 2**20)[replica]
    flip(volume.files[member], offset + row.extent % 2**20 + at % 2**20)
    return member


def messages(report):
    return " ".join(problem["message"] for problem in report["problems"])


def test_a_clean_volume(make, fsck, run):
    volume = make("--replicas", "2", members=3)
    status, report = fsck(volume.files[1])
    assert (status, report["status"], report["samples"]) == (0, "clean", 153)
    assert report["verified_bytes"] == sum(member.data_end - BLOCK for member in volume.members)
    assert "100%" in run("fsck.dlfs", "--progress", volume.files[0]).stderr
    assert not run("fsck.dlfs", "-q", volume.files[0]).stdout
    assert "clean" in run("fsck", "-t", "dlfs", "-a", volume.files[0]).stdout


def test_exit_statuses(run, file_of, tmp_path):
    assert run("fsck.dlfs", check=False).returncode == 16
    assert run("fsck.dlfs", "--bogus", "x", check=False).returncode == 16
    assert run("fsck.dlfs", tmp_path / "absent", check=False).returncode == 8
    assert run("fsck.dlfs", file_of("other", bytes(9000)), check=False).returncode == 8


@pytest.mark.parametrize(
    "command", ["fsck.dlfs {}", "mkfs.dlfs -n --from {}", "mkfs.dlfs --from . {}"]
)
def test_a_url_is_refused_as_one_and_its_secrets_are_not_shown(run, command):
    result = run(*command.format("http://ada:secret@127.0.0.1:1/v.img").split(), check=False)
    assert result.returncode
    assert "not URLs" in result.stderr
    assert "secret" not in result.stderr


def test_damaged_files_are_named(make, fsck, run):
    volume = make()
    spoil(volume, volume.find("c1/7"))
    spoil(volume, volume.find("c0/large"), at=1_100_000)
    spoil(volume, 1)
    spoil(volume, volume.count)
    status, report = fsck(*volume.files)
    assert status == 4
    found = [(row["path"], row["lost"]) for row in report["damaged_samples"]]
    assert found == [(path, True) for path in ("r.tfrecord#1", "c0/large", "c1/7", "notes.md")]
    assert "c1/7: lost: damaged on member 0" in run("fsck.dlfs", *volume.files, check=False).stdout
    assert fsck("--metadata", *volume.files)[0] == 0
    assert fsck("--repair", *volume.files)[0] == 4


def test_repair_rewrites_bad_copies(make, fsck):
    volume = make("--replicas", "2", members=3)
    member = spoil(volume, volume.find("c1/7"), replica=1)
    flip(volume.files[2], volume.members[2].directory_offset + 5000)
    status, report = fsck(*volume.files)
    assert status == 4
    assert report["damaged_samples"] == [
        {
            "path": "c1/7",
            "id": volume.find("c1/7"),
            "lost": False,
            "repaired": False,
            "members": [member],
        }
    ]
    assert "member 2" in messages(report)
    assert fsck("--repair", *volume.files)[0] == 1
    assert [path.read_bytes() for path in volume.files] == volume.images


def test_repair_joins_the_good_pieces_of_two_bad_replicas(make, fsck):
    volume = make("--replicas", "2", members=2)
    spoil(volume, volume.placement[5], replica=0)
    spoil(volume, volume.placement[6], replica=1)
    assert volume.entries[volume.placement[5]].chunk == volume.entries[volume.placement[6]].chunk
    assert fsck("--repair", *volume.files)[0] == 1
    assert [path.read_bytes() for path in volume.files] == volume.images


@pytest.mark.parametrize("options", [(), ("--compress", "zstd")])
@pytest.mark.parametrize("lost", [0, 3])
def test_a_lost_member_is_rebuilt_byte_for_byte(make, fsck, options, lost):
    volume = make("--replicas", "2", *options, members=4)
    volume.files[lost].unlink()
    status, report = fsck(volume.files[1])
    assert (status, messages(report), report["damaged_samples"]) == (
        4,
        f"member {lost} is absent",
        [],
    )
    assert fsck("--rebuild", volume.files[lost], volume.files[1])[0] == 1
    assert volume.files[lost].read_bytes() == volume.images[lost]


def test_a_member_with_a_damaged_superblock_is_rebuilt_over_itself(make, fsck):
    volume = make("--replicas", "all", members=2)
    flip(volume.files[1], 50)
    assert "damaged superblock" in messages(fsck(*volume.files)[1])
    assert "--force" in fsck("--rebuild", volume.files[1], volume.files[0])[1]
    assert fsck("--rebuild", volume.files[1], "--force", volume.files[0])[0] == 1
    assert volume.files[1].read_bytes() == volume.images[1]


def test_what_cannot_be_rebuilt(make, fsck, tmp_path):
    volume = make(members=3)
    assert "say which to rebuild" in fsck("--rebuild", tmp_path / "new", volume.files[0])[1]
    volume.files[2].unlink()
    status, message = fsck("--rebuild", tmp_path / "new", volume.files[0])
    assert status == 8
    assert "has no replica" in message
    assert not (tmp_path / "new").exists()
    lost = {row["id"] for row in fsck(volume.files[0])[1]["damaged_samples"] if row["lost"]}
    assert lost >= {
        n for n in range(volume.count) if volume.replicas(volume.entries[n].chunk)[0][0] == 2
    }


def test_a_rebuild_never_overwrites_another_member(make, fsck):
    volume = make("--replicas", "2", members=3)
    volume.files[2].unlink()
    assert (
        "is member 1 of this volume"
        in fsck("--force", "--rebuild", volume.files[1], volume.files[0])[1]
    )


def test_a_truncated_or_foreign_member(make, fsck):
    volume, other = make(members=2), make(members=2)
    assert "foreign" in fsck(volume.files[0], other.files[1])[1]
    volume.files[1].write_bytes(volume.images[1][:-BLOCK])
    status, report = fsck(*volume.files)
    assert status == 4
    assert "truncated" in messages(report)


def tree_of_three(volume):
    """The first tree whose root has two children, which are leaves: (tree, root, its row)."""
    for tree, root in enumerate(volume.roots):
        row = volume.nodes[root] if root != NONE else None
        if row and NONE not in (row.left, row.right) and volume.nodes[row.left].left == NONE:
            return tree, root, row
    raise AssertionError


def swap_children(volume):
    _, root, row = tree_of_three(volume)
    volume.change("nodes", root, left=row.right, right=row.left)


def unbalance(volume):
    tree, root, row = tree_of_three(volume)
    volume.change("roots", tree, value=row.left)
    volume.change("nodes", row.left, right=root)
    volume.change("nodes", root, left=NONE)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (swap_children, "out of order at node"),
        (unbalance, "out of balance"),
        (lambda v: v.change("roots", tree_of_three(v)[0], value=NONE), "the trees hold"),
        (lambda v: v.change("nodes", tree_of_three(v)[1], left=tree_of_three(v)[1]), "a loop"),
        (lambda v: v.change("nodes", 5, key=v.nodes[5].key ^ 1 << 48), "another hash"),
    ],
)
def test_faults_of_the_trees(make, fsck, change, fault):
    volume = make()
    change(volume)
    volume.save()
    status, report = fsck(*volume.files)
    assert status == 4
    assert fault in messages(report)


@pytest.mark.parametrize(
    ("golden", "section", "row", "values", "fault"),
    [
        ("labels", "folders", 1, {"subfolder_count": 1}, "has 2 subfolders, not 1"),
        ("labels", "folders", 2, {"parent": 0}, "folder 2 is out of place"),
        ("labels", "names", 0, {"value": ord("/")}, "no valid name"),
        ("labels", "names", 0, {"value": ord("9")}, "node 1 is out of order"),
        ("labels", "groups", 1, {"replicas": 2}, "group 1"),
        ("labels", "locations", 1, {"value": 1 << 16}, "chunk 1 is out of place"),
        ("labels", "chunks", 1, {"first_slot": 3}, "wrong placement slot"),
        ("labels", "placement", 0, {"value": 15}, "placement slot 0"),
        ("labels", "entries", 1, {"chunk": 9}, "entry 1 is out of range"),
        ("labels", "labels", 3, {"value": -2}, "label below -1"),
        ("labels", "classes", 0, {"value": 1 << 39}, "the name of class 0"),
        ("links", "entries", 1, {"checksum": 1}, "overlaps another"),
        ("large", "entries", 0, {"checksum": 1}, "piece checksums are out of place"),
        ("zstd", "frames", 0, {"stored_end": 0}, "frame 0 is out of range"),
        ("zstd", "frames", 0, {"end": 100}, "frame"),
        ("lz4", "chunks", 0, {"codec": 2}, "does not name"),
        ("auxiliary", "views", 0, {"entry": 1}, "view 0 does not match"),
        ("fields", "views", 0, {"field": 1}, "field 1 is out of place"),
        ("fields", "field_names", 1, {"value": 0}, "field 1 is out of range or out of order"),
        ("fields", "field_starts", 1, {"value": 1}, "do not fill it"),
        ("records", "records", 2, {"data_checksum": 0}, "record 2 does not match"),
        ("replicas", "members", 3, {"data_end": 1 << 20}, "member 3"),
    ],
)
def test_faults_of_each_table(fsck, tmp_path, golden, section, row, values, fault):
    volume = Volume(unpack(golden, tmp_path))
    volume.change(section, row, **values)
    volume.save()
    status, report = fsck(*volume.files)
    assert status == 4
    assert fault in messages(report)


def test_an_unknown_feature_is_refused_by_name(run, tmp_path):
    volume = Volume(unpack("plain", tmp_path))
    struct.pack_into("<Q", volume.images[0], 16, 1 << 40)
    volume.save()
    assert run("dlfs", "cat", volume.files[0], "a.txt").stdout == "one\n"
    struct.pack_into("<Q", volume.images[0], 24, 1 << 40)
    struct.pack_into("24s", volume.images[0], 2560 + 24 * 40, b"teleport")
    volume.save()
    for command in (["dlfs", "ls"], ["fsck.dlfs"], ["mkfs.dlfs", tmp_path / "new", "--from"]):
        result = run(*command, volume.files[0], check=False)
        assert result.returncode
        assert "feature 'teleport'" in result.stderr


def used_ranges(volume):
    """(member, start, length) of each superblock, replica, header and section, padding included."""
    for index, member in enumerate(volume.members):
        yield index, 0, 160
        yield index, 0, BLOCK
        for offset, length in [(0, BLOCK), *map(volume.bounds, SECTIONS)]:
            if member.directory_offset and length:
                yield index, member.directory_offset + offset, length
                yield index, member.directory_offset + offset, padded(length)
    for chunk, row in enumerate(volume.chunks[:-1]):
        for index, offset in volume.replicas(chunk):
            yield from [(index, offset, row.stored_length)] * 12
            yield index, offset, padded(row.stored_length)


@pytest.mark.parametrize("golden", ["large", "lz4", "zstd", "fields", "records", "replicas"])
def test_a_flipped_bit_is_found_and_never_read_as_data(run, fsck, tmp_path, golden):
    volume, choose = Volume(unpack(golden, tmp_path)), random.Random(golden)
    ranges, expected = list(used_ranges(volume)), GOLDEN[golden].listing
    for round_number in range(30):
        member, start, length = choose.choice(ranges)
        place = volume.files[member], start + choose.randrange(length), choose.randrange(8)
        flip(*place)
        out = tmp_path / f"out{round_number}"
        backend = ("uring", "pread")[round_number % 2]
        extract = run(
            "dlfs",
            "extract",
            "--backend",
            backend,
            ",".join(map(str, volume.files)),
            out,
            check=False,
        )
        files = (p for p in out.rglob("*") if p.is_file() and p.name != ".dlfs-labels")
        got = {str(p.relative_to(out)): p.read_bytes() for p in files}
        assert all(expected[path].startswith(data) for path, data in got.items()), place
        assert extract.returncode or got == expected, place
        assert not extract.returncode or golden != "replicas", place
        # A compressed frame can have bits that do not matter.
        assert fsck(*volume.files)[0] or (golden in ("lz4", "zstd") and got == expected), place
        flip(*place)
