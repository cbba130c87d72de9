# SPDX-License-Identifier: MIT
"""Which folders are wrappers, splits and classes, and the checks of the labels that result."""

import json

import pytest
from source_formats import Labelled, tar_bytes

FRUIT = ("apple", "pear")


def paths(*patterns):
    """Each pattern with a star once for each fruit."""
    return list(dict.fromkeys(p.replace("*", fruit) for p in patterns for fruit in FRUIT))


def contents(names):
    return {name: name.encode() for name in names}


def classes_by_path(volume):
    return {
        path: volume.class_names[label] if label >= 0 else None
        for path, label in volume.label_of.items()
    }


def fruit_in(path):
    return next((fruit for fruit in FRUIT if fruit in path.split("/")), None)


def splits_of(volume):
    return [split["name"] for split in volume.summary["splits"]]


# Samples, whose class is the fruit in their path; then the splits; then auxiliary files.
UNDERSTOOD = {
    "plain": (paths("*/1.jpg", "*/deep/2.jpg"), [], []),
    "wrapper": (paths("d/*/1.jpg"), [], []),
    "wrappers": (paths("a/b/c/*/1.jpg"), [], ["a/README", "a/b/c/classes.txt"]),
    "wrapped splits": (paths("d/train/*/1.jpg", "d/val/*/1.jpg"), ["d/train", "d/val"], []),
    "one wrapped split": (paths("d/train/*/1.jpg"), ["d/train"], []),
    "capitals": (paths("TEST/*/1.jpg", "Train/*/1.jpg"), ["TEST", "Train"], []),
    "long words": (paths("testing/*/1.jpg", "training/*/1.jpg"), ["testing", "training"], []),
    "dev": (paths("dev/*/1", "test/*/1", "train/*/1"), ["dev", "test", "train"], []),
    "sets": (paths("TestSet/*/1", "training_set/*/1"), ["TestSet", "training_set"], []),
    "doubled": (
        paths("seg_test/seg_test/*/1.jpg", "seg_train/seg_train/*/1.jpg", "seg_pred/x/1.jpg"),
        ["seg_test", "seg_train"],
        [],
    ),
    "flat test": (paths("test/test/1.jpg", "train/train/*/1.jpg"), ["test", "train"], []),
    "val/images": (paths("train/*/images/1.jpg", "val/images/1.jpg"), ["train", "val"], []),
    "test/unknown": (paths("test/unknown/1.jpg", "train/*/1.jpg"), ["test", "train"], []),
    "val lacks a class": (paths("train/*/1", "val/pear/a/1", "val/pear/b/1"), ["train", "val"], []),
    "unnamed split": (paths("ood/*/1", "train/*/1", "val/*/1"), ["ood", "train", "val"], []),
    "extra samples": (paths("extra/1.jpg", "train/*/1.jpg"), ["train"], []),
    "documents": (paths("*/1.jpg"), [], ["README.txt", "notes.txt", "a.csv", ".hidden"]),
    "readme in a class": (paths("*/1.jpg"), [], ["pear/README.md"]),
    "texts": (paths("*/1.txt", "*/README.md", "loose.txt"), [], ["LICENSE"]),
    "other files": (paths("*/1.jpg"), [], ["mean.pkl"]),
    "stray in a wrapper": (paths("d/*/1.jpg", "d/cover.jpg"), [], []),
    "docs beside unknown types": (paths("*/1.bin"), [], ["docs/a.md"]),
    "scripts": (paths("*/1.jpg"), [], ["code/get.py", "meta/all.mat"]),
    "hidden folder": (paths("*/1.jpg"), [], [".backup/1.jpg"]),
    "images beside meta": (paths("images/*/1.jpg"), [], ["meta/train.txt", "meta/test.txt"]),
}
WITHOUT_CLASSES = {
    "flat": (["1.wav", "2.wav"], [], ["metadata.csv", "README.md"]),
    "captions": (["1.jpg", "1.txt", "2.jpg", "2.txt"], [], []),
    "years": (["train2017/1.jpg", "val2017/2.jpg"], ["train2017", "val2017"], ["anns/a.json"]),
    "yolo": (
        ["train/images/1.jpg", "valid/images/2.jpg"],
        ["train", "valid"],
        ["data.yaml", "train/labels/1.txt", "valid/labels/2.txt"],
    ),
    "voc": (["V/JPEGImages/1.jpg"], [], ["V/Annotations/1.xml", "V/ImageSets/Main/train.txt"]),
}


@pytest.mark.parametrize("kind", ["folder", "archive"])
@pytest.mark.parametrize("layout", UNDERSTOOD | WITHOUT_CLASSES)
def test_a_layout_is_understood(mkfs, make_tree, file_of, layout, kind):
    samples, splits, auxiliary = (UNDERSTOOD | WITHOUT_CLASSES)[layout]
    top = "" if kind == "folder" else "fruit/"
    files = contents(top + path for path in samples + auxiliary)
    source = make_tree(files) if kind == "folder" else file_of("fruit.tar", tar_bytes(files))
    volume = mkfs(source, *["--as-is", "*"] * (layout == "captions"))
    assert volume.class_names == list(FRUIT if layout in UNDERSTOOD else ())
    assert classes_by_path(volume) == {top + path: fruit_in(path) for path in samples}
    assert splits_of(volume) == [top + split for split in splits]
    assert volume.listing() == files
    assert mkfs(volume.files[0]).fingerprint == volume.fingerprint


@pytest.mark.parametrize(
    "names",
    [
        ["bus", "car", "train"],
        ["Bus", "Car", "Train"],
        ["bullet_train", "freight_train"],
        ["control", "placebo", "test", "trained"],
        ["A", "a"],
        ["mask", "no_mask"],
        ["images"],
        ["0", "1", "10", "2"],
    ],
)
def test_a_plain_class_tree_is_numbered_by_name(mkfs, make_tree, names):
    volume = mkfs(make_tree(contents(f"{name}/1.jpg" for name in names)))
    assert volume.class_names == names
    assert list(volume.label_of.values()) == list(range(len(names)))
    assert not splits_of(volume)


def test_litter_is_neither_class_nor_sample(mkfs, make_tree, file_of):
    litter = [".git/HEAD", ".ipynb_checkpoints/a.ipynb", "pear/Thumbs.db", "pear/Desktop.ini"]
    litter += ["__pycache__/a.pyc", "apple/@eaDir/1.jpg", ".cache/huggingface/a", "plum/.gitkeep"]
    litter += ["pear/1.jpg:Zone.Identifier", "Icon\r"]
    files = contents(paths("*/1.jpg") + litter)
    for source in make_tree(files), file_of("a.tar", tar_bytes(files | {"plum": None})):
        volume = mkfs(source)
        assert volume.listing() == contents(paths("*/1.jpg"))
        assert volume.class_names == [*FRUIT, "plum"]
        assert volume.summary["litter"] == len(litter)


# Files; what the refusal says; and options that settle it, each with the classes that result.
AMBIGUOUS = {
    "one split name": (
        ["invalid/1", "valid/1"],
        "invalid/ lies beside the split valid/",
        {"--split=none": ["invalid", "valid"], "--no-classes": []},
    ),
    "one split name, nested": (
        paths("other/*/1", "train/*/1"),
        "other/ lies beside the split train/",
        {"--split=train --split=other": list(FRUIT), "--split=none": ["other", "train"]},
    ),
    "speakers": (
        ["dev-clean/84/1.flac", "train-clean/19/1.flac", "train-clean/26/1.flac"],
        "share no class",
        {"--no-classes": [], "--class-depth=1": ["19", "26", "84"]},
    ),
    "parallel trees": (
        ["images/1.jpg", "masks/1.png"],
        "images/ and masks/ look like parts of the same samples",
        {"--field=a=images --field=b=masks": [], "--class-depth=1": ["images", "masks"]},
    ),
    "unknown split names": (
        paths("apprendre/*/1", "essai/*/1"),
        "apprendre/ and the folders beside it hold the same subfolders",
        {"--split=apprendre --split=essai": list(FRUIT), "--class-depth=2": list(FRUIT)},
    ),
    "a copy among the classes": (
        paths("*/1", "backup/*/1"),
        "backup/ would be a class, but holds folders",
        {"--exclude=backup": list(FRUIT), "--class-depth=1": ["apple", "backup", "pear"]},
    ),
    "a copy beside the splits": (
        paths("train/*/1", "val/*/1", "again/train/*/1"),
        "again/ lies beside the splits and holds splits",
        {"--exclude=again": list(FRUIT)},
    ),
    "folds": (
        paths("f1/train/*/1", "f1/val/*/1", "f2/train/*/1", "f2/val/*/1"),
        "f1/ holds splits",
        {"--class-depth=3": list(FRUIT), "--class-depth=1": ["f1", "f2"]},
    ),
}


@pytest.mark.parametrize("layout", AMBIGUOUS)
def test_an_ambiguous_layout_names_the_options_that_settle_it(mkfs, refusal, make_tree, layout):
    names, cause, ways = AMBIGUOUS[layout]
    tree = make_tree(contents(names))
    message = refusal(tree)
    assert cause in message
    for options, classes in ways.items():
        assert options.split("=")[0] in message
        assert mkfs(tree, *options.split()).class_names == classes


def test_splits_that_spell_a_class_differently_are_refused(mkfs, refusal, make_tree, file_of):
    tree = make_tree(contents(["train/a/1", "train/sea lion/1", "val/a/1", "val/Sea_Lion/1"]))
    assert '"Sea_Lion"' in refusal(tree)
    names = ["a", "sea lion", "Sea_Lion"]
    assert mkfs(tree, "--classes", file_of("c", "\n".join(names))).class_names == names


def test_a_split_or_a_depth_that_is_not_there_is_an_error(refusal, make_tree):
    assert "no sample lies that deep" in refusal(make_tree({"a/1": b""}), "--class-depth=2")
    assert "--split tran: there is no such" in refusal(make_tree({"train/1": b""}), "--split=tran")


def test_archives_with_a_top_folder_each(mkfs, refusal, file_of):
    parts = [file_of(f"{p}.tar", tar_bytes(contents(paths(f"{p}/*/{p}.jpg")))) for p in "ab"]
    assert "--strip 1" in refusal(parts[0], "--from", parts[1])
    assert mkfs(parts[0], "--from", parts[1], "--strip=1").class_names == list(FRUIT)
    apart = mkfs(parts[0], "--into=val", "--from", parts[1], "--strip=1", "--split=val")
    assert apart.class_names == list(FRUIT)
    each = [file_of(f"{f}.tar", tar_bytes(contents([f"{f}/1.jpg"]))) for f in FRUIT]
    assert mkfs(each[0], "--from", each[1]).class_names == list(FRUIT)


VAL = [f"val/{name}.jpg" for name in "abc"]


@pytest.fixture(scope="module")
def flat_val(make_tree):
    return make_tree(contents(paths("train/*/1.jpg") + VAL))


@pytest.mark.parametrize(
    "text",
    [
        "a pear\nb apple\nc pear\n",
        "a.jpg 1\nb.jpg 0\nc.jpg 1\n",
        "id,boxes\na,pear 1 2 0.5 40\nb,apple 1 2 3 4 apple 5 6 7 8 \nc,pear 1 1 2 2",
    ],
)
def test_a_label_file_completes_the_class_folders(mkfs, flat_val, file_of, text):
    volume = mkfs(flat_val, "--labels", file_of("val.txt", text))
    assert volume.class_names == list(FRUIT)
    assert [volume.label_of[path] for path in VAL] == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "a 1\nb 2\nc 3\n",
            "val/b.jpg has label 2, but the 2 classes of the data set count from 0",
        ),
        ("a pear\nb appel\nc pear\n", 'gives the class "appel"'),
        ("id,size\na,large\nb,small\nc,large\n", "--label-column"),
        ("id,boxes\na,pear 1 2 3 4 apple 1 2 3 4\nb,pear\nc,pear\n", "gives the class"),
        ("a pear\nb apple\n", "names 2 of the samples in val, and leaves 1 without a label"),
    ],
)
def test_labels_that_do_not_fit_the_folders_are_refused(refusal, flat_val, file_of, text, cause):
    assert cause in refusal(flat_val, "--labels", file_of("val.txt", text))


def test_samples_may_stay_unlabelled_on_request(mkfs, flat_val, file_of):
    volume = mkfs(flat_val, "--labels", file_of("l", "a pear\n"), "--allow-unlabelled")
    assert [volume.label_of[path] for path in VAL] == [1, -1, -1]


@pytest.mark.parametrize("form", ["{}", "photo number {}"])
def test_line_numbers_and_captions_are_no_labels(mkfs, refusal, make_tree, file_of, form):
    tree = make_tree(contents(f"x{n}.jpg" for n in range(20)))
    listed = file_of("val.txt", "".join(f"x{n},{form.format(n + 1)}\n" for n in range(20)))
    assert "--label-column" in refusal(tree, "--labels", listed)
    assert len(set(mkfs(tree, "--labels", listed, "--label-column=2").label_of.values())) == 20


def test_a_list_or_class_file_within_the_source_is_no_sample(mkfs, make_tree):
    tree = make_tree({"x.txt": b"", "gt.lst": b"x.txt b\n", "names.txt": b"b\na\n"})
    volume = mkfs(tree, "--labels", tree / "gt.lst", "--classes", tree / "names.txt")
    assert volume.label_of == {"x.txt": 0}


@pytest.mark.parametrize("form", ["{}", "{:03}"])
def test_a_number_means_the_folder_of_that_name(mkfs, refusal, make_tree, file_of, form):
    names = [f"train/{form.format(n)}/1.jpg" for n in range(1, 12)]
    tree = make_tree(contents([*names, "val/a.jpg"]))
    volume = mkfs(tree, "--labels", file_of("l", "a.jpg 10\n"))
    assert classes_by_path(volume)["val/a.jpg"] == form.format(10)
    assert "that is none of them" in refusal(tree, "--labels", file_of("l", "a.jpg 0\n"))


@pytest.mark.parametrize("label", ["pear", "1"])
def test_a_correction_changes_one_label(mkfs, make_tree, file_of, label):
    tree = make_tree(contents(["apple/1.jpg", "apple/2.jpg", "pear/1.jpg"]))
    fix = file_of("fix.csv", f"path,label\napple/2.jpg,{label}\n")
    for source in tree, mkfs(tree).files[0]:
        volume = mkfs(source, "--labels", fix)
        assert volume.class_names == list(FRUIT)
        assert list(volume.label_of.values()) == [0, 1, 1]


def test_numbers_that_contradict_the_folders_are_refused(refusal, make_tree, file_of):
    tree = make_tree(contents(paths("train/*/1.jpg", "train/*/2.jpg", "val/*/3.jpg")))
    text = "".join(f"train/{f}/{n}.jpg {1 - at}\n" for at, f in enumerate(FRUIT) for n in (1, 2))
    assert "contradict their class folders" in refusal(tree, "--labels", file_of("l", text))


def test_a_folder_whose_samples_all_have_labels_is_no_class(mkfs, refusal, make_tree, file_of):
    tree = make_tree(contents(paths("*/1.jpg", "extra/x.jpg")))
    assert mkfs(tree, "--labels", file_of("l", "x.jpg,pear\n")).class_names == list(FRUIT)
    assert "whether it is a class" in refusal(tree, "--labels", file_of("l", "x.jpg,1\n"))
    tree = make_tree(contents(paths("train/*/1.jpg", "val/foo/x.jpg")))
    assert mkfs(tree, "--labels", file_of("l", "x.jpg,1\n")).class_names == list(FRUIT)


def test_a_wrapper_does_not_become_a_new_class_of_a_volume(mkfs, refusal, make_tree):
    old = mkfs(make_tree(contents(paths("*/1.jpg")))).files[0]
    assert "more/ would be a class" in refusal(old, "--from", make_tree({"more/pear/2.jpg": b""}))


def test_names_and_numbers_do_not_mix(mkfs, refusal, make_tree):
    mixed = tar_bytes({"a": Labelled(b"", "pear"), "b": Labelled(b"", 0)})
    assert "other samples have names" in refusal("-", stdin=mixed)
    numbered = mkfs("-", stdin=tar_bytes({"a": Labelled(b"", 0)})).files[0]
    assert "no name for it" in refusal(numbered, "--from", make_tree(contents(paths("*/1"))))


def test_rows_find_their_samples_below_a_wrapper(mkfs, file_of):
    data = tar_bytes(contents(["d/a/1.jpg", "d/a/2.jpg", "d/b/1.jpg"]))
    volume = mkfs("-", "--labels", file_of("l", "a/1.jpg 5\nb/1 6\na/2.jpg 7\n"), stdin=data)
    assert volume.label_of == {"d/a/1.jpg": 5, "d/a/2.jpg": 7, "d/b/1.jpg": 6}


@pytest.mark.parametrize("option", ["--exclude=old", "--exclude=o*.jpg", "--include=new"])
def test_a_row_may_name_a_file_that_is_left_out_but_no_other(
    mkfs, refusal, make_tree, file_of, option
):
    tree = make_tree(contents(["new/n.jpg", "old/o.jpg"]))
    rows = "old/o.jpg,1\nnew/n.jpg,2\n"
    assert mkfs(tree, option, "--labels", file_of("l", rows)).label_of == {"new/n.jpg": 2}
    message = refusal(tree, option, "--labels", file_of("l", rows + "new/gone.jpg,3\n"))
    assert "line 3: there is no sample new/gone.jpg" in message


def test_a_volume_keeps_the_classes_and_groups_that_it_was_given(mkfs, make_tree):
    tree = make_tree(contents(paths("Train/*/1", "Test/*/1", "x/*/1")))
    for options in ["--split=none"], ["--split=x", "--no-classes"], ["--replicas=x/pear=1"]:
        old = mkfs(tree, *options)
        assert mkfs(old.files[0]).fingerprint == old.fingerprint


def test_a_later_source_replaces_a_file_on_request(mkfs, refusal, make_tree, file_of):
    rows = file_of("l", "1.txt,pear\n2.txt,apple\n")
    old = mkfs(make_tree({"a/1.txt": b"old", "a/2.txt": b"two"}), "--labels", rows).files[0]
    fix = make_tree({"a/1.txt": b"new"})
    assert f"a/1.txt comes from both {old} and {fix}; --replace" in refusal(old, "--from", fix)
    volume = mkfs(old, "--from", fix, "--replace")
    assert volume.listing() == {"a/1.txt": b"new", "a/2.txt": b"two"}
    assert classes_by_path(volume) == {"a/1.txt": "pear", "a/2.txt": "apple"}
    assert volume.summary["replaced"] == 1


def test_an_archive_within_a_folder_is_as_early_as_the_folder(mkfs, make_tree):
    first = make_tree({"a.tar": tar_bytes({"1": b"old"})})
    volume = mkfs(first, "--from", make_tree({"a/1": b"new"}), "--nested", "--replace")
    assert volume.listing() == {"a/1": b"new"}


def test_each_source_may_bring_its_licence(mkfs, make_tree):
    first, second = (make_tree(contents([f"{fruit}/1.jpg", "LICENSE"])) for fruit in FRUIT)
    assert mkfs(first, "--from", second).sample_paths == paths("*/1.jpg")


SHOWN = [*paths("Train/*/1.jpg", "Train/pear/2.png"), "Test/1.jpg", "README", ".git/HEAD"]


def test_a_dry_run_shows_what_was_understood_and_writes_nothing(run, make_tree, tmp_path):
    tree = make_tree(dict.fromkeys(SHOWN, b"x"))
    assert run("mkfs.dlfs", "--dry-run", "--from", tree, tmp_path / "v.img").stdout.startswith(
        "Would pack 4 samples (4 B, 2 classes); nothing was written\n"
        "  splits:     Test (1, no labels), Train (3)\n"
        "  classes:    apple (1), pear (2)\n"
        "  unlabelled: 1 with the label -1\n"
        "  types:      jpg (3), png (1)\n"
        "  auxiliary:  1 readable, but not samples\n"
        "  left out:   1 as litter (.git, Thumbs.db and the like)\n"
        "  note:       auxiliary, as documents beside the data: 1 file, such as README\n"
    )
    assert not list(tmp_path.iterdir())
    dry = json.loads(run("mkfs.dlfs", "--dry-run", "--json", "--from", tree).stdout)
    real = json.loads(run("mkfs.dlfs", "--json", "--from", tree, tmp_path / "v.img").stdout)
    assert [key for key in dry if dry[key] != real[key] and "seconds" not in key] == ["dry_run"]


def test_the_summary_and_ls_escape_class_names(run, make_tree, tmp_path):
    tree = make_tree(contents(f"c{n}\x1b[2J/1" for n in range(9)))
    summary = run("mkfs.dlfs", "--from", tree, tmp_path / "v.img").stdout
    assert "c7\\x1b[2J (1) and 1 more" in summary
    assert "\x1b" not in summary + run("dlfs", "ls", "-R", "--labels", tmp_path / "v.img").stdout


def test_ls_shows_labels(mkfs, run, make_tree):
    (image,) = mkfs(make_tree(contents([*paths("*/1.jpg"), "2.jpg", "README"]))).files
    assert run("dlfs", "ls", "-R", "--labels", image).stdout.splitlines() == [
        "-1\t-\t2.jpg",
        "-\t-\tREADME",
        "-\t-\tapple/",
        "0\tapple\tapple/1.jpg",
        "-\t-\tpear/",
        "1\tpear\tpear/1.jpg",
    ]


def test_ls_shows_the_labels_of_samples_with_fields(mkfs, run):
    shard = tar_bytes({"a.cls": b"3", "d/b.cls": b"1", "d/e/c.cls": b"2", "f/g.cls": b"0"})
    (image,) = mkfs("-", "--webdataset", stdin=shard).files
    lines = run("dlfs", "ls", "-R", "--labels", image).stdout.splitlines()
    labelled = ["3\t-\ta", "1\t-\td/b", "2\t-\td/e/c", "0\t-\tf/g"]
    assert [line for line in lines if not line.startswith("-")] == labelled
    assert run("dlfs", "ls", "--labels", image, "d").stdout.splitlines() == [
        "1\t-\tb",
        "-\t-\tb.cls",
        "-\t-\te/",
    ]
