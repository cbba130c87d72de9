# SPDX-License-Identifier: MIT
"""The results as Markdown tables: the median of the rounds, and their range."""

from collections.abc import Iterator

from native.report import number
from native.results import Results, Spread, rates, ratios

from python.binding import C_LIBRARY, LOADER
from python.data_loaders import CACHED, FOLDER, ITERABLE, MAP_STYLE, PEERS

BASELINES = {"binding": C_LIBRARY, "undecoded": FOLDER, "decoded": FOLDER}
TITLES = {
    "binding": "Python beside C",
    "undecoded": "The stock DataLoader, without decoding",
    "decoded": "The stock DataLoader, decoding PNG",
    "accelerators": "Emulated accelerators that one reader keeps over 90% busy",
}


def times(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}"


def entries(results: Results, part: str) -> list[tuple[str, str]]:
    return list(dict.fromkeys((r.data, r.name) for r in results.records if r.state == part))


def rate_table(results: Results, part: str) -> Iterator[str]:
    yield f"| Data | Reader | Best setting | Samples/s | Times {BASELINES[part]} |"
    yield "|---|---|---|---|---|"
    for data, name in entries(results, part):
        runs = results.best(data, part, name)
        ratio = ratios(runs, results.best(data, part, BASELINES[part]))
        cells = data, name, runs[0].setting, rates(runs).text(number), ratio.text(times)
        yield f"| {' | '.join(cells[:-1])} | {'' if name == BASELINES[part] else cells[-1]} |"


def accelerator_table(results: Results) -> Iterator[str]:
    yield "| Reader | Accelerators |"
    yield "|---|---|"
    for data, name in entries(results, "accelerators"):
        counts = (run.figures["accelerators"] for run in results.find(data, "accelerators", name))
        yield f"| {name} | {Spread.of(counts).text('{:g}'.format)} |"


def target_table(results: Results) -> Iterator[str]:
    targets: list[tuple[str, str, tuple[str, ...], float]] = [
        ("binding", LOADER, (C_LIBRARY,), 0.9)
    ]
    for ours in (ITERABLE, MAP_STYLE, CACHED):
        targets += [("undecoded", ours, (FOLDER,), 5), ("undecoded", ours, PEERS, 1)]
    yield "| Data | Reader | Beside | Target | Ratio | |"
    yield "|---|---|---|---|---|---|"
    for part, ours, others, least in targets:
        for data in (data for data, name in entries(results, part) if name == ours):
            theirs = results.best(data, part, *others)
            ratio = ratios(results.best(data, part, ours), theirs)
            verdict = "met" if ratio.median >= least else "MISSED"
            cells = data, ours, theirs[0].name, f"{least:g}", ratio.text(times), verdict
            yield f"| {' | '.join(cells)} |"


def markdown(results: Results) -> str:
    lines = [", ".join(f"{key}: {value}" for key, value in results.machine.items())]
    for part, title in TITLES.items():
        if entries(results, part):
            table = rate_table(results, part) if part in BASELINES else accelerator_table(results)
            lines += ["", f"## {title}", "", *table]
    return "\n".join([*lines, "", "## Targets", "", *target_table(results), ""])
