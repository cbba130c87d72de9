# SPDX-License-Identifier: MIT
"""`dlfs run` in a cgroup. The host has one version of cgroups, and the guests have version 2."""

import os
import sys

import pytest
from harness.cgroups import limited, memory
from harness.machine import UnavailableError

MIB = 1 << 20
SAMPLE_BYTES, SAMPLES = 64 << 10, 1536
JOB = """
import os, random, sys

def device_bytes():
    return int(open("/proc/self/io").read().split("read_bytes:")[1].split()[0])

held = b"x" * (int(sys.argv[1]) << 20)
paths = [f"{top}/{name}" for top in sys.argv[2:] for name in os.listdir(top)]
for epoch in range(2):
    random.Random(epoch).shuffle(paths)
    before = device_bytes()
    total = sum(len(open(path, "rb").read()) for path in paths)
print(1 - (device_bytes() - before) / total)
"""

pytestmark = pytest.mark.parametrize(
    "where", ["host", pytest.param("guest", marks=pytest.mark.guest)]
)


@pytest.fixture(scope="module")
def images(run, make_tree, pack):
    """Two volumes of 48 MiB, on block devices in a guest, whose page cache is its own."""
    tree = make_tree({str(number): bytes(SAMPLE_BYTES) for number in range(SAMPLES // 2)})
    for number in range(SAMPLES // 2):
        with open(tree / str(number), "r+b") as file:
            file.write(b"%d" % number)
    paths = [pack(tree)[0] for _ in range(2)]
    if "DLFS_GUEST" not in os.environ:
        yield paths
        return
    run("modprobe", "loop")
    loops = [run("losetup", "-f", "--show", "--direct-io", path).stdout.strip() for path in paths]
    yield loops
    run("losetup", "--detach", *loops)


def test_a_job_near_its_limit_survives_and_gains_in_proportion(run, images, where):
    words = [w for n, image in enumerate(images) for w in ("dlfs", "run", image, f"/v{n}", "--")]
    job = *words, sys.executable, "-S", "-c", JOB, 84, "/v0", "/v1"
    try:
        with limited(memory(160 * MIB)) as group:
            result = run(*group.launcher, *job)
    except UnavailableError as reason:
        pytest.skip(str(reason))
    # About half of the 96 MiB fits. LRU would find under a fifth in the next epoch.
    assert 0.25 < float(result.stdout) < 0.75
