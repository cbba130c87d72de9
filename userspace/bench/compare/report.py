"""One self-contained HTML page, and a digest for the terminal."""

import base64
import io
from collections.abc import Callable, Iterable, Sequence
from html import escape

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from compare import plan
from compare.summary import Entry, cores_to_saturate, grouped

BED_TITLES = {
    "rdma/kernel": "Guest: soft RoCE, the kernel's target",
    "tcp/kernel": "Guest: TCP, the kernel's target",
    "rdma/spdk": "Guest: soft RoCE, SPDK's target",
    "tcp/spdk": "Guest: TCP, SPDK's target",
    plan.SLOW_DISK: "Guest: soft RoCE, the kernel's target, a throttled disk",
    plan.LOOPBACK: "Native: loopback TCP, SPDK's target",
    plan.OWN: "Your devices",
}
PALETTE = (
    "#1f6fb2 #17becf #e8710a #86b6df #f5b57c #2e8b3d #7a4fa3 #c2185b "
    "#8c6d31 #b79ad6 #b5b52a #dbdb8d #444444 #999999 #c62828"
)
COLOURS = dict(zip(plan.CONTENDERS, PALETTE.split(), strict=True))
# Heading, figure, and the factor that gives the heading's unit.
COLUMNS = (
    ("MB/s", "bytes_per_second", 1e-6),
    ("batch p50, ms", "median_batch_seconds", 1e3),
    ("batch p99, ms", "p99_batch_seconds", 1e3),
    ("process CPU, µs", "cpu_seconds_per_sample", 1e6),
    ("machine CPU, µs", "machine_cpu_seconds_per_sample", 1e6),
    ("commands", "commands_per_sample", 1),
    ("device bytes", "device_bytes_per_sample", 1),
    ("system calls", "system_calls_per_sample", 1),
)
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 72em; margin: 2em auto;
       padding: 0 1em }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc }
img { max-width: 100% }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { padding: .2em .7em; text-align: right; border-bottom: 1px solid #e4e4e4 }
tr > :nth-child(-n+2), .text td, .text th { text-align: left }
summary { cursor: pointer; color: #1f6fb2 }
"""
METHOD = """Contenders take turns within each round, and one consumer checks every byte against the
source files. Figures are medians, with the least and most in brackets. CPU time, commands, device
bytes and system calls are for one sample. Machine CPU adds kernel threads, interrupts, and a target
that runs on the same machine. Paths that do not read ahead are timed in batches of 16 at most,
over a cold epoch or, if that is long, its start. † marks an SPDK poller that had no core to itself.
A guest without KVM is emulated: compare its times only with each other, and trust its counts."""


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def ranged(spread: dict[str, float]) -> str:
    return f"{number(spread['median'])} ({number(spread['least'])}–{number(spread['most'])})"


def name_of(row: Entry) -> str:
    return str(row["contender"]) + " †" * bool(row["contended"])


def table(headings: Sequence[str], lines: Iterable[Sequence[str]], kind: str = "figures") -> str:
    head = "".join(f"<th>{escape(text)}</th>" for text in headings)
    body = ("".join(f"<td>{escape(text)}</td>" for text in line) for line in lines)
    rows = "\n".join(f"<tr>{cells}</tr>" for cells in (head, *body))
    return f'<div><table class="{kind}">{rows}</table></div>'


def _draw(axes: Axes, rows: list[Entry], figure: str, factor: Callable[[Entry], float]) -> None:
    """Points, not bars, since the scale may be logarithmic."""
    labels = list(dict.fromkeys(row["label"] for row in rows))
    names = [name for name in plan.CONTENDERS if any(row["contender"] == name for row in rows)]
    step, values = min(0.8 / len(names), 0.12), []
    in_order = sorted(rows, key=lambda row: names.index(row["contender"]))
    for row in (row for row in in_order if figure in row):
        value = row[figure]
        least, middle, most = (
            (value[key] if isinstance(value, dict) else value) * factor(row)
            for key in ("least", "median", "most")
        )
        x = labels.index(row["label"]) + step * (
            names.index(row["contender"]) - len(names) / 2 + 0.5
        )
        axes.plot([x, x], [least, most], color=COLOURS[row["contender"]], linewidth=1)
        axes.plot([x], [middle], "o", color=COLOURS[row["contender"]], label=name_of(row))
        values += [least, most]
    if values and min(values) > 0 and max(values) > 10 * min(values):
        axes.set_yscale("log")
        if max(values) < 200 * min(values):
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    else:
        axes.set_ylim(0, 1.1 * max(values, default=1))
    axes.yaxis.set_major_formatter(lambda value, _: number(value))
    axes.yaxis.set_minor_formatter("")
    axes.set_xticks(range(len(labels)), labels)
    axes.set_xlim(-0.5, len(labels) - 0.5)
    for edge in range(1, len(labels)):
        axes.axvline(edge - 0.5, color="#dddddd", linewidth=0.8)
    axes.grid(axis="y", color="#eeeeee")
    for side in ("top", "right"):
        axes.spines[side].set_visible(False)


def _megabytes(row: Entry) -> float:
    """Of one sample."""
    return float(row["bytes_per_second"] / row["samples_per_second"]["median"] / 1e6)


def chart(sweep: plan.Sweep, rows: list[Entry]) -> str:
    rate, cpu = "samples_per_second", "machine_cpu_seconds_per_sample"
    panels: list[tuple[str, str, Callable[[Entry], float]]]
    # Across sizes, figures for one sample lie so far apart that the paths would look alike.
    if sweep.axis == "sample size":
        panels = [("MB/s", rate, _megabytes)]
        panels += [("machine CPU a MB, ms", cpu, lambda row: 1e3 / _megabytes(row))]
    else:
        panels = [
            ("samples/s", rate, lambda _: 1),
            ("machine CPU a sample, µs", cpu, lambda _: 1e6),
        ]
    panels = [panel for panel in panels if any(panel[1] in row for row in rows)]
    figure = Figure(figsize=(11, 3.2))
    figure.subplots_adjust(left=0.08, right=0.8, top=0.9, bottom=0.16, wspace=0.22)
    for axes, (title, name, factor) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        _draw(axes, rows, name, factor)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_xlabel(sweep.axis)
    handles, names = figure.axes[0].get_legend_handles_labels()
    legend = dict(zip(names, handles, strict=True))
    figure.legend(legend.values(), legend.keys(), loc="center right", frameon=False, fontsize=9)
    image = io.BytesIO()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(image, format="svg")
    source = base64.b64encode(image.getvalue()).decode()
    return f'<img alt="{escape(sweep.title)}" src="data:image/svg+xml;base64,{source}">'


def figures_table(sweep: plan.Sweep, rows: list[Entry]) -> str:
    columns = [column for column in COLUMNS if any(row.get(column[1]) for row in rows)]
    lines = [
        [row["label"], name_of(row), ranged(row["samples_per_second"])]
        + [number(row[name] * factor) if name in row else "" for _, name, factor in columns]
        for row in rows
    ]
    return table([sweep.axis, "path", "samples/s", *(column[0] for column in columns)], lines)


def section(name: str, summary: list[Entry]) -> Iterable[str]:
    sweep = plan.SWEEPS[name]
    yield f'<h2 id="{name}">{escape(sweep.title)}</h2>'
    by_bed = grouped(summary, "bed")
    for bed in (bed for bed in BED_TITLES if (bed,) in by_bed):
        rows = by_bed[bed,]
        if all(row["label"].isdecimal() for row in rows):
            rows.sort(key=lambda row: int(row["label"]))
        yield f"<h3>{escape(BED_TITLES[bed])}</h3>{chart(sweep, rows)}"
        if name == "cores" and (fewest := cores_to_saturate(rows)):
            lines = [[path, str(cores or "not reached")] for path, cores in fewest.items()]
            yield table(["path", "cores for 90% of the raw device"], lines)
        yield f"<details><summary>All figures</summary>{figures_table(sweep, rows)}</details>"


def verdict_lines(document: Entry) -> list[list[str]]:
    return [
        [
            BED_TITLES[verdict["bed"]] + " †" * verdict["contended"],
            verdict["label"],
            ranged(verdict["rate_ratio"]),
            ranged(verdict["cpu_ratio"]),
            "not judged" if document["is_quick"] else "met" if verdict["is_met"] else "missed",
        ]
        for verdict in document["verdicts"]
    ]


def skipped_lines(document: Entry) -> list[list[str]]:
    return [
        [
            ", ".join(dict.fromkeys(e[key] for e in entries))
            for key in ("sweep", "contender", "reason")
        ]
        for entries in grouped(document["skipped"], "reason").values()
    ]


def page(document: Entry) -> str:
    by_sweep = grouped(document["summary"], "sweep")
    sweeps = [name for name in plan.SWEEPS if (name,) in by_sweep]
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>DLFS: kernel or SPDK</title><style>{STYLE}</style><h1>Kernel or SPDK?</h1>",
        "<p><b>A quick run checks results only. Its times mean nothing.</b>" * document["is_quick"],
        f"<p>{escape(document['date'])}; {document['mebibytes_of_each_size']} MiB of each size.",
        escape(METHOD),
        "<p>" + " · ".join(f'<a href="#{name}">{name}</a>' for name in sweeps),
    ]
    if document["verdicts"]:
        headings = ["bed", "samples of", "samples/s", "machine CPU", "goal"]
        parts.append("<h2>The library through the mount, over the library on SPDK</h2>")
        parts.append("<p>The goal is 0.95 of SPDK's rate, and less CPU on the throttled disk.")
        parts.append(table(headings, verdict_lines(document)))
    for name in sweeps:
        parts += section(name, by_sweep[name,])
    if document["skipped"]:
        parts += [
            "<h2>Left out</h2>",
            table(["sweep", "path", "why"], skipped_lines(document), "text"),
        ]
    machines = [[bed, "; ".join(facts.values())] for bed, facts in document["machines"].items()]
    parts.append("<h2>Machines and versions</h2>")
    parts.append(table(["of", ""], [*machines, *document["versions"].items()], "text"))
    return "\n".join([*parts, "</html>\n"])


def digest(document: Entry) -> str:
    lines = [
        f"{bed}, {size}: the mount has {rate} of SPDK's rate at {cpu} of its CPU: {goal}"
        for bed, size, rate, cpu, goal in verdict_lines(document)
    ]
    lines += [f"Left out of {sweeps}: {who}: {why}" for sweeps, who, why in skipped_lines(document)]
    return "\n".join(lines)
