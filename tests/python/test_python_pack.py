# SPDX-License-Identifier: MIT
"""dlfs.pack."""

import os

import dlfs
import numpy as np
import pytest


def test_a_source_is_packed_with_options(make_tree, tmp_path):
    tree = make_tree({"cat/1": b"one" * 999, "dog/2": b"two", "notes": b"x"})
    members = [tmp_path / "a.img", tmp_path / "b.img"]
    volume = dlfs.pack(
        tree, members, name="pets", replicas=2, compress="zstd", options=["--aux", "notes"]
    )
    assert list(volume) == [b"one" * 999, b"two"]
    assert [volume.info[key] for key in ("name", "members", "compression")] == ["pets", 2, "zstd"]
    members[0].unlink()
    assert dlfs.open(members[1])[1] == b"two"


def test_several_sources_are_packed(make_tree, tmp_path):
    trees = [make_tree({"a": b"1"}), make_tree({"b": b"2"})]
    assert list(dlfs.pack(trees, tmp_path / "v.img")) == [b"1", b"2"]


def test_paths_may_start_at_home(make_tree, monkeypatch):
    home = make_tree({"data/a": b"1"})
    monkeypatch.setenv("HOME", str(home))
    assert list(dlfs.pack("~/data", "~/v.img")) == list(dlfs.open(home / "v.img")) == [b"1"]


def test_an_iterable_is_packed(tmp_path):
    array = np.arange(12, dtype="<u2").reshape(3, 4)
    long_name = "é" * 100 + "/\udcff"
    items = [("b", b"", np.int64(7)), ("a", array.T, 0), (long_name, bytearray(600), None)]
    volume = dlfs.pack(iter(items), tmp_path / "v.img")
    assert [volume.path(index) for index in range(3)] == ["a", "b", long_name]
    assert list(volume) == [array.T.tobytes(), b"", bytes(600)]
    assert volume.labels.tolist() == [0, 7, -1]


def test_labels_may_be_names_and_samples_may_have_fields(tmp_path):
    items = [("1", {"jpg": b"a", "seg.png": b"b"}, "dog"), ("2", {"jpg": b"c"}, "cat")]
    volume = dlfs.pack(items, tmp_path / "v.img")
    assert list(volume) == [item[1] for item in items]
    assert [volume.classes[label] for label in volume.labels] == ["dog", "cat"]


def test_items_are_stored_as_they_are_given(tmp_path):
    names = [".git/HEAD", "._a", "README", "a.tar", "b.csv", "b.tfrecord", "x.cls"]
    volume = dlfs.pack([(name, b"1", "007") for name in names], tmp_path / "v.img")
    assert sorted(map(volume.path, range(len(volume)))) == sorted(names)
    assert (volume.classes, set(volume.labels)) == (["007"], {0})
    fields = {"JPG": b"a", "cls": b"7", "km/h": b""}
    volume = dlfs.pack([("v1.2", fields, 3), ("plain", b"p", None)], tmp_path / "w.img")
    assert (list(volume), volume.labels.tolist()) == ([b"p", fields], [-1, 3])


def test_an_iterable_may_reuse_its_buffer(tmp_path):
    def items(buffer):
        for number in range(3000):
            buffer[:] = number
            yield f"{number:04}", buffer

    volume = dlfs.pack(items(np.zeros(2, "<u2")), tmp_path / "v.img")
    assert volume.read_many(range(3000)).array("<u2")[:, 1].tolist() == list(range(3000))


def test_an_iterable_that_raises_leaves_the_old_volume(tmp_path):
    def items():
        yield from ((str(number), bytes(100_000), 0) for number in range(50))
        raise KeyError("the source broke")

    dlfs.pack([("old", b"old")], tmp_path / "v.img")
    with pytest.raises(KeyError, match="the source broke"):
        dlfs.pack(items(), tmp_path / "v.img", force=True)
    assert os.listdir(tmp_path) == ["v.img"]
    assert list(dlfs.open(tmp_path / "v.img")) == [b"old"]


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        ([], {}, ValueError, "nothing to pack"),
        ("/no/such/folder", {}, FileNotFoundError, "/no/such/folder"),
        ([("a", "text", 0)], {}, TypeError, "'a': a sample is bytes"),
        ([("a", b"", 0.5)], {}, TypeError, "label 0.5"),
        ([("a", b"", 0), 5], {}, TypeError, "an item is"),
        ([("a\0b", b"", 0)], {}, ValueError, "cannot be the name"),
        ([("a", b"", -5)], {}, ValueError, "-5"),
        ([("a", {}, 0)], {}, ValueError, "at least one"),
        ([("a", b"", 0)], {"compress": "rar"}, ValueError, "rar"),
    ],
)
def test_bad_input_raises_and_leaves_nothing(tmp_path, source, options, error, message):
    with pytest.raises(error, match=message):
        dlfs.pack(source, tmp_path / "v.img", **options)
    assert not os.listdir(tmp_path)


def test_the_packers_warnings_are_passed_on(tmp_path):
    with pytest.warns(UserWarning, match="the name a is taken"):
        assert list(dlfs.pack([("a", b"1"), ("a", b"2")], tmp_path / "v.img")) == [b"1", b"2"]


def test_a_file_in_the_way_is_kept(tmp_path):
    (tmp_path / "thesis").write_bytes(b"years of work")
    with pytest.raises(OSError, match="force"):
        dlfs.pack(((str(n), bytes(100_000)) for n in range(100)), tmp_path / "thesis")
    assert (tmp_path / "thesis").read_bytes() == b"years of work"
