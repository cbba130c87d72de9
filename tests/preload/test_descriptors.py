# SPDX-License-Identifier: MIT
"""Descriptors give the right bytes or an error, whatever a program does with them."""

import shutil

import pytest


@pytest.mark.parametrize("options", [(), ("--no-cache",)])
def test_random_calls_agree_with_the_kernel(python, options):
    code = """
        import random
        generator, pairs = random.Random(2), []
        for _ in range(4000):
            action = generator.choice("open dup dup2 close seek seek pread read read read".split())
            if action == "open" or not pairs:
                name = generator.choice(["cat/1.bin", "cat/2.bin", "cat/empty", "dog/large.bin"])
                pairs.append([os.open(f"{root}/{name}", os.O_RDONLY) for root in (DATA, TREE)])
                continue
            pair, other = generator.choice(pairs), generator.choice(pairs)
            length, offset = (int(2 ** generator.uniform(0, 21.6)) - 1 for _ in range(2))
            if action == "close" or len(pairs) > 20:
                pairs.remove(pair)
                list(map(os.close, pair))
            elif action == "dup":
                pairs.append(list(map(os.dup, pair)))
            elif action == "dup2":
                list(map(os.dup2, pair, other))
            else:
                arguments = {"read": [length], "pread": [length, offset]}.get(action)
                arguments = arguments or [offset - length // 8, generator.randrange(3)]
                call = getattr(os, action.replace("seek", "lseek"))
                ours, theirs = (outcome(call, fd, *arguments) for fd in pair)
                assert ours == theirs, (action, arguments)
    """
    python(code, options=options)


def test_uncovered_calls_fail(python):
    python("""
        import ctypes, socket
        libc = ctypes.CDLL("libc.so.6")
        fd, buffer = os.open(f"{DATA}/cat/1.bin", os.O_RDONLY), ctypes.create_string_buffer(9)
        assert libc.read(fd, buffer, 9) == -1
        assert libc.mmap(0, 9, 1, 1, fd, 0) == -1
        assert libc.open(b"/proc/self/fd/%d" % fd, os.O_RDONLY) == -1
        assert libc.openat(os.open(DATA, os.O_RDONLY), b"status", os.O_RDONLY) == -1
        assert outcome(os.read, libc.dup(fd), 9) == "EBADF"
        assert outcome(os.splice, fd, os.pipe()[1], 9) == "EBADF"
        sender, receiver = socket.socketpair()
        socket.send_fds(sender, [b"x"], [fd])
        assert outcome(os.read, socket.recv_fds(receiver, 1, 1)[1][0], 9) == "EBADF"
        assert os.read(fd, 9) == real("cat/1.bin")[:9]
    """)


def test_number_reused_after_an_uncovered_close(python):
    python("""
        import ctypes
        fd = os.open(f"{DATA}/cat/1.bin", os.O_RDONLY)
        ctypes.CDLL("libc.so.6").close(fd)
        assert os.open(f"{TREE}/lines.txt", os.O_RDONLY) == fd
        if os.fork() == 0:
            os._exit(0)
        assert os.fstat(fd).st_size == 15 and os.read(fd, 4) == b"pear"
    """)


@pytest.mark.parametrize("backend", ["uring", "pread"])
@pytest.mark.parametrize(
    "takeover",
    [
        "os.closerange(fd + 1, 5000)",
        "[outcome(os.close, other) for other in range(fd + 1, 1024)]",
        "[os.dup2(2, other) for other in range(fd + 1, 900)]",
    ],
)
def test_program_takes_descriptors_that_it_does_not_know(python, takeover, backend):
    code = f"""
        fd = os.open(f"{{DATA}}/dog/large.bin", os.O_RDONLY)
        assert fd == 3 and os.read(fd, 9) and os.dup(2) == 4
        {takeover}
        assert os.pread(fd, 1 << 22, 0) == real("dog/large.bin")
        assert open(f"{{DATA}}/cat/2.bin", "rb").read() == real("cat/2.bin")
    """
    assert python(code, options=["--no-cache", "--backend", backend]).stderr == ""


def test_threads_read_while_others_fork(python):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        expected = {name: real(name) for name in ["cat/1.bin", "cat/2.bin", "lines.txt"]}
        shared = os.open(f"{DATA}/dog/large.bin", os.O_RDONLY)

        def is_all_right():
            return all(open(f"{DATA}/{n}", "rb").read() == expected[n] for n in expected)

        def work(index):
            if index % 15 == 0:
                pid = os.fork()
                if pid == 0:
                    os._exit(not is_all_right())
                assert os.waitpid(pid, 0)[1] == 0
            assert is_all_right()
            return os.read(shared, 10_000)

        large = real("dog/large.bin")
        pieces = sorted(ThreadPoolExecutor(6).map(work, range(300)))
        assert pieces == sorted(large[at : at + 10_000] for at in range(0, 3_000_000, 10_000))
    """
    python(code, options=["--no-cache"])


@pytest.mark.parametrize("name", ["cat/1.bin", "dog/large.bin"])
@pytest.mark.parametrize("redirection", ["0 <", "7 7<"])
def test_static_child_reads_an_inherited_descriptor(under, programs, tree, name, redirection):
    script = f"$0 {redirection}data/{name}"
    result = under("sh", "-c", script, programs / "static-cat", text=False)
    assert result.stdout == (tree / name).read_bytes()


def test_position_is_refused_once_a_child_has_taken_a_large_file(python):
    python("""
        fd, large = os.open(f"{DATA}/dog/large.bin", os.O_RDONLY), real("dog/large.bin")
        os.read(fd, 5)
        assert subprocess.check_output(["head", "-c", "7"], stdin=fd) == large[5:12]
        assert outcome(os.read, fd, 9) == "ESTALE"
        assert os.lseek(fd, 12, os.SEEK_SET) == 12 and os.read(fd, 9) == large[12:21]
    """)


@pytest.mark.parametrize(
    "script", ["cat data/$F", "md5sum data/$F", "cat <data/$F", "$0 <data/$F", "sort <data/$F"]
)
@pytest.mark.parametrize("name", ["cat/1.bin", "dog/large.bin"])
def test_damaged_sample_is_an_error(under, programs, volume, tree, tmp_path, script, name):
    image, right = bytearray(volume.read_bytes()), (tree / name).read_bytes()
    image[image.index(right[-64:])] ^= 1
    damaged = tmp_path / "damaged.img"
    damaged.write_bytes(image)
    command = "sh", "-c", script, programs / "static-cat"
    result = under(*command, volume=damaged, env={"F": name}, check=False, text=False)
    assert result.returncode and right.startswith(result.stdout)
    assert b"checksum mismatch" in result.stderr


def test_repacked_volume_is_an_error(under, volume, make_tree, tmp_path):
    shutil.copy(volume, tmp_path / "copy.img")
    script = "mkfs.dlfs -q --force --from $0 copy.img && cat data/lines.txt"
    other = make_tree({"lines.txt": b"other"})
    result = under("sh", "-c", script, other, volume="copy.img", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "now holds another volume" in result.stderr
