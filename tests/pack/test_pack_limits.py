# SPDX-License-Identifier: MIT
"""Input past each limit of docs/limits.md is refused, with little memory and processor time."""

import gzip
import struct
import tarfile

import pytest
from source_formats import record_header, tar_bytes

CAPPED = ("prlimit", f"--as={400 << 20}", "--cpu=20")
TOO_LARGE = 1 << 44


def header_only(size):
    info = tarfile.TarInfo("huge")
    info.size = size
    return info.tobuf(tarfile.GNU_FORMAT)


def nested(depth):
    return tar_bytes({"in.tar": nested(depth - 1)} if depth else {"a": b"x"})


def test_what_is_just_within_the_limits_is_packed(mkfs):
    files = {"n" * 255: b"name", "d/" * 2047 + "f": b"deep"}
    volume = mkfs("-", "--name", "v" * 63, stdin=tar_bytes(files), prefix=CAPPED)
    assert volume.listing() == files
    assert mkfs("-", "--nested", stdin=nested(8), prefix=CAPPED).sample_paths == ["in/" * 8 + "a"]


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (lambda: tar_bytes({"n" * 256: b""}), [], "256 bytes; the limit is 255"),
        (lambda: tar_bytes({"d/" * 2048 + "f": b""}), [], "longer than the limit, 4095 bytes"),
        (lambda: header_only(TOO_LARGE), [], "the limit for a sample, 16 TiB"),
        (lambda: gzip.compress(header_only(TOO_LARGE - 1)), [], "it expands to 16.0 TiB"),
        (lambda: record_header(TOO_LARGE), [], "the limit for a sample, 16 TiB"),
        (lambda: nested(9), ["--nested"], "nested more deeply than the limit, 8"),
        (lambda: gzip.compress(gzip.compress(gzip.compress(nested(0)))), [], "more than 2 times"),
        (lambda: b"x" * (2 << 20), [], "line 1 is longer than the limit, 1 MiB"),
    ],
)
def test_a_stream_past_a_limit(refusal, source, options, cause):
    assert cause in refusal("-", *options, stdin=source(), prefix=CAPPED)


def test_too_many_members(refusal, make_tree, tmp_path):
    members = [tmp_path / str(index) for index in range(4096)]
    assert "4097 members are more than the limit, 4096" in refusal(
        make_tree({"a": b""}), *members, prefix=CAPPED
    )


def test_too_many_groups(refusal):
    folders = [f"g{n}" for n in range(4096)]
    options = [f"--replicas={folder}=1" for folder in folders]
    data = tar_bytes({f"{folder}/a": b"" for folder in folders})
    assert "4097 groups are more than the limit, 4096" in refusal(
        "-", *options, stdin=data, prefix=CAPPED
    )


def test_too_many_samples_for_the_memory(refusal):
    records = (record_header(0) + struct.pack("<I", 0xA282EAD8)) * 65536
    assert "out of memory" in refusal("-", stdin=gzip.compress(records) * 200, prefix=CAPPED)


@pytest.mark.parametrize(
    ("layout", "offset", "value", "cause"),
    [
        ("<I", 116, 4097, "member index or count out of range"),
        ("<Q", 120, (1 << 60) + 4096, "member size out of range"),
        ("<Q", 136, (1 << 41) + 4096, "directory size out of range"),
    ],
)
def test_a_superblock_past_a_limit(mkfs, run, layout, offset, value, cause):
    volume = mkfs("-", stdin=nested(0))
    struct.pack_into(layout, volume.images[0], offset, value)
    volume.save()
    for command in (["dlfs", "info"], ["fsck.dlfs"]):
        result = run(*CAPPED, *command, volume.files[0], check=False)
        assert result.returncode
        assert cause in result.stdout + result.stderr


def test_a_directory_that_claims_too_many_samples(mkfs, run):
    volume = mkfs("-", stdin=nested(0))
    struct.pack_into("<Q", volume.directory, 16, 1 << 32)
    volume.save()
    assert (
        "node count is wrong" in run(*CAPPED, "dlfs", "info", volume.files[0], check=False).stderr
    )


def test_a_frame_that_claims_to_expand_too_far(mkfs, run):
    volume = mkfs("-", "--compress", "zstd", stdin=tar_bytes({"a": bytes(200_000)}))
    volume.change("frames", 0, end=131_072)
    volume.save()
    assert "damaged" in run(*CAPPED, "dlfs", "cat", volume.files[0], "a", check=False).stderr
