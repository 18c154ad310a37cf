"""Keeps every ratio to a peer that a run measures, for the summary at its end."""

import json
import statistics
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from tables import print_table

# By table and then by case: the fastest peer's time over ours.
RATIOS: defaultdict[str, dict[str, float]] = defaultdict(dict)


def record(table: str, case: str, ratio: float) -> float:
    RATIOS[table][case] = ratio
    return ratio


def keep_ratios(path: Path) -> dict[str, dict[str, float]]:
    """Puts this run's tables in the file, in place of their namesakes, and returns all it has."""
    ratios = (json.loads(path.read_text()) if path.exists() else {}) | RATIOS
    path.write_text(json.dumps(ratios, indent=1))
    return dict(ratios)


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
        rows = [[table, case, f"{ratio:.2f}x"] for ratio, table, case in slower]
        print_table("Slower than a peer, worst first.", ["Table", "Case", "Ratio"], rows)
    else:
        print("\nNo case is slower than a peer.")
