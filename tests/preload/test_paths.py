# SPDX-License-Identifier: MIT
"""Which paths lead into the volume, and what happens to the folder that it hides."""

import shutil

import pytest


@pytest.mark.parametrize("hidden", ["nothing", "old files"])
def test_random_paths_resolve_as_in_the_kernel(python, tree, tmp_path, data, hidden):
    """Two like folders, but that `data` is a real folder in one and the volume in the other."""
    twin = tmp_path.with_name(tmp_path.name + "-twin")
    shutil.copytree(tree, twin / "data")
    for top in tmp_path, twin:
        (top / "data2").mkdir()
        (top / "data2" / "1.bin").write_text("outside")
        links = {"in": "data/dog", "all": top / "data", "one": "all/cat/1.bin", "loop": "loop"}
        for name, target in links.items():
            (top / name).symlink_to(target)
    if hidden == "old files":
        (data / "cat").mkdir(parents=True)
        (data / "cat" / "1.bin").write_text("old")
        (data / "none").write_text("old")
    python("""
        import random, stat
        NAMES = "data,data,data,data2,in,all,one,loop,cat,dog,deep,1.bin,none,.,..,..,".split(",")

        def look(top, start, path, way):
            os.chdir(f"{top}/{start}")
            keywords = {"dir_fd": os.open(".", os.O_RDONLY)} if way == "at" else {}
            if way != "relative":
                os.chdir("/")
            if way == "absolute":
                path = f"{top}/{start}/{path}"
            fd = outcome(os.open, path, os.O_RDONLY, **keywords)
            seen = [outcome(lambda: stat.S_IFMT(os.lstat(path, **keywords).st_mode))]
            if isinstance(fd, str):
                seen += [fd]
            else:
                seen += [outcome(os.read, fd, 99), outcome(listing, fd)]
            os.closerange(3, 10)
            return seen

        def listing(fd):
            return sorted(set(os.listdir(fd)) - {"data"})

        top, generator, found = os.path.dirname(DATA), random.Random(1), 0
        for _ in range(3000):
            start = generator.choice([".", "data", "data2", "in", "data/dog/deep"])
            path = "./" + "/".join(generator.choices(NAMES, k=generator.randint(1, 4)))
            way = generator.choice(["relative", "absolute", "at"])
            expected = look(f"{top}-twin", start, path, way)
            assert look(top, start, path, way) == expected, (start, path, way, expected)
            found += len(expected) == 3
        assert found > 300
    """)


def test_nothing_changes_the_hidden_folder(python, run, tree, data):
    shutil.copytree(tree, data)
    python("""
        import ctypes
        old, new = f"{DATA}/lines.txt", f"{DATA}/cat/new"
        open("outside", "w").close()
        for call, *arguments in [
            (open, old, "w"), (open, old, "r+"), (open, new, "a"), (os.truncate, old, 0),
            (os.open, old, os.O_TRUNC), (os.open, DATA, os.O_TMPFILE | os.O_RDWR),
            (os.unlink, old), (os.rmdir, DATA), (os.mkdir, new), (os.mkfifo, new),
            (os.rename, old, "moved"), (os.replace, "outside", old), (os.link, "outside", new),
            (os.symlink, "x", new), (os.chmod, old, 0), (os.chown, old, 0, 0), (os.utime, old),
            (os.setxattr, old, "user.a", b"b"),
        ]:
            assert outcome(call, *arguments) == "EROFS", (call, arguments)
        assert outcome(os.mkdir, DATA) == outcome(open, old, "x") == "EEXIST"
        assert outcome(open, f"{DATA}/none/new", "w") == "ENOENT"
        assert outcome(os.link, old, "linked") == "EXDEV"
        assert outcome(os.execv, old, ["x"]) == "EACCES"
        assert os.access(old, os.R_OK) and not os.access(old, os.W_OK)
        libc = ctypes.CDLL(None, use_errno=True)
        assert libc.mkstemp(ctypes.create_string_buffer(f"{new}XXXXXX".encode())) == -1
        assert not libc.fopen(old.encode(), b"w") and ctypes.get_errno() == errno.EROFS
        assert subprocess.run(["rm", "-rf", DATA]).returncode
    """)
    run("diff", "-r", tree, data)


def test_paths_outside_are_untouched(python, tmp_path):
    python("""
        os.makedirs("data2/data")
        os.chdir(f"{DATA}/cat")
        with open("../../data2/data/new", "w") as file:
            file.write("written")
        os.rename(f"{DATA}/../data2/data/new", f"{DATA}2/renamed")
        os.chdir("../..")
        assert os.getcwd() == os.path.dirname(DATA) and os.listdir() == ["data2"]
    """)
    assert (tmp_path / "data2" / "renamed").read_text() == "written"


def test_command_starts_within_the_hidden_folder(under, data):
    data.mkdir()
    (data / "lines.txt").write_text("old\n")
    assert under("head", "-1", "lines.txt", cwd=data).stdout == "pear\n"


def test_volume_lies_within_the_hidden_folder(under, volume, data):
    data.mkdir()
    shutil.copy(volume, data / "volume.img")
    script = "cd /; head -1 $0/lines.txt; ls $0"
    result = under("sh", "-c", script, data, volume="data/volume.img", options=["--backend=pread"])
    assert result.stdout.split() == ["pear", "cat", "dog", "lines.txt"]


def test_uncovered_relative_call_does_not_reach_the_hidden_folder(python, data):
    data.mkdir()
    (data / "lines.txt").write_text("old\n")
    python("""
        import ctypes
        uncovered_open = ctypes.CDLL("libc.so.6").open
        os.chdir(DATA)
        assert uncovered_open(b"lines.txt", os.O_RDONLY) == -1
    """)


def test_stat_calls_of_old_binaries(python):
    python("""
        import ctypes
        libc, path = ctypes.CDLL(None), f"{DATA}/cat/2.bin".encode()
        for call, *arguments in [
            ("__xstat64", path), ("__lxstat", path), ("__fxstat64", os.open(path, os.O_RDONLY)),
        ]:
            status = (ctypes.c_long * 32)()
            assert libc[call](1, *arguments, status) == 0 and 70_000 in status
    """)
