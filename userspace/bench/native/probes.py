"""Measurements of the library alone: lookups, system calls, overlap and memory."""

import re
import subprocess
import tempfile

from native.contenders import Figures, Run, dlfs_chunk
from native.datasets import DataSet

BATCH = 256
BUDGET = 128 << 20
MEMORY_EPOCHS = 4


def lookups(volume: DataSet, loose: DataSet, seed: int) -> Figures:
    arguments = (volume.volume(), seed, loose.files(), loose.volume())
    return Run(volume, seed, "warm").tool("bench-lookup", *arguments)


def system_calls(data: DataSet, seed: int) -> Figures:
    """Those of a whole process, its start included."""
    with tempfile.NamedTemporaryFile("r") as counts:
        command = [str(data.build / "tools/bench-epoch"), "-s", str(seed), str(data.volume())]
        trace = ["strace", "-f", "-c", "-U", "calls", "-o", counts.name]
        subprocess.run([*trace, *command], check=True, stdout=subprocess.DEVNULL)
        total = re.search(r"(\d+) total", counts.read())
    if not total:
        raise RuntimeError("strace gave no total")
    return {"calls_a_sample": int(total[1]) / data.count}


def overlap(data: DataSet, seed: int) -> Figures:
    """Computes after each batch for as long as a batch took to read just before."""
    run = Run(data, seed, "cold")
    seconds_a_batch = dlfs_chunk(run)["seconds"] / (data.count / BATCH)
    figures = dlfs_chunk(run, "-c", seconds_a_batch)
    return {"waiting": figures["wait_seconds"] / figures["seconds"]}


def memory(data: DataSet, seed: int) -> Figures:
    """With a slow consumer, so that the loader fills its budget."""
    compute = 1 / (data.count / BATCH)
    figures = dlfs_chunk(Run(data, seed, "cold"), "-m", BUDGET, "-e", MEMORY_EPOCHS, "-c", compute)
    return {"of_budget": figures["memory_growth"] / BUDGET}


def one_group(data: DataSet, seed: int) -> Figures:
    figures = dlfs_chunk(Run(data, seed, "cold"), "-f", "test")
    return {"amplification": figures["device_bytes"] / figures["bytes"]}
