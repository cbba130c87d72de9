# SPDX-License-Identifier: MIT
"""How many cores a process gets."""

import contextlib
import os

import pytest
from harness import cgroups
from harness.machine import UnavailableError
from libtest import python_command

SHARE = "print(lib.call('core_share', int(args[0])))"


@pytest.fixture
def share(run):
    """share(workers, *prefix), in a new process."""
    return lambda workers=1, *prefix: int(run(*prefix, *python_command(SHARE, workers)).stdout)


@pytest.fixture
def cores(lib):
    count = lib.call("core_share", 1)
    assert 1 <= count <= len(os.sched_getaffinity(0))
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("this process has only one core")
    return count


def test_workers_and_ranks_divide_the_cores(share, cores):
    assert share(0) == cores
    assert share(2) == max(cores // 2, 1)
    assert share(1, "env", f"LOCAL_WORLD_SIZE={os.cpu_count()}") == 1
    assert share(9999, "env", "SLURM_STEP_TASKS_PER_NODE=999(x4),2") == 1


def test_the_affinity_caps_the_share(share, cores):
    assert share(1, "taskset", "-c", min(os.sched_getaffinity(0))) == 1


@pytest.mark.parametrize(("quota", "most"), [(0.9, 1), (1.5, 2)])
def test_a_quota_further_up_caps_the_share(share, cores, quota, most):
    with contextlib.ExitStack() as cleanup:
        try:
            job = cleanup.enter_context(cgroups.limited(cgroups.cpu(quota))).folders[0] / "job"
        except UnavailableError as reason:
            pytest.skip(str(reason))
        job.mkdir()
        cleanup.callback(cgroups.remove_group, job)
        assert share(1, *cgroups.Group([job]).launcher) == min(most, cores)
