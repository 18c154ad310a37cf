"""Times one case in every library by turns, once their results are seen to agree."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ledger import FIGURES, Figure
from processes import WorkerProcess
from profiler import Profiler
from tables import milliseconds, print_table

TOLERANCE = 1e-3
ROUNDS = 5
TURN_SECONDS = 0.04
PROFILE_SECONDS = 0.2
# A peer that is this much slower than another at both of its first two calls is not timed further.
HOPELESS = 1.5
# Nor is a call longer than this repeated in every round.
LONG_SECONDS = 2


@dataclass(frozen=True)
class Result:
    ours: float
    peer: float
    peer_name: str
    profile: str = ""

    @property
    def ratio(self) -> float:
        return self.peer / self.ours

    def figure(self, share_of_limit: float = 0) -> Figure:
        return Figure(self.ratio, self.ours, self.peer_name, share_of_limit, self.profile)


def profile_of(worker: WorkerProcess, method: str) -> str:
    if not Profiler.is_wanted:
        return ""
    profiler = Profiler([worker.process.pid])
    profiler.watch(method, lambda: worker.ask("time", method, PROFILE_SECONDS))
    return profiler.finish()[method]


def race(workers: Sequence[WorkerProcess], *request: Any) -> Result:
    """The first worker is ours. `request` makes each set up its methods, and return their names."""
    owners = {name: worker for worker in workers for name in worker.ask(*request)}
    expected = workers[0].ask("first_call", "nearhop")[1]
    best = {}
    for name, worker in owners.items():
        first, digest = worker.ask("first_call", name)
        np.testing.assert_allclose(digest, expected, rtol=TOLERANCE, atol=TOLERANCE, err_msg=name)
        best[name] = min(first, worker.ask("time", name, TURN_SECONDS))
    del best["nearhop"]
    medians = take_turns(
        ["nearhop"], best, lambda name: owners[name].ask("time", name, TURN_SECONDS)
    )
    ours = medians.pop("nearhop")
    fastest = min(medians, key=medians.__getitem__)
    profile = profile_of(workers[0], "nearhop") if ours > medians[fastest] else ""
    return Result(ours, medians[fastest], fastest, profile)


def take_turns(
    ours: Sequence[str], heats: Mapping[str, float], time: Callable[[str], float]
) -> dict[str, float]:
    """Median times of our methods, and of the peers that have a chance by their times so far."""
    best = min(heats.values(), default=0)
    rivals = [name for name in heats if heats[name] < HOPELESS * best]
    times: dict[str, list[float]] = {name: [] for name in [*ours, *rivals]}
    for _ in range(ROUNDS if best < LONG_SECONDS else 3):
        for name, samples in times.items():
            samples.append(time(name))
    return {name: statistics.median(samples) for name, samples in times.items()}


def print_results(title: str, results: Mapping[str, Mapping[Any, Result]]) -> None:
    """A row for each graph, and a column for each of its cases."""
    figures = {
        f"{graph}, {column}": result.figure()
        for graph, row in results.items()
        for column, result in row.items()
    }
    FIGURES[title] |= figures
    ratios = [figure.ratio for figure in figures.values()]
    columns = list(dict.fromkeys(column for row in results.values() for column in row))
    rows = [
        [
            graph,
            *(
                f"{row[c].ratio:.1f}x {milliseconds(row[c].ours)}" if c in row else ""
                for c in columns
            ),
            ", ".join(sorted({result.peer_name for result in row.values()})),
        ]
        for graph, row in results.items()
    ]
    summary = f"**{statistics.geometric_mean(ratios):.2f}x** (least {min(ratios):.2f}x)"
    print_table(
        f"{title}: {summary}. Ratio, and our time in ms.",
        ["Graph", *map(str, columns), "Fastest peer"],
        rows,
    )
