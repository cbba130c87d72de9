# SPDX-License-Identifier: MIT
"""Tables as sources, and their rows and columns."""

import datetime
import decimal
import gzip
import json
import lzma
import os
import pickle
import tempfile

import dlfs
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

NOON = datetime.datetime(2024, 2, 29, 12, 0, 0, 5)
TYPED = pa.table(
    {
        "text": pa.array(["é", "", None, "x" * 70_000], pa.large_string()),
        "blob": [b"\0\xff", None, None, b""],
        "km/h": pa.array([0.5, -1, None, 3], pa.float32()),
        "count": pa.array([2**63, 1, None, 0], pa.uint64()),
        "flag": [True, False, None, True],
        "tokens": pa.array([[1, 2], [], None, [3, None]], pa.list_(pa.int32())),
        "vector": pa.array([[1, 2], [3, 4], None, [5, 6]], pa.list_(pa.float64(), 2)),
        "boxes": [[[1, 2], [3]], [], None, [[4]]],
        "tags": [["a", None], [], None, ["b"]],
        "nested": [{"raw": b"1", "day": NOON.date()}, None, None, {"raw": None, "day": None}],
        "kind": pa.array(["a", "b", None, "a"]).dictionary_encode(),
        "when": pa.array([NOON, NOON, None, NOON], pa.timestamp("us")),
        "zoned": pa.array([NOON, NOON, None, NOON], pa.timestamp("us", "UTC")),
        "price": [decimal.Decimal("1.10"), None, None, None],
        "nothing": pa.nulls(4),
    }
)


@pytest.fixture
def pack(tmp_path):
    def pack(source, *options, **keywords):
        return dlfs.pack(source, tmp_path / "v.img", options=options, force=True, **keywords)

    return pack


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def rows_of(view):
    return [view.row(index) for index in range(len(view))]


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("kind", ["table", "slice", "parquet", "arrow"])
def test_rows_come_back_typed(pack, run, tmp_path, kind):
    table = source = TYPED.slice(1) if kind == "slice" else TYPED
    if kind in ("parquet", "arrow"):
        source = tmp_path / f"t.{kind}"
        (pq.write_table if kind == "parquet" else pa.feather.write_feather)(table, source)
    assert rows_of(pack(source)) == table.to_pylist()
    run("fsck.dlfs", tmp_path / "v.img")


@pytest.mark.parametrize("travel", [lambda batch: batch, lambda b: pickle.loads(pickle.dumps(b))])
def test_a_batch_gives_columns(pack, travel):
    volume = pack(TYPED)
    assert volume[0]["text"] == "é".encode()
    full, holed = travel(volume.read_many([1, 0])), travel(volume.read_many([2, 3]))
    assert full.column("text") == ["", "é"]
    assert full.column("tags") == [[], ["a", None]]
    for name, dtype in ("km/h", "f4"), ("count", "u8"), ("flag", "?"), ("vector", "f8"):
        assert (type(full.column(name)), full.column(name).dtype) == (np.ndarray, dtype)
        assert full.column(name).tolist() == TYPED[name].take([1, 0]).to_pylist()
    assert [tokens.tolist() for tokens in full.column("tokens")] == [[], [1, 2]]
    assert holed.column("km/h").tolist() == [None, 3]
    assert holed.column("tokens") == [None, [3, None]]
    with pytest.raises(KeyError, match="only text, blob"):
        full.column("txet")


def test_rows_keep_their_positions_across_files_and_blocks(pack, write):
    for part in (2, 10):
        write(f"part-{part}.parquet", {"n": np.arange(9000) + 9000 * (part == 10)})
    volume = pack(write("README.md", "").parent, rows=True)
    assert len(volume) == 18_000
    for batch in dlfs.Loader(volume, batch_size=999, seed=1):
        assert batch.column("n").tolist() == batch.ids.tolist()


def test_splits_stay_apart_and_keep_their_types_when_repacked(pack, write, tmp_path):
    write("data/test-0.parquet", {"x": [1]})
    volume = pack(write("data/train-0.parquet", {"x": [0.5], "y": ["a"]}).parent, rows=True)
    assert rows_of(volume.select(folder="test")) == [{"x": 1.0, "y": None}]
    assert volume.labels.tolist() == [-1, -1]
    moved = dlfs.pack(tmp_path / "v.img", tmp_path / "w.img", options=["--include", "0*"])
    assert dlfs.concat(moved, volume).read_many([1, 2]).column("x").tolist() == [0.5, 1]


def test_labels_come_from_a_column(pack):
    table = pa.table({"label": [2, None, 0], "pet": ["dog", "007", None], "score": [0.5] * 3})
    assert pack(table).labels.tolist() == [2, -1, 0]
    assert pack(table, label_column="none").labels.tolist() == [-1] * 3
    volume = pack(table, "--label-column", "pet")
    assert (volume.labels.tolist(), volume.classes) == ([1, 0, -1], ["007", "dog"])
    with pytest.raises(ValueError, match=r"row 0: the label 0\.5 is not a whole number"):
        pack(table, label_column="score")
    with pytest.raises(ValueError, match="only label, pet, score"):
        pack(table, label_column="lable")


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress])
def test_json_lines_get_the_types_that_fit_every_row(pack, write, compress):
    rows = [{"day": "2024-01-02", "n": 1, "late": None}] * 8200
    rows.append({"day": "soon", "n": 0.5, "late": ["NaN"], "new": True})
    volume = pack(
        write("rows", compress(f"\ufeff{json_lines(rows)}\r\n".replace("null", "NaN").encode())),
        rows=True,
    )
    assert (len(volume), volume.row(0), volume.row(-1)) == (8201, rows[0] | {"new": None}, rows[-1])


def test_bad_lines_are_named_or_skipped(pack, write):
    bad = ['{"n": 2', '{"n": "two"}', "[2]", '{"n": 2} {"n": 2}']
    path = write("a.jsonl", '{"n": 0}\n\n' + "".join(f'{line}\n{{"n": 1}}\n' for line in bad))
    with pytest.raises(OSError, match=r"a\.jsonl: line 3: "):
        pack(path)
    with pytest.warns(UserWarning) as caught:
        assert pack(path, "--skip-bad").read_many(range(5)).column("n").tolist() == [0, 1, 1, 1, 1]
    assert [str(warning.message).split(": ")[2] for warning in caught] == [
        f"line {n}" for n in (3, 5, 7, 9)
    ]


CSV = 'zip,note,score\n007,"two\nlines, é",1\n12,NA,NA\n,plain,2.5\n'
CSV_ROWS = [
    {"zip": "007", "note": "two\nlines, é", "score": 1.0},
    {"zip": "12", "note": "NA", "score": None},
    {"zip": None, "note": "plain", "score": 2.5},
]


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace(",", ", ").replace(",  é", ", é").encode("utf-16"),
        "My table,,\n\n" + CSV + ",,\n",
        'sep=;\nTitle\nzip;note;score\n007;"two\nlines, é";1\n12;NA;NA\n;plain;2,5',
    ],
)
def test_csv_as_people_save_it(pack, write, text):
    assert rows_of(pack(write("a.csv", text), rows=True)) == CSV_ROWS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", CSV + "1,2,3,4\n", "a.csv: line 6: it has 4 columns, not 3"),
        ("a.csv", CSV + '1,"2,3\n', "a.csv: line 6: a quote is not closed"),
        ("a.csv", CSV.encode("cp1252"), "a.csv: line 3 is not UTF-8 text; .* --encoding"),
        ("a.csv", CSV + "1,2,#DIV/0!\n", "line 6: '#DIV/0!' is no plain number.* --text-column"),
        ("a.csv", "good,1\nbad,0\n", "line 1 looks like a row; add a header"),
        ("a.csv", "t,n\na,1\nb,2\nTotal,3\n", "line 4: it holds the totals"),
        ("a.csv", "t,n\na\0,1\n", "line 2 holds a zero byte"),
        ("a.jsonl", '{"n": 1}\n{"m": [{"id": 18446744073709551615}]}\n', "line 2: 1844.* not fit"),
        ("a.json", '[{"n": 1}]', "one JSON document"),
        ("a.parquet", b"PAR1 and no more", "a.parquet: .*Parquet"),
        ("a.jsonl.gz", gzip.compress(b'{"n": 1}\n' * 99)[:-9], "a.jsonl.gz: .*[Tt]runcated"),
        ("a.parquet", {"t": pa.array([b"a", b"\xff"]).view("string")}, "row 1: .* not UTF-8"),
    ],
)
def test_a_bad_table_is_named_and_leaves_nothing(pack, write, tmp_path, name, content, cause):
    with pytest.raises(OSError, match=cause):
        pack(write(name, content), rows=True)
    assert os.listdir(tmp_path) == ["in"]


def test_labels_that_look_the_same_are_one_class(pack, write):
    text = "text,Label,n\na,café,1\nb, cafe\u0301 ,1\nc, ,1\nTotal,bar,1\n"
    volume = pack(write("a.csv", text), rows=True)
    assert (volume.classes, volume.labels.tolist()) == (["bar", "café"], [1, 1, -1, 0])


@pytest.mark.parametrize(("last", "labels"), [(2.0, [1, -1, 2]), (2.5, [-1, -1, -1])])
def test_floats_are_labels_if_they_are_whole(pack, last, labels):
    assert pack(pa.table({"label": [1.0, None, last]})).labels.tolist() == labels


def test_quotes_in_tab_separated_text_are_text(pack, write):
    texts = ['"Hi" he said', '"open', '5" long']
    volume = pack(write("a.tsv", "t\tn\n" + "".join(f"{t}\t1\n" for t in texts)), rows=True)
    assert volume.read_many(range(3)).column("t") == texts


def test_metadata_finds_files_that_are_spelt_otherwise(pack, write):
    for name in "é.jpg", "b.jpg":
        write(name, name)
    volume = pack(write("metadata.csv", "file_name,n\ne\u0301.jpg,1\nb.jpg ,2\n"), rows=True)
    assert volume.read_many(range(2)).column("image") == [b"b.jpg", "é.jpg".encode()]


def test_rows_have_no_windows_and_a_token_file_needs_its_folder(pack, write):
    with pytest.raises(OSError, match="give its folder"):
        pack(write("train.bin", b"\xff\0" * 99))
    with pytest.raises(ValueError, match="has fields"):
        pack(pa.table({"a": [1], "b": [2]})).windows(2, dtype="uint8")


def test_a_column_can_be_kept_as_text(pack, write):
    path = write("a.csv", "answer\n1\n2.0\nyes\n")
    volume = pack(path, "--text-column", "answer", rows=True)
    assert volume.read_many(range(3)).column("answer") == ["1", "2.0", "yes"]


def test_metadata_gives_columns_to_files(pack, write):
    for name in ("cat/1.jpg", "dog/2.jpg", "dog/3.jpg"):
        write(f"train/{name}", name)
    rows = [{"file_name": "dog/2.jpg", "box": [1, 2]}, {"file_name": "cat/1.jpg", "box": []}]
    path = write("train/metadata.jsonl", json_lines(rows))
    volume = pack(path.parent.parent, rows=True)
    assert volume.row(volume.index("train/dog/2.jpg")) == rows[0] | {"image": b"dog/2.jpg"}
    assert volume.row(2) == {"file_name": "dog/3.jpg", "box": None, "image": b"dog/3.jpg"}
    assert (volume.labels.tolist(), volume.classes) == ([0, 1, 1], ["cat", "dog"])
    for name, cause in ("gone.jpg", "cannot read"), ("../../v.img", "../../v.img lies outside"):
        write("train/metadata.jsonl", json_lines([*rows, {"file_name": name}]))
        with pytest.raises(OSError, match=f"metadata.jsonl: line 3: {cause}"):
            pack(path)


def test_a_private_table_in_a_folder_makes_a_private_volume(pack, tmp_path):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        pq.write_table(pa.table({"n": [1]}), f"{folder}/a.parquet")
        for mode in (0o644, 0o600):
            os.chmod(f"{folder}/a.parquet", mode)
            pack(folder, rows=True)
            assert (tmp_path / "v.img").stat().st_mode & 0o004 == mode & 0o004


def test_a_table_without_the_option_names_it(run, write, tmp_path):
    for path in write("a.parquet", {"n": [1]}), write("a.jsonl", '{"n": 1}\n'):
        assert "--rows" in run("mkfs.dlfs", "--from", path, tmp_path / "v", check=False).stderr


def test_without_pyarrow_the_message_says_what_to_install(pack, write, monkeypatch):
    hider = write("sitecustomize.py", "import sys; sys.modules['pyarrow'] = None")
    monkeypatch.setenv("PYTHONPATH", str(hider.parent))
    with pytest.raises(OSError, match="pip install pyarrow"):
        pack(write("a.parquet", {"n": [1]}))


def test_samples_without_fields_have_no_columns(pack):
    volume = pack([("a", b"1")])
    for read in (lambda: volume.row(0), lambda: volume.read_many([0]).column("x")):
        with pytest.raises(ValueError, match="no columns"):
            read()


def test_text_and_categories_as_polars_stores_them(pack, write):
    def views(*texts):
        return pa.array(texts, pa.string_view())

    labels = pa.DictionaryArray.from_arrays(pa.array([1, 0, None, 0], pa.uint32()), views("b", "a"))
    table = pa.table({"file": views("1", "lost", "2", "3"), "label": labels})
    volume = pack(table)
    assert rows_of(volume) == table.to_pylist()
    assert (volume.classes, volume.labels.tolist()) == (["a", "b"], [0, 1, -1, 1])
    folder, _, _ = (write(name, name).parent for name in "123")
    with pytest.warns(UserWarning, match="lost"):
        volume = pack(table, "--path-column=file", f"--root={folder}", "--skip-bad")
    assert volume.labels.tolist() == [0, -1, 1]
