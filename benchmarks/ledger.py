"""Keeps every ratio to a peer that a run measures, for the summary at its end."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Figure:
    # The fastest peer's time over ours.
    ratio: float
    seconds: float = 0
    peer: str = ""
    # The least time that the case's bytes or arithmetic need on this machine, over ours.
    share_of_limit: float = 0
    profile: str = ""


# By table and then by case.
Figures = Mapping[str, Mapping[str, Figure]]
FIGURES: defaultdict[str, dict[str, Figure]] = defaultdict(dict)


def record(table: str, case: str, ratio: float) -> float:
    FIGURES[table][case] = Figure(ratio)
    return ratio


def load_figures(path: Path) -> None:
    for table, cases in json.loads(path.read_text()).items():
        FIGURES[table] |= {case: Figure(**fields) for case, fields in cases.items()}


def save_figures(path: Path) -> None:
    path.write_text(json.dumps(FIGURES, default=asdict))
