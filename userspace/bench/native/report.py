"""The benchmark's tables, as Markdown."""

from collections.abc import Iterator, Sequence

from native.contenders import CHUNK, EXACT, FIO_BANDWIDTH, FIO_RANDOM, LATER, LOOSE, PEERS
from native.results import Record, Results, Spread, rates, ratios

STATES = {
    "cold": "Cold",
    "warm": "Warm",
    "limited": "Cold, with less memory than data",
}
NAMES = (CHUNK, LATER, EXACT, FIO_BANDWIDTH, FIO_RANDOM, LOOSE, *PEERS)

# Our contender, the state, the rivals, and the least ratio for each data set that has a target.
SPEED_TARGETS: tuple[tuple[str, str, tuple[str, ...], dict[str, float]], ...] = (
    (CHUNK, "cold", (FIO_BANDWIDTH,), {"512B": 0.75, "4KiB": 0.95, "128KiB": 0.95}),
    (LATER, "cold", (FIO_BANDWIDTH,), {"512B": 0.75, "4KiB": 0.95, "128KiB": 0.95}),
    (EXACT, "cold", (FIO_RANDOM,), {"512B": 0.9, "4KiB": 0.9, "128KiB": 0.9}),
    (CHUNK, "cold", (LOOSE,), {"512B": 500, "4KiB": 70, "128KiB": 6}),
    (CHUNK, "cold", PEERS, {"512B": 10, "4KiB": 10, "128KiB": 2.5, "Fashion-MNIST": 10}),
    (CHUNK, "warm", PEERS, {"512B": 3, "4KiB": 3, "128KiB": 1.5, "Fashion-MNIST": 3}),
    (EXACT, "limited", PEERS, {"512B": 1, "4KiB": 1, "128KiB": 1}),
)
# A probe, its figure, what that means, and the most that it may be.
PROBE_TARGETS = (
    ("one group", "amplification", "device bytes for each byte delivered, one group", 1.05),
    ("system calls", "calls_a_sample", "system calls a sample", 0.01),
    ("overlap", "waiting", "share of time waiting, with compute as long as the I/O", 0.05),
    ("memory", "of_budget", "growth of resident memory over 4 epochs / budget", 1),
)


def number(value: float) -> str:
    for limit, suffix in ((1e6, "M"), (1e3, "k")):
        if value >= limit:
            return f"{value / limit:.3g}{suffix}"
    return f"{value:.3g}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _cell(runs: list[Record]) -> str:
    if not runs:
        return ""
    cpu = Spread.of(1e6 * run.figures["cpu_seconds"] / run.figures["samples"] for run in runs)
    return f"{rates(runs).text(number)}, {number(cpu.median)} µs"


def _rate_table(results: Results, state: str) -> str:
    sets = results.data_sets()
    rows = [[name, *(_cell(results.best(d, state, name)) for d in sets)] for name in NAMES]
    return table(["", *sets], [row for row in rows if any(row[1:])])


def _speed_rows(results: Results) -> Iterator[list[str]]:
    for name, state, rivals, goals in SPEED_TARGETS:
        for data, goal in goals.items():
            ours, theirs = results.best(data, state, name), results.best(data, state, *rivals)
            if not (ours and theirs):
                continue
            ratio = ratios(ours, theirs)
            rival = f"{theirs[0].name} ({theirs[0].setting})".removesuffix(" ()")
            what = f"{name.removeprefix('DLFS, ')}, {state} / {rival}"
            verdict = "yes" if ratio.median >= goal else "**no**"
            yield [what, data, ratio.text(number), f"≥ {goal}", verdict]


def _limit_row(what: str, data: str, values: list[float], limit: float) -> Iterator[list[str]]:
    if values:
        spread = Spread.of(values)
        verdict = "yes" if spread.median <= limit else "**no**"
        yield [what, data, spread.text(number), f"≤ {limit}", verdict]


def _probe_rows(results: Results) -> Iterator[list[str]]:
    for data in results.data_sets():
        runs = [run.figures for run in results.find(data, "cold", CHUNK)]
        values = [run["device_bytes"] / run["bytes"] for run in runs]
        yield from _limit_row("device bytes for each byte delivered", data, values, 1.05)
    for probe, figure, what, limit in PROBE_TARGETS:
        for data in results.data_sets():
            values = [run.figures[figure] for run in results.find(data, "probe", probe)]
            yield from _limit_row(what, data, values, limit)
    lookups = [r for r in results.records if r.name == "lookups"]
    if lookups:
        values = [run.figures["batched_ns"] / run.figures["open_close_ns"] for run in lookups]
        yield from _limit_row("batched lookup / warm open and close", lookups[0].data, values, 0.1)
        for figure, what in (
            ("batched_ns", "batched lookup, ns"),
            ("single_ns", "single lookup, ns"),
            ("open_close_ns", "warm open and close of a loose file, ns"),
        ):
            spread = Spread.of(run.figures[figure] for run in lookups)
            yield [what, "", spread.text(number), "", ""]


def markdown(results: Results) -> str:
    machine = ", ".join(f"{key} {value}" for key, value in results.machine.items())
    parts = [
        f"Machine: {machine}.",
        "Each cell is samples/s, as the median with the range of the rounds, and then CPU time a "
        "sample.",
    ]
    for state, title in STATES.items():
        if any(record.state == state for record in results.records):
            parts += [f"### {title}", _rate_table(results, state)]
    rows = [*_speed_rows(results), *_probe_rows(results)]
    parts += ["### Targets", table(["Figure", "Samples", "Measured", "Target", "Met"], rows)]
    parts += [f"Skipped {name}: {reason}." for name, reason in results.skipped.items()]
    return "\n\n".join(parts) + "\n"
