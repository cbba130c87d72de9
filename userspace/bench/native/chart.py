"""The benchmark's chart: cold samples/s of each contender, a panel for each data set."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from native.contenders import CHUNK, EXACT, FIO_BANDWIDTH, LOOSE, PEERS
from native.report import number
from native.results import Results, rates

NAMES = (CHUNK, EXACT, *PEERS, LOOSE)
OURS, THEIRS, INK = "#1f6fb2", "#a9b1ba", "#333333"


def _draw_panel(axes: Axes, results: Results, data: str) -> None:
    widest = 0.0
    for row, name in enumerate(NAMES):
        if not (runs := results.best(data, "cold", name)):
            continue
        spread = rates(runs)
        axes.barh(row, spread.median, height=0.7, color=OURS if name in (CHUNK, EXACT) else THEIRS)
        axes.plot([spread.least, spread.most], [row, row], color=INK, linewidth=0.8)
        axes.text(spread.most, row, f" {number(spread.median)}", va="center", fontsize=9)
        widest = max(widest, spread.most)
    if limit := results.best(data, "cold", FIO_BANDWIDTH):
        device = rates(limit).median
        axes.plot([device, device], [0.6, len(NAMES) - 1.3], color=INK, ls=":", linewidth=0.8)
        axes.text(device, len(NAMES) - 1, "fio", ha="center", va="center", fontsize=9)
        widest = max(widest, device)
    axes.set_xlim(0, 1.3 * widest or 1)
    axes.set_xticks([])
    axes.tick_params(left=False)
    axes.set_title(data.replace("KiB", " KiB").replace("2B", "2 B"), loc="left", fontsize=11)
    for side in ("top", "right", "bottom"):
        axes.spines[side].set_visible(False)


def draw(results: Results, path: Path) -> None:
    sets = results.data_sets()
    figure = Figure(figsize=(1.6 + 2.2 * len(sets), 3.1), layout="constrained")
    panels = figure.subplots(1, len(sets), sharey=True, squeeze=False)[0]
    for axes, data in zip(panels, sets, strict=True):
        _draw_panel(axes, results, data)
    panels[0].set_yticks(range(len(NAMES)), NAMES)
    panels[0].invert_yaxis()
    figure.suptitle("Samples/s in a cold, shuffled epoch (median and range)", x=0.01, ha="left")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dlfs"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
