# SPDX-License-Identifier: MIT
"""Finds this process's place in a distributed job."""

import json
import os
import sys
from typing import NamedTuple

from ._arguments import integer

# The first of a launcher's variables that is set gives its number of ranks.
LAUNCHERS = {
    "torchrun": ("WORLD_SIZE",),
    "Slurm": ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"),
    "MPI": ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"),
}


class Place(NamedTuple):
    rank: int
    world_size: int


ALONE = Place(0, 1)


def given_place(rank: int | None, world_size: int | None) -> Place | None:
    if rank is None and world_size is None:
        return None
    if rank is None and world_size == 1:
        return ALONE
    if rank is None or world_size is None:
        raise ValueError("give both rank and world_size, or neither")
    place = Place(integer("rank", rank), integer("world_size", world_size, 1))
    if place.rank >= place.world_size:
        raise ValueError(f"rank {rank} does not exist in a world of {world_size}")
    return place


def group_place() -> Place | None:
    """Nothing is imported: a process that has a group has imported PyTorch."""
    group = sys.modules.get("torch.distributed")
    if group is not None and group.is_available() and group.is_initialized():
        return Place(group.get_rank(), group.get_world_size())
    return None


def launcher_report() -> str | None:
    """What tells of several ranks, if anything does."""
    for launcher, names in LAUNCHERS.items():
        name = next((name for name in names if os.environ.get(name, "").isdecimal()), None)
        if name and int(os.environ[name]) > 1:
            return f"{launcher} reports several ranks ({name}={os.environ[name]})"
    try:
        cluster = json.loads(os.environ["TF_CONFIG"])["cluster"]
        workers = len(cluster.get("chief", ())) + len(cluster.get("worker", ()))
    except (KeyError, ValueError, TypeError, AttributeError):
        return None
    return f"TF_CONFIG reports {workers} workers" if workers > 1 else None


def find_place() -> Place:
    if place := group_place():
        return place
    if report := launcher_report():
        raise RuntimeError(
            f"{report}, but there is no process group, so all of them would read the same data."
            " Call torch.distributed.init_process_group() first, or pass rank= and world_size="
            " (0 and 1 to read everything here)."
        )
    return ALONE
