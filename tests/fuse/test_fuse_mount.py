# SPDX-License-Identifier: MIT
"""What is particular to `dlfs mount`: its server, the kernel's caches, and its errors."""

import contextlib
import errno
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness.cgroups import limited, memory
from harness.machine import UnavailableError

SMALL = {f"train/{n % 2}/{n:04}": 700 for n in range(1200)}
MIB = 1 << 20


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def processes_of(folder):
    """The server, and then its prefetcher."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes().endswith(b"\0%s\0" % bytes(folder)):
                found.append((-len(os.listdir(path.parent / "task")), int(path.parent.name)))
    return [pid for _, pid in sorted(found)]


def is_mounted(folder):
    return str(folder).replace(" ", r"\040") + " " in Path("/proc/self/mounts").read_text()


@contextlib.contextmanager
def stopped(folder):
    """Whatever needs the server now hangs."""
    server = processes_of(folder)[0]
    os.kill(server, signal.SIGSTOP)
    try:
        states = list(Path(f"/proc/{server}/task").glob("*/stat"))
        wait_until(lambda: all(") T " in state.read_text() for state in states))
        yield
    finally:
        os.kill(server, signal.SIGCONT)


@pytest.fixture(scope="module")
def tree(make_tree):
    return make_tree(SMALL | {"large": 3 * MIB + 1})


@pytest.fixture(scope="module")
def image(tree, pack):
    return pack(tree, "--no-classes", "--mode=0444")[0]


def test_a_static_program_reads(fuse_mount, run, tree, image):
    """The busybox of scripts/vm is linked statically."""
    printed = run("busybox", "cat", fuse_mount(image) / "large", text=False).stdout
    assert printed == (tree / "large").read_bytes()


def test_a_file_larger_than_memory_is_mapped(fuse_mount, run, pack, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    with (source / "tokens").open("wb") as file:
        for block in range(192):
            file.seek(block * MIB)
            file.write(bytes([block]))
    (image,) = pack(source, "--compress=lz4")
    job = (
        "import mmap, sys; file = open(sys.argv[1]); "
        "print(sum(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)[::4096]))"
    )
    command = sys.executable, "-c", job, fuse_mount(image) / "tokens"
    try:
        with limited(memory(48 * MIB)) as group:
            assert int(run(*group.launcher, *command).stdout) == sum(range(192))
    except UnavailableError as reason:
        pytest.skip(str(reason))


def test_what_was_seen_once_needs_no_server(fuse_mount, run, tree, image):
    folder = fuse_mount(image)
    look = "sh", "-c", 'cd "$0" && ls -lR && cksum large train/0/0000 && ! test -e absent'
    first = run(*look, folder).stdout
    assert run(*look, tree).stdout.splitlines()[-2:] == first.splitlines()[-2:]
    time.sleep(1.1)  # the time for which FUSE file systems usually cache
    with stopped(folder):
        assert run(*look, folder, timeout=30).stdout == first


def test_a_folder_in_use_is_prefetched_and_no_other(fuse_mount, run, tree, image):
    folder = fuse_mount(image)
    names = [name for name in SMALL if name.startswith("train/0/")]
    for name in names[::-1][:20]:
        assert (folder / name).read_bytes() == (tree / name).read_bytes()
    pages = "fincore", "--noheadings", "--output=pages"
    wait_until(lambda: set(run(*pages, *names, cwd=folder).stdout.split()) == {"1"})
    assert run(*pages, folder / "train/1/0001").stdout.split() == ["0"]
    assert run("diff", "-r", tree, folder).stdout == ""


@pytest.mark.parametrize(("step", "least", "most"), [(1, 1.15, 2.2), (-1, 1, 1.1)])
def test_only_a_stream_is_read_ahead(fuse_mount, run, image, step, least, most):
    """It reads just over 1 MiB, forwards or backwards, with the kernel's own read-ahead off."""
    path, piece = fuse_mount(image) / "large", 64 << 10

    def cached():
        return int(run("fincore", "--noheadings", "--bytes", "--output=res", path).stdout) / MIB

    with path.open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        for offset in range(0, MIB + piece, piece)[::step]:
            os.pread(file.fileno(), piece, offset)
    wait_until(lambda: cached() >= least)
    assert cached() <= most


def test_unmounting_right_after_a_read_ends_all_processes(fuse_mount, run, image):
    folder = fuse_mount(image)
    assert len(processes_of(folder)) == 2
    for name in list(SMALL)[-24:]:
        (folder / name).read_bytes()
    run("fusermount3", "-u", folder)
    wait_until(lambda: not processes_of(folder))


def test_sigterm_unmounts(fuse_mount, image):
    folder = fuse_mount(image)
    assert is_mounted(folder)
    os.kill(processes_of(folder)[0], signal.SIGTERM)
    wait_until(lambda: not processes_of(folder))
    assert not is_mounted(folder)


def test_a_killed_server_leaves_no_reader_hanging(fuse_mount, run, image):
    folder = fuse_mount(image)
    names = random.Random(1).sample(sorted(SMALL), len(SMALL))
    with subprocess.Popen(["cat", *names], cwd=folder, stdout=subprocess.PIPE) as reader:
        reader.stdout.read(20 * 700)
        os.kill(processes_of(folder)[0], signal.SIGKILL)
        reader.communicate(timeout=60)
    wait_until(lambda: not processes_of(folder))
    assert "fusermount3 -u" in run("dlfs", "mount", image, folder, check=False).stderr


def damage(image, content):
    data = bytearray(image.read_bytes())
    data[data.index(content)] ^= 1
    image.write_bytes(data)


@pytest.mark.usefixtures("fuse_mount")
def test_a_damaged_piece_gives_eio_and_is_logged(bin_dir, make_tree, pack, tmp_path):
    source = make_tree({"bad\x1b[2J": 400_000, "good": 100})
    content = (source / "bad\x1b[2J").read_bytes()
    (image,) = pack(source)
    damage(image, content[70_000:70_100])
    command = bin_dir / "dlfs", "mount", "--foreground", image, tmp_path
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            wait_until(lambda: is_mounted(tmp_path))
            with (tmp_path / "bad\x1b[2J").open("rb", buffering=0) as file:
                with pytest.raises(OSError, match=os.strerror(errno.EIO)):
                    os.pread(file.fileno(), 10, 70_000)
                for offset in (60_000, 140_000):
                    assert os.pread(file.fileno(), 10, offset) == content[offset : offset + 10]
            assert (tmp_path / "good").read_bytes() == (source / "good").read_bytes()
        finally:
            server.terminate()
        log = server.communicate()[1]
    assert r"bad\x1b[2J" in log and "\x1b" not in log
    assert server.returncode == 0


def test_a_replica_stands_in_for_a_damaged_one(fuse_mount, run, make_tree, pack):
    source = make_tree({"a": 5000, "b": 5000})
    images = pack(source, "--replicas=2", members=2)
    for name, image in zip("ab", images, strict=True):
        damage(image, (source / name).read_bytes())
    assert run("diff", "-r", source, fuse_mount(images[0])).stdout == ""


def test_the_library_opens_the_mount_point(fuse_mount, run, tree, image, tmp_path):
    odd = r"a, b\c.img"
    os.link(image, tmp_path / odd)
    folder = fuse_mount(odd, cwd=tmp_path)
    assert json.loads(run("dlfs", "read", "--json", folder).stdout)["samples"] == len(SMALL) + 1
    (tmp_path / odd).unlink()
    assert "is a FUSE mount" in run("dlfs", "info", folder, check=False).stderr
    assert (folder / "large").read_bytes() == (tree / "large").read_bytes()


def test_the_server_keeps_no_descriptor_of_its_caller(fuse_mount, image):
    reading, writing = os.pipe()
    fuse_mount(image, pass_fds=[writing])
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert pipe.read() == b""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.img", "folder"], "absent.img"),
        (["file", "folder"], "file"),
        (["v.img", "absent"], "absent: No such file"),
        (["v.img", "file"], "file: not a folder"),
        (["--mode=rw", "v.img", "folder"], "'rw' is not octal"),
        (["--uid=no one", "v.img", "folder"], "no one"),
    ],
)
def test_a_mistake_is_named(run, image, tmp_path, words, message):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").write_bytes(bytes(10_000))
    os.link(image, tmp_path / "v.img")
    result = run("dlfs", "mount", *words, cwd=tmp_path, check=False)
    assert result.returncode and message in result.stderr
    assert not is_mounted(tmp_path / "folder")


def test_only_mounting_needs_libfuse(run, image, tmp_path):
    (tmp_path / "libfuse3.so.3").touch()
    broken = {"LD_LIBRARY_PATH": str(tmp_path)}
    assert "large" in run("dlfs", "ls", image, env=broken).stdout
    result = run("dlfs", "mount", image, tmp_path, env=broken, check=False)
    assert result.returncode == 1 and "needs libfuse3" in result.stderr


@pytest.mark.guest
def test_an_ordinary_user_mounts_for_that_user_alone(run, tmp_path):
    run("modprobe", "fuse")
    os.chmod("/dev/fuse", 0o666)  # as udev leaves it
    home = Path("/run/fuse-user")
    (home / "data").mkdir(parents=True)
    (tmp_path / "sample").write_text("text")
    run("mkfs.dlfs", "--from", tmp_path, "--uid=1234", "--mode=0400", home / "v.img")
    run("chown", "-R", "nobody", home)
    nobody = "setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"
    helper = "/run/vm/build/bin/mount.dlfs", home / "v.img", home / "data"
    assert "FUSE takes its place" in run(*nobody, *helper).stderr
    try:
        assert run(*nobody, "cat", home / "data/sample").stdout == "text"
        with pytest.raises(PermissionError):
            (home / "data/sample").read_text()
    finally:
        run(*nobody, "fusermount3", "-u", home / "data")
