# SPDX-License-Identifier: MIT
"""Measures what the profiler costs; docs/benchmarks/profile.md gives the method."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import dlfs
from native.datasets import random_samples

SAMPLES = 65536
SAMPLE_BYTES = 4096
WORKLOADS = ["chunk", "exact", "cached", "single", "single-cached"]
# Columns of overhead.c's output: each is compared with the first of its three.
COMPARISONS = {"off": (0, 1), "on": (0, 2), "off_cpu": (3, 4), "on_cpu": (3, 5)}


def median_with_interval(values: list[float]) -> list[float]:
    """The median, and the order statistics that hold it with 95% confidence."""
    values = sorted(values)
    beyond = max(math.floor(len(values) / 2 - 0.98 * math.sqrt(len(values))), 0)
    return [statistics.median(values), values[beyond], values[-1 - beyond]]


def measure(build: Path, image: Path, workload: str, seconds: float) -> dict[str, Any]:
    libraries = [folder / "lib/libdlfs-uring.so" for folder in (build / "unprofiled", build)]
    output = subprocess.check_output(
        [build / "tools/bench-profile", *libraries, image, workload, str(seconds)], text=True
    )
    rounds = [[float(word) for word in line.split()] for line in output.splitlines()]
    result: dict[str, Any] = {"rounds": len(rounds)}
    result["round_seconds"] = statistics.median(times[0] for times in rounds)
    for name, (base, other) in COMPARISONS.items():
        result[name] = median_with_interval([times[other] / times[base] - 1 for times in rounds])
    return result


def resident_bytes() -> int:
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) << 10


def memory_growth(image: Path, seconds: float) -> list[int]:
    """After each third of a profile that ticks a hundred times as fast as usual."""
    volume, growth = dlfs.open(image), []
    ids = range(0, SAMPLES, 64)
    volume.read_many(ids)
    before = resident_bytes()
    with dlfs.profile(interval=0.001):
        for _ in range(3):
            end = time.monotonic() + seconds / 3
            while time.monotonic() < end:
                volume.read_many(ids)
            growth.append(resident_bytes() - before)
    return growth


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--seconds", type=float, default=20, help="for each workload (20)")
    parser.add_argument("--workloads", nargs="*", choices=WORKLOADS, default=WORKLOADS)
    options = parser.parse_args()
    folder = options.build / "bench/profile"
    folder.mkdir(parents=True, exist_ok=True)
    image = folder / "4k.img"
    if not image.exists():
        samples = random_samples(SAMPLES, SAMPLE_BYTES)
        dlfs.pack(((name, data, 0) for name, data in samples), image)

    results: dict[str, Any] = {}
    print(f"| workload | rounds | {' | '.join(COMPARISONS)} |\n{'|---' * 6}|")
    for workload in options.workloads:
        result = results[workload] = measure(options.build, image, workload, options.seconds)
        cells = ["{:+.1%} ({:+.1%} to {:+.1%})".format(*result[name]) for name in COMPARISONS]
        print(f"| {workload} | {result['rounds']} | {' | '.join(cells)} |", flush=True)
    results["memory_growth"] = memory_growth(image, options.seconds / 2)
    print("memory after each third:", *(f"{size >> 10} KiB" for size in results["memory_growth"]))
    (folder / "results.json").write_text(json.dumps(results, indent=2) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
