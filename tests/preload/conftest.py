# SPDX-License-Identifier: MIT
"""One small data set, packed, and ways to run programs with it at a folder."""

import sys
import textwrap

import pytest

FILES = {
    "cat/1.bin": 3000,
    "cat/2.bin": 70_000,
    "cat/empty": 0,
    "dog/large.bin": 3_000_001,
    "dog/long.txt": "été\n".encode() * 50_000,
    "dog/deep/er/3.bin": 1,
    "dog/odd name é.bin": 4096,
    "lines.txt": b"pear\napple\nfig\n",
}


@pytest.fixture(scope="package")
def tree(make_tree):
    return make_tree(FILES)


@pytest.fixture(scope="package")
def volume(pack, tree):
    return pack(tree)[0]


@pytest.fixture(scope="package")
def programs(bin_dir):
    return bin_dir.parent / "tests" / "preload"


@pytest.fixture
def data(tmp_path):
    """Where the volume appears. It does not exist unless the test makes it."""
    return tmp_path / "data"


@pytest.fixture
def under(run, volume, data):
    """under("ls", data): runs a command with the volume at `data`."""

    def under(*command, volume=volume, options=(), **keywords):
        keywords.setdefault("cwd", data.parent)
        return run("dlfs", "run", *options, volume, data, "--", *command, **keywords)

    return under


@pytest.fixture
def python(under, data, tree):
    """python(code): likewise. DATA is the volume, TREE its source, real() a file of that."""

    def python(code, tree=tree, **keywords):
        start = (
            "import errno, os, subprocess, sys; DATA, TREE = sys.argv[1:3]\n"
            "def real(name): return open(f'{TREE}/{name}', 'rb').read()\n"
            "def outcome(call, *arguments, **keywords):\n"
            "    try: return call(*arguments, **keywords)\n"
            "    except OSError as error: return errno.errorcode[error.errno]\n"
        )
        return under(sys.executable, "-c", start + textwrap.dedent(code), data, tree, **keywords)

    return python
