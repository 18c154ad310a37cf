"""Draws the ratios of every table on one axis."""

import statistics
from pathlib import Path

import numpy as np

from ledger import Figures

BAR, INK, GRID = "#3b78b5", "#1b1f24", "#dde1e6"
TICKS = (0.1, 0.3, 1, 2, 5, 10, 30, 100)


def draw_chart(figures: Figures, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 0.9 + 0.22 * len(figures)), layout="constrained")
    axes = figure.subplots()
    for row, cases in enumerate(figures.values()):
        ratios = [case.ratio for case in cases.values()]
        least, lower, upper, most = np.quantile(ratios, [0, 0.25, 0.75, 1])
        mean = statistics.geometric_mean(ratios)
        axes.hlines(row, least, most, BAR, linewidth=1)
        axes.hlines(row, lower, upper, BAR, linewidth=6)
        axes.plot(mean, row, "o", color=INK, markersize=4)
        axes.text(1.01, row, f"{mean:.1f}x", transform=axes.get_yaxis_transform(), va="center")
    axes.axvline(1, color=INK, linewidth=1)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.set_yticks(range(len(figures)), list(figures), fontsize=9)
    axes.set_ylim(len(figures) - 0.4, -0.6)
    axes.minorticks_off()
    axes.grid(axis="x", color=GRID)
    axes.set_axisbelow(True)
    figure.supxlabel("The fastest peer's time over ours: range, middle half and geometric mean")
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearhop"}):
        figure.savefig(path, metadata={"Date": None})
