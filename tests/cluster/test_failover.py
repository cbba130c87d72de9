# SPDX-License-Identifier: MIT
"""Members fail in the middle of an epoch, under the module and under the library at once."""

import contextlib
import errno
import os
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from cluster_lab import NVMET, bytes_read_from, devices_of, settles

pytestmark = pytest.mark.guest

SAMPLES = 120
LONGEST_PAUSE = 15
LONGEST_WAIT_FOR_ERROR = 30
# The module logs ten faults in this time, which the last failure may have used up.
LOG_LIMIT_SECONDS = 5
# Each member has an address of its own, so that one link can go down. Soft RoCE cannot lose
# packets on their way to its own host, so that member uses TCP.
LINKS = [("10.77.0.1", "rdma"), ("10.77.0.11", "tcp")]
# A client would not see the target's own device for a member, so readers must not open it.
READER = ["setpriv", "--bounding-set=-all", "/run/vm/build/tests/paced-reader"]


class Cluster:
    """Two exported members, connected and mounted, and three readers that stay open."""

    def __init__(self, run, source, images):
        self.run, self.images = run, images
        self.guards = [self.export(member) for member in range(2)]
        self.devices = [self.connect(member) for member in range(2)]
        run("mount", "-t", "dlfs", ",".join(self.devices), "/mnt")
        self.readers = {
            name: subprocess.Popen(
                [*READER, mode, volume, source],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                bufsize=1,
            )
            for name, mode, volume in (
                ("module", "files", "/mnt"),
                ("library on the mount", "library", "/mnt"),
                ("library on the devices", "library", ",".join(self.devices)),
            )
        }

    def close(self):
        for reader in self.readers.values():
            reader.kill()
            reader.communicate()
        self.run("sh", "-c", "umount /mnt && dlfs disconnect --all && dlfs unexport --all")

    def export(self, member):
        address, transport = LINKS[member]
        options = ["--address", address, "--transport", transport, "--allow-any"]
        (guard,) = devices_of(self.run("dlfs", "export", *options, self.images[member]))
        os.chmod(guard, 0)
        return guard

    def connect(self, member):
        address, transport = LINKS[member]
        return devices_of(self.run("dlfs", "connect", "--transport", transport, address))[0]

    def read(self, count, names=None):
        """Has the readers read on side by side; returns what each reports."""
        names = names or list(self.readers)
        self.run("dd", "of=/proc/sys/vm/drop_caches", input="1")
        for name in names:
            print(count, file=self.readers[name].stdin)
        reports = {}
        for name in names:
            samples, pause, error, message = self.readers[name].stdout.readline().split(" ", 3)
            reports[name] = SimpleNamespace(
                samples=int(samples), pause=int(pause) / 1000, error=int(error), message=message
            )
        return reports

    def assert_reads(self, count, names=None):
        reports = self.read(count, names)
        print(reports)
        for name, report in reports.items():
            assert (report.samples, report.error) == (count, 0), f"{name}: {report}"
            assert report.pause <= LONGEST_PAUSE, f"{name}: {report}"

    def bytes_served(self, member):
        return bytes_read_from(self.guards[member])

    def assert_in_use(self, member):
        def is_used_by(name):
            before = self.bytes_served(member)
            reports = self.read(SAMPLES // 2, [name])
            return not reports[name].error and self.bytes_served(member) - before > 256 << 10

        for name in self.readers:
            assert settles(lambda name=name: is_used_by(name), 40), f"{name} shuns member {member}"


@contextlib.contextmanager
def target_removed(cluster, member):
    (link,) = NVMET.glob(f"ports/*/subsystems/*:{member}:*")
    link.unlink()
    yield
    cluster.export(member)


@contextlib.contextmanager
def link_down(cluster, member):
    address = f"{LINKS[member][0]}/24"
    cluster.run("ip", "address", "del", address, "dev", "fabric0")
    yield
    cluster.run("ip", "address", "add", address, "dev", "fabric0")


@contextlib.contextmanager
def io_errors(cluster, member):
    """It comes last: the mount may then take the guard, which is announced anew, as the member."""
    attributes = Path("/sys/block", Path(cluster.guards[member]).name)
    guard = (attributes / "dm/name").read_text().strip()
    table = cluster.run("dmsetup", "table", guard).stdout
    swap = ["sh", "-c", f"dmsetup load {guard} && dmsetup resume {guard}"]
    cluster.run(*swap, input=" ".join([*table.split()[:4], "0 0 1"]))
    yield
    cluster.run(*swap, input=table)


@contextlib.contextmanager
def corrupt_blocks(cluster, member):
    with open(cluster.images[member], "r+b", buffering=0) as image:
        good = image.read()
        os.pwrite(image.fileno(), b"\xa5" * (len(good) - 4096), 4096)
        yield
        os.pwrite(image.fileno(), good, 0)


@contextlib.contextmanager
def renamed(cluster, member):
    old = cluster.devices[member]
    cluster.run("dlfs", "disconnect", "--force", "--member", member, "--all")
    yield
    cluster.devices[member] = cluster.connect(member)
    assert cluster.devices[member] != old


@pytest.fixture(scope="module")
def source(run, make_tree):
    run("fabric", "net", "rdma")
    run("ip", "address", "add", f"{LINKS[1][0]}/24", "dev", "fabric0")
    sizes = [3_000, 30_000, 100_000]
    return make_tree({f"class{n % 4}/{n}": sizes[n % 3] + n for n in range(SAMPLES)})


@pytest.fixture(scope="class")
def cluster(request, run, pack, source):
    images = pack(source, "--replicas", request.cls.replicas, members=2)
    cluster = Cluster(run, source, images)
    yield cluster
    cluster.close()


class TestTwoReplicas:
    replicas = 2

    def test_reads_are_spread_over_the_replicas(self, cluster):
        for name in cluster.readers:
            before = [cluster.bytes_served(member) for member in range(2)]
            cluster.assert_reads(2 * SAMPLES, [name])
            first, second = (cluster.bytes_served(member) - before[member] for member in range(2))
            assert 0.2 < first / (first + second) < 0.8, name

    @pytest.mark.parametrize(
        ("failure", "member"),
        [(target_removed, 0), (link_down, 1), (corrupt_blocks, 1), (renamed, 0), (io_errors, 0)],
    )
    def test_lost_member_costs_no_sample_and_is_used_again(self, cluster, failure, member):
        cluster.assert_reads(SAMPLES // 3)
        with failure(cluster, member):
            cluster.assert_reads(SAMPLES)
        cluster.assert_in_use(member)


def test_volume_mounts_without_a_member_and_says_so(run, pack, source):
    images = pack(source, "--replicas", 2, members=3)
    images[1].unlink()
    result = run("mount", "-t", "dlfs", images[0], "/mnt")
    try:
        assert "member 1" in result.stderr
        run("diff", "-r", source, "/mnt")
        run("dlfs", "read", "/mnt")
    finally:
        run("umount", "/mnt")


class TestNoReplica:
    replicas = 1

    @pytest.mark.parametrize(
        ("failure", "member"),
        [(target_removed, 0), (link_down, 1), (corrupt_blocks, 1), (io_errors, 0)],
    )
    def test_reader_gets_eio_that_names_the_member(self, run, cluster, failure, member):
        cluster.assert_reads(SAMPLES // 3)
        time.sleep(LOG_LIMIT_SECONDS)
        run("dmesg", "--clear")
        with failure(cluster, member):
            reports = cluster.read(2 * SAMPLES)
        print(reports)
        reports["module"].message = run("dmesg").stdout
        for name, report in reports.items():
            assert report.error == errno.EIO, f"{name}: {report}"
            assert f"member {member}" in report.message, name
            assert report.pause <= LONGEST_WAIT_FOR_ERROR, name
        cluster.assert_in_use(member)
