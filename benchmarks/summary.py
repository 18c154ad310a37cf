"""Ends a run: a row for each table, and each case that is slower than a peer."""

import csv
import statistics
from pathlib import Path

from ledger import Figures
from limits import LIMITS, limit_of
from tables import milliseconds, print_table

SLOWER = ("Table", "Case", "Ratio", "Ours, ms", "Peer", "Share of machine", "Limit", "Profile")


def slower_cases(figures: Figures) -> list[list[str]]:
    """Worst first."""
    slower = sorted(
        (figure.ratio, table, case)
        for table, cases in figures.items()
        for case, figure in cases.items()
        if figure.ratio < 1
    )
    rows = []
    for ratio, table, case in slower:
        figure = figures[table][case]
        time = milliseconds(figure.seconds) if figure.seconds else ""
        share = f"{figure.share_of_limit:.0%}" if figure.share_of_limit else ""
        limit = limit_of(table, case, figures[table]).name
        rows.append([table, case, f"{ratio:.3f}", time, figure.peer, share, limit, figure.profile])
    return rows


def save_slower_cases(figures: Figures, path: Path) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([SLOWER, *slower_cases(figures)])


def spread(ratios: list[float]) -> list[str]:
    return [f"{len(ratios):,}", f"{statistics.geometric_mean(ratios):.2f}x", f"{min(ratios):.2f}x"]


def print_summary(figures: Figures) -> None:
    ratios = {table: [case.ratio for case in cases.values()] for table, cases in figures.items()}
    ratios["All"] = [ratio for of_table in ratios.values() for ratio in of_table]
    print_table(
        "All tables, beside the fastest peer of each case.",
        ["Table", "Cases", "Geometric mean", "Least", "Below 1x"],
        [[table, *spread(own), f"{sum(r < 1 for r in own):,}"] for table, own in ratios.items()],
    )
    slower = slower_cases(figures)
    if not slower:
        print("\nNo case is slower than a peer.")
        return
    ratio, limit = SLOWER.index("Ratio"), SLOWER.index("Limit")
    held = {known: [float(r[ratio]) for r in slower if r[limit] == known.name] for known in LIMITS}
    print_table(
        "What holds the cases that are slower than a peer.",
        ["Limit", "Cases", "Geometric mean", "Least", "Why"],
        [[known.name, *spread(own), known.why] for known, own in held.items() if own],
    )
    print_table("Slower than a peer, worst first.", SLOWER, slower)
