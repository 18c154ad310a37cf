"""Keeps every ratio to a peer that a run measures, for the summary at its end."""

import csv
import statistics
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from tables import print_table

# By table and then by case: the fastest peer's time over ours.
RATIOS: defaultdict[str, dict[str, float]] = defaultdict(dict)
# What else is known of a table's case: its time, its share of the limit, and its profile.
DETAILS: dict[tuple[str, str], str] = {}


def record(table: str, case: str, ratio: float) -> float:
    RATIOS[table][case] = ratio
    return ratio


def load_ratios(path: Path) -> None:
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            record(row["table"], row["case"], float(row["ratio"]))
            DETAILS[row["table"], row["case"]] = row["details"]


def save_ratios(path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["table", "case", "ratio", "details"])
        for table, cases in RATIOS.items():
            for case, ratio in cases.items():
                writer.writerow([table, case, ratio, DETAILS.get((table, case), "")])


def print_summary(ratios: Mapping[str, Mapping[str, float]]) -> None:
    rows = [
        [
            table,
            f"{len(cases):,}",
            f"{statistics.geometric_mean(cases.values()):.2f}x",
            f"{min(cases.values()):.2f}x",
            str(sum(ratio < 1 for ratio in cases.values())),
        ]
        for table, cases in ratios.items()
    ]
    header = ["Table", "Cases", "Geometric mean", "Least", "Below 1x"]
    print_table("All tables, beside the fastest peer of each case.", header, rows)
    slower = sorted(
        (ratio, table, case)
        for table, cases in ratios.items()
        for case, ratio in cases.items()
        if ratio < 1
    )
    if slower:
        rows = [
            [table, case, f"{ratio:.2f}x", DETAILS.get((table, case), "")]
            for ratio, table, case in slower
        ]
        header = ["Table", "Case", "Ratio", "Our time and profile"]
        print_table("Slower than a peer, worst first.", header, rows)
    else:
        print("\nNo case is slower than a peer.")
