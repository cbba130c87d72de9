# SPDX-License-Identifier: MIT
"""The SPDK back end against the kernel's target, in a guest."""

import pytest

pytestmark = pytest.mark.guest


@pytest.mark.parametrize("transport", ["rdma", "tcp"])
def test_same_epoch_as_io_uring_and_through_a_lost_target(plugin, run, pack, samples, transport):
    # Only now: NumPy takes an emulated guest seconds to load, and most runs have no SPDK.
    import dlfs
    from spdk_lab import epoch, epoch_through, wait_until_online

    images = pack(samples, "--replicas", 2, members=2)
    run("modprobe", "-a", "ib_uverbs", "rdma_ucm")
    host = run("fabric", "net", transport).stdout.strip()
    devices = run("fabric", "up", transport, *images).stdout.split()
    addresses = [f"nvme+{transport}://{host}:4430/nqn.2025-01.dlfs:fabric{n}/1" for n in (0, 1)]
    try:
        with dlfs.open(devices, backend="uring") as kernel:
            chunk, exact = epoch(kernel, shuffle="chunk"), epoch(kernel, shuffle="exact")
        with dlfs.open(addresses, timeout_ms=2000) as volume:
            assert epoch(volume, shuffle="chunk") == chunk
            assert epoch_through(volume, lambda: run("fabric", "unplug", 0)) == exact
            assert volume.members[0]["failovers"] > 0
            run("fabric", "plug", 0)
            wait_until_online(volume, 0)
    finally:
        run("fabric", "down")
