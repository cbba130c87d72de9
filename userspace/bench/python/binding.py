# SPDX-License-Identifier: MIT
"""A cold epoch at batch 256, from C and from Python. The clock covers opening the loader."""

import json
import time
from collections.abc import Callable
from functools import partial

import dlfs
from native.datasets import DataSet
from native.system import output

Figures = dict[str, float]
C_LIBRARY, LOADER = "C library", "dlfs.Loader"


def from_c(data: DataSet, seed: int) -> Figures:
    command = data.build / "bin/dlfs", "read", "--json", f"--seed={seed}", data.volume()
    figures = json.loads(output(*command))
    return {"samples": figures["samples"], "seconds": figures["seconds"]}


def from_python(use: Callable[[dlfs.Batch], int], data: DataSet, seed: int) -> Figures:
    volume = dlfs.open(data.volume())
    start = time.perf_counter()
    loader = dlfs.Loader(volume, 256, seed)
    samples = sum(map(use, loader))
    return {"samples": samples, "seconds": time.perf_counter() - start}


def labels(batch: dlfs.Batch) -> int:
    return len(batch.labels)


def one_array(batch: dlfs.Batch) -> int:
    return len(batch.array())


def each_sample(batch: dlfs.Batch) -> int:
    return sum(map(bool, batch))


CONTENDERS: dict[tuple[str, str], Callable[[DataSet, int], Figures]] = {
    (C_LIBRARY, ""): from_c,
    (LOADER, ""): partial(from_python, labels),
    ("... and batch.array()", ""): partial(from_python, one_array),
    ("... and a memoryview of each sample", ""): partial(from_python, each_sample),
}
