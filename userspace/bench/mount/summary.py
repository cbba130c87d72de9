# SPDX-License-Identifier: MIT
"""Turns measurements into a table, and judges them against the targets."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median
from typing import Any

Record = dict[str, Any]
PEERS = ("ext4", "xfs", "erofs")


@dataclass(frozen=True)
class Verdict:
    what: str
    target: str
    value: float
    lowest: float
    highest: float
    met: bool


class Results:
    """Each contender's rounds, in order, so that a ratio compares runs of the same round."""

    def __init__(self, records: list[Record]) -> None:
        self.rounds: dict[tuple[str, str], dict[str, list[Record]]] = defaultdict(dict)
        for record in records:
            contenders = self.rounds[record["case"], record["data"]]
            contenders.setdefault(record["contender"], []).append(record)


def column(rounds: list[Record], name: str) -> list[float]:
    return [record[name] for record in rounds]


def ratios(above: list[Record], below: list[Record], name: str) -> list[float]:
    return [a / b for a, b in zip(column(above, name), column(below, name), strict=True)]


def per_sample(rounds: list[Record], name: str) -> list[float]:
    return [record[name] / record["samples"] for record in rounds]


def judge(what: str, values: list[float], relation: str, limit: float) -> Verdict:
    value = median(values)
    met = value >= limit if relation == ">=" else value <= limit
    return Verdict(what, f"{relation} {limit:.3g}", value, min(values), max(values), met)


def judge_file_systems(case: str, data: str, runs: dict[str, list[Record]]) -> list[Verdict]:
    ours = runs["dlfs"]
    best = min(PEERS, key=lambda peer: median(column(runs[peer], "seconds")))

    def speed(peer: str, limit: float) -> Verdict:
        what = f"{case} {data}: speed / {peer}'s"
        return judge(what, ratios(runs[peer], ours, "seconds"), ">=", limit)

    def commands(limit: float) -> Verdict:
        return judge(f"{case} {data}: commands a sample", per_sample(ours, "commands"), "<=", limit)

    if case == "stat":
        return [commands(0)]
    if case == "beyond-memory":
        moved = ratios(ours, runs[best], "device_bytes")
        return [speed(best, 0.9), judge(f"{case} {data}: device bytes / {best}'s", moved, "<=", 2)]
    if case == "warm" or data not in ("512B", "4KiB"):
        return [speed(best, 1)]
    verdicts = [speed("ext4", 10), speed("erofs", 3), commands(0.05)]
    if data == "512B":
        cached = ratios(ours, runs["ext4"], "page_cache_bytes")
        verdicts.append(judge(f"{case} {data}: page cache / ext4's", cached, "<=", 1 / 3))
    return verdicts


def judge_case(case: str, data: str, runs: dict[str, list[Record]]) -> list[Verdict]:
    if case == "library":
        speed = ratios(runs["device"], runs["mount"], "seconds")
        handoffs = column(runs["mount"], "worker_handoffs")
        return [
            judge(f"library {data}: speed on the mount / on the device", speed, ">=", 0.95),
            judge(f"library {data}: reads handed to io_uring's workers", handoffs, "<=", 0),
        ]
    if case == "silence":
        one, both = runs["one"], runs["both"]
        return [
            judge("one of two replicas silent: samples of 1", column(one, "samples"), ">=", 1),
            judge("one of two replicas silent: pause, s", column(one, "seconds"), "<=", 15),
            judge("both replicas silent: EIO after, s", column(both, "seconds"), "<=", 30),
        ]
    return judge_file_systems(case, data, runs)


def verdicts(results: Results) -> list[Verdict]:
    return [
        verdict
        for (case, data), runs in results.rounds.items()
        for verdict in judge_case(case, data, runs)
    ]


def markdown(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, cells)) for cells in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(
        "| "
        + " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        + " |"
        for line in lines
    )


def measurement_table(results: Results) -> str:
    rows = []
    for (case, data), runs in results.rounds.items():
        if case == "silence":
            continue
        for name, rounds in runs.items():
            has_mount = "mount_seconds" in rounds[0]
            rows.append(
                [
                    case,
                    data,
                    name,
                    f"{median(per_sample(rounds, 'seconds')) * 1e6:,.1f}",
                    f"{median(per_sample(rounds, 'commands')):.3f}",
                    f"{median(per_sample(rounds, 'device_bytes')):,.0f}",
                    f"{median(column(rounds, 'mount_seconds')) * 1e3:.0f}" if has_mount else "",
                ]
            )
    header = ["Case", "Data", "Contender", "µs a sample", "Commands", "Device bytes", "Mount, ms"]
    return markdown(header, rows)


def verdict_table(results: Results) -> str:
    rows = [
        [
            verdict.what,
            verdict.target,
            f"{verdict.value:.3g}",
            f"{verdict.lowest:.3g} to {verdict.highest:.3g}",
            "met" if verdict.met else "missed",
        ]
        for verdict in verdicts(results)
    ]
    return markdown(["Measure", "Target", "Median", "Range", "Verdict"], rows)
