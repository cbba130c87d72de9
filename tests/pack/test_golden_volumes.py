# SPDX-License-Identifier: MIT
"""Every release reads the volumes in tests/golden, and places the same content the same way."""

import json

import pytest
from golden_volumes import GOLDEN, RECORDS, pack, unpack
from volume_format import Volume

FEATURES = {"lz4": 1, "zstd": 2, "fields": 4, "records": 8}


def files_below(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("name", GOLDEN)
def test_it_reads_as_it_always_did(run, tmp_path, name):
    members = unpack(name, tmp_path)
    volume = Volume(members)
    run("fsck.dlfs", *members)
    run("dlfs", "extract", members[0], tmp_path / "out")
    assert files_below(tmp_path / "out") == volume.listing() == GOLDEN[name].listing
    assert json.loads(run("dlfs", "read", "--json", members[0]).stdout)["samples"] == volume.count
    assert volume.incompat == FEATURES.get(name, 0)
    assert (name.encode() in volume.images[0][2560:4096]) == (name in FEATURES)


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("labels", {"classes": ["cat", "dog"], "class_samples": [8, 8]}),
        ("auxiliary", {"samples": 16}),
        ("fields", {"samples": 4, "fields": ["cls", "jpg"]}),
        ("records", {"samples": len(RECORDS), "bytes": sum(map(len, RECORDS))}),
        ("links", {"bytes": 3 * 99, "stored_bytes": 99}),
    ],
)
def test_it_is_described_as_it_always_was(run, tmp_path, name, facts):
    info = json.loads(run("dlfs", "info", "--json", unpack(name, tmp_path)[0]).stdout)
    assert {key: info[key] for key in facts} == facts


@pytest.mark.parametrize("name", GOLDEN)
def test_packing_its_content_gives_its_fingerprint(bin_dir, tmp_path, name):
    (tmp_path / "new").mkdir()
    new = pack(bin_dir / "mkfs.dlfs", name, tmp_path / "new")
    assert Volume(new).fingerprint == Volume(unpack(name, tmp_path)).fingerprint


@pytest.mark.guest
def test_the_module_reads_them_all(run, tmp_path):
    (tmp_path / "mount").mkdir()
    for name, golden in GOLDEN.items():
        run("mount", "-t", "dlfs", unpack(name, tmp_path)[0], tmp_path / "mount")
        try:
            assert files_below(tmp_path / "mount") == golden.listing, name
            if name == "fields":
                run("mkfs.dlfs", "--from", tmp_path / "mount", tmp_path / "copy")
                assert (
                    Volume(tmp_path / "copy").fingerprint
                    == Volume(tmp_path / "fields.img").fingerprint
                )
        finally:
            run("umount", tmp_path / "mount")
