"""Measures the library beside fio and its peers, and writes JSON, a table and a chart."""

import argparse
import contextlib
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from native import chart, probes, report
from native.contenders import CONTENDERS, Contender, Figures, Run
from native.datasets import DataSet, standard_sets
from native.results import Record, Results
from native.system import UnavailableError, describe, in_child, memory_limit

MEMORY_LIMIT = 256 << 20
LOOKUP_SAMPLES = 10_000_000
SETS = ("512B", "4KiB", "128KiB", "Fashion-MNIST")
PARTS = (*report.STATES, "probe")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--data", type=Path, help="a folder with 35 GB free, on the disk to test")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--update", action="store_true", help="keep earlier results of the rest")
    return parser.parse_args()


def measure(contender: Contender, run: Run) -> Figures:
    with contextlib.ExitStack() as cleanup:
        is_limited = run.state == "limited"
        cgroup = cleanup.enter_context(memory_limit(MEMORY_LIMIT)) if is_limited else None
        figures = in_child(partial(contender.measure, run), cgroup)
    size = run.data.size
    if size and round(figures["samples"] * size) != figures["bytes"]:
        raise RuntimeError(f"{contender.name} delivered samples of the wrong size")
    return figures


def race(results: Results, data: DataSet, state: str, rounds: int) -> None:
    """Contenders take turns within each round, so that all meet the same drift."""
    if state == "limited" and data.count * (data.size or 0) < 2 * MEMORY_LIMIT:
        return
    for number in range(rounds):
        for contender in CONTENDERS:
            if state not in contender.states:
                continue
            try:
                figures = measure(contender, Run(data, number + 1, state))
            except UnavailableError as error:
                results.skipped[f"{contender.name}, {state}"] = str(error)
                continue
            record = Record(data.name, state, contender.name, contender.setting, number, figures)
            results.records.append(record)
            rate = report.number(record.rate)
            print(f"{data.name} {state}: {rate:>6}/s  {record.name} {record.setting}", flush=True)


def probe(results: Results, data: DataSet, rounds: int) -> None:
    def run(label: str, name: str, work: Callable[[int], Figures], times: int = rounds) -> None:
        for number in range(times):
            results.records.append(Record(label, "probe", name, "", number, work(number + 1)))

    if data.size is None:
        run(data.name, "one group", partial(probes.one_group, data), 1)
        return
    run(data.name, "overlap", partial(probes.overlap, data))
    run(data.name, "memory", partial(probes.memory, data), 1)
    if data.size == 512:
        run(data.name, "system calls", partial(probes.system_calls, data), 1)
        names = replace(data, name="names", count=LOOKUP_SAMPLES, size=0)
        loose = replace(data, count=data.loose_count)
        run("10 million", "lookups", partial(probes.lookups, names, loose))


def main() -> int:
    arguments = parse_arguments()
    build = arguments.build.resolve()
    out = build / "bench/native"
    root = (arguments.data or out / "data").resolve()
    out.mkdir(parents=True, exist_ok=True)
    sets = [standard_sets(build, root)[name] for name in arguments.sets]
    for data in sets:
        data.prepare()

    stored = out / "results.json"
    results = Results.load(stored) if arguments.update and stored.exists() else Results()
    results.machine = describe(root, ("lmdb", "webdataset", "array-record"))
    for data in sets:
        for part in arguments.parts:
            labels = {data.name, "10 million"} if data.size == 512 else {data.name}
            results.records = [
                r for r in results.records if r.state != part or r.data not in labels
            ]
            if part == "probe":
                probe(results, data, arguments.rounds)
            else:
                race(results, data, part, arguments.rounds)
            results.save(stored)

    results.records.sort(key=lambda r: SETS.index(r.data) if r.data in SETS else len(SETS))
    text = report.markdown(results)
    (out / "results.md").write_text(text)
    if results.data_sets():
        chart.draw(results, out / "chart.svg")
    print(f"\n{text}\nresults.json, results.md and chart.svg are in {out}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
