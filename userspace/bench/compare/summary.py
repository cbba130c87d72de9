"""From runs to figures. Each is the median of the timed rounds."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from compare import plan

Entry = dict[str, Any]
KEYS = ("sweep", "bed", "label", "contender")
PER_SAMPLE = ("cpu_seconds", "machine_cpu_seconds", "commands", "device_bytes")
WANTED_RATIO = 0.95
SATURATED = 0.9


def grouped(entries: Iterable[Entry], *keys: str) -> dict[tuple[str, ...], list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[tuple(entry[key] for key in keys)].append(entry)
    return groups


def spread(values: Sequence[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "least": min(values), "most": max(values)}


def rate(run: Entry) -> float:
    return float(run["samples"] / run["seconds"])


def percentile(ordered: Sequence[int], share: float) -> int:
    return ordered[math.ceil(share * len(ordered)) - 1]


def _row(runs: list[Entry]) -> Entry:
    timed = [run for run in runs if run["round"]]
    row: Entry = {key: runs[0][key] for key in (*KEYS, "contended")}
    row["samples_per_second"] = spread([rate(run) for run in timed])
    row["bytes_per_second"] = statistics.median(run["bytes"] / run["seconds"] for run in timed)
    if latencies := sorted(ns for run in timed for ns in run.get("latencies_ns", ())):
        row["median_batch_seconds"] = percentile(latencies, 0.5) / 1e9
        row["p99_batch_seconds"] = percentile(latencies, 0.99) / 1e9
    for name in PER_SAMPLE:
        if values := [run[name] / run["samples"] for run in timed if name in run]:
            row[f"{name}_per_sample"] = statistics.median(values)
    for run in runs:
        if "system_calls" in run:
            row["system_calls_per_sample"] = run["system_calls"] / run["samples"]
    return row


def rows(runs: list[Entry]) -> list[Entry]:
    return [_row(group) for group in grouped(runs, *KEYS).values()]


def _ratios(runs: list[Entry], figure: Callable[[Entry], float]) -> list[float]:
    """The mount's over SPDK's, round by round."""
    rounds = ({r["contender"]: r for r in group} for group in grouped(runs, "round").values())
    pairs = (pair for pair in rounds if plan.MOUNT in pair and plan.SPDK in pair)
    return [figure(pair[plan.MOUNT]) / figure(pair[plan.SPDK]) for pair in pairs]


def verdicts(runs: list[Entry]) -> list[Entry]:
    """The goals: 95% of SPDK's rate with chunk shuffling, and less CPU on a slow device."""
    timed = (run for run in runs if run["sweep"] == "backends" and run["round"])
    found = []
    for (bed, label), group in grouped(timed, "bed", "label").items():
        if not (rates := _ratios(group, rate)):
            continue
        cpu = spread(_ratios(group, lambda run: run["machine_cpu_seconds"] / run["samples"]))
        is_fast = statistics.median(rates) >= WANTED_RATIO
        found.append(
            {
                "bed": bed,
                "label": label,
                "contended": any(run["contended"] for run in group),
                "rate_ratio": spread(rates),
                "cpu_ratio": cpu,
                "is_met": is_fast and (bed != plan.SLOW_DISK or cpu["median"] < 1),
            }
        )
    return found


def cores_to_saturate(summary: list[Entry]) -> dict[str, int | None]:
    """Of one bed's sweep of cores: the fewest that reach 90% of the raw device's best."""
    rates = {(row["contender"], int(row["label"])): row["samples_per_second"] for row in summary}
    limits = [found["median"] for (name, _), found in rates.items() if name == plan.RAW_CHUNKS]
    fewest: dict[str, int | None] = {}
    for (name, cores), found in sorted(rates.items()):
        if limits and name != plan.RAW_CHUNKS and not fewest.get(name):
            fewest[name] = cores if found["median"] >= SATURATED * max(limits) else None
    return fewest
