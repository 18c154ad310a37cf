"""The one table. Every row is there from the start, so what never ran shows as such."""

import dataclasses
import json
import statistics
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from tables import format_table, milliseconds


class Status(Enum):
    PASSED = "passed"  # of a case: the results agree, and it was timed
    FAILED = "FAILED"
    SKIPPED = "skipped"
    NO_TIME = "no time"
    NO_PEER = "no peer"  # timed, but with nothing to compare it with
    MET = "met"
    MISSED = "MISSED"


@dataclass(frozen=True)
class Figures:
    """In seconds."""

    ours: float
    first_call: float
    preparation: float | None = None
    unscheduled: float | None = None
    bandwidth_share: float | None = None
    peer_name: str = ""
    peer: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.peer and self.peer / self.ours

    def cells(self) -> list[str]:
        times = (self.ours, self.unscheduled, self.first_call, self.preparation)
        return [
            *("" if seconds is None else milliseconds(seconds) for seconds in times),
            f"{self.bandwidth_share:.0%}" if self.bandwidth_share else "",
            f"{milliseconds(self.peer)} {self.peer_name}" if self.peer else "",
        ]


@dataclass(frozen=True)
class Row:
    status: Status
    note: str = ""
    figures: Figures | None = None
    ratio: float | None = None
    # The targets that it counts towards, and what only the JSON file has room for.
    targets: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)


SCHEDULED = "spmm, shuffled and scheduled"
TARGETS = {
    "spmm": 1.3,
    SCHEDULED: 2,
    "sddmm": 2,
    "spgemm": 2,
    "attention": 4,
    "epoch": 2,
    "narrow": 1.3,
    "blas": 1.3,
    "mixed": 2,
}
HEADER = ("Case", "Ours", "Unscheduled", "First", "Prepare", "Share", "Fastest peer", "Ratio")
LEGEND = (
    "Times are in ms, in float32 unless a type is named; against int8, peers use float16. First: "
    "the first call on a new graph. Prepare: the longest delay in later calls, which is the row "
    "schedule. Share: of the copy's bandwidth, if each array moved once."
)
NOT_A_GPU = "A REHEARSAL: NO GPU WAS USED, AND THESE ARE NOT GPU FIGURES."
LONGEST_NOTE = 120


def summary_of(rows: list[Row], target: float) -> Row:
    """A target is met by its geometric mean, if no case is slower than its peer or has failed."""
    ratios = [row.ratio for row in rows if row.ratio]
    statuses = {row.status for row in rows}
    if not ratios:
        reasons = (Status.FAILED, Status.NO_TIME, Status.NO_PEER)
        return Row(next((status for status in reasons if status in statuses), Status.SKIPPED))
    mean = statistics.geometric_mean(ratios)
    is_met = mean >= target and min(ratios) >= 1 and Status.FAILED not in statuses
    note = f"{len(ratios)} of {len(rows)} cases; least {min(ratios):.2f}x"
    if partial := sum(bool(row.ratio and row.details.get("left_out")) for row in rows):
        note += f"; {partial} with peers left out"
    return Row(Status.MET if is_met else Status.MISSED, note, ratio=mean)


@dataclass
class Report:
    rows: dict[str, Row] = field(default_factory=dict)
    versions: list[str] = field(default_factory=list)
    has_gpu: bool = False
    is_rehearsal: bool = False

    def all_rows(self) -> dict[str, Row]:
        rows = self.rows.copy()
        for name, target in TARGETS.items():
            counted = [row for row in rows.values() if name in row.targets]
            if counted or (name == SCHEDULED and any("spmm" in r.targets for r in rows.values())):
                rows[f"mean of {name}, target {target}x"] = summary_of(counted, target)
        return rows

    def status_of(self, row: Row) -> str:
        """Only a GPU can pass."""
        is_verdict = row.status in (Status.PASSED, Status.MET, Status.MISSED)
        return "rehearsed" if is_verdict and not self.has_gpu else row.status.value

    def succeeded(self) -> bool:
        return self.has_gpu and all(row.status != Status.FAILED for row in self.all_rows().values())

    def table(self) -> str:
        rows = self.all_rows()
        cells = [
            [
                name,
                *(row.figures.cells() if row.figures else [""] * 6),
                f"{row.ratio:.2f}x" if row.ratio else "",
                self.status_of(row),
                " ".join(row.note.replace("|", "/").split())[:LONGEST_NOTE],
            ]
            for name, row in rows.items()
        ]
        counts = Counter(map(self.status_of, rows.values()))
        verdict = ", ".join(f"{count} {status}" for status, count in counts.items())
        # The verdict and the device come last, where they survive a cut log.
        notes = ["; ".join([verdict, *self.versions]) + "."]
        if not self.has_gpu:
            notes.append(NOT_A_GPU if self.is_rehearsal else "NO GPU WAS FOUND.")
        title = " ".join([*notes[1:], LEGEND])
        return "\n\n".join([format_table(title, [*HEADER, "Status", "Note"], cells), *notes])

    def save(self, folder: Path) -> None:
        rows = {
            name: dataclasses.asdict(row) | {"status": self.status_of(row)}
            for name, row in self.all_rows().items()
        }
        results = {"gpu": self.has_gpu, "versions": self.versions, "rows": rows}
        (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
        (folder / "table.md").write_text(self.table() + "\n")
