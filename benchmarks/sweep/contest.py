"""Times one case by every method. There are thousands, so only close ones get many turns."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict

import numpy as np

from processes import WorkerProcess
from race import HOPELESS, Result
from sweep.feature import Case, Feature

TURN_SECONDS = 0.004
# A first call that is longer than this owes little to cold caches, and stands as a sample.
WARM_SECONDS = 0.25
# A ratio below this is timed again, until it has the most turns or has taken the most time.
CLOSE = 1.3
MOST_TURNS = 7
MOST_SECONDS = 1.5

# By our interface.
Results = dict[str, Result]


def settle(
    ours: Sequence[str], heats: Mapping[str, float], time: Callable[[str], float]
) -> Results:
    times = {name: [heat if heat > WARM_SECONDS else time(name)] for name, heat in heats.items()}
    while True:
        medians = {name: statistics.median_low(samples) for name, samples in times.items()}
        peers = {name: seconds for name, seconds in medians.items() if name not in ours}
        fastest = min(peers, key=peers.__getitem__)
        rivals = [name for name in peers if peers[name] < HOPELESS * peers[fastest]]
        turns = max(len(times[name]) for name in ours)
        close = peers[fastest] < CLOSE * max(medians[name] for name in ours)
        affordable = turns < 3 or turns * peers[fastest] < MOST_SECONDS
        if not (close and affordable and turns < MOST_TURNS):
            return {name: Result(medians[name], peers[fastest], fastest) for name in ours}
        for name in [*ours, *rivals]:
            times[name].append(time(name))


def contest(
    workers: Sequence[WorkerProcess], family: str, case: Case, feature: Feature
) -> dict[str, Results]:
    """The results for "repeat" and, if a graph is prepared, "first". Empty if no peer can run."""
    owners: dict[str, WorkerProcess] = {}
    for worker in workers:
        for name in worker.ask("set_case", family, asdict(case)):
            if owners.setdefault(name, worker) is not worker:
                raise ValueError(f"{case}: two methods are named {name}")
    ours = [name for name, worker in owners.items() if worker.library == "nearhop"]
    if len(ours) in (0, len(owners)):
        return {}
    checks = {name: worker.ask("check", name) for name, worker in owners.items()}
    for name, (_, _, digest) in checks.items():
        np.testing.assert_allclose(
            digest,
            checks[ours[0]][2],
            feature.tolerance,
            feature.tolerance,
            err_msg=f"{case}: {name}",
        )

    def timer(request: str) -> Callable[[str], float]:
        return lambda name: float(owners[name].ask(request, name, TURN_SECONDS))

    # A library may put off some preparing until its first call, so that is no sample of a repeat.
    results = {"repeat": settle(ours, dict.fromkeys(owners, 0.0), timer("time_repeat"))}
    if feature.prepares:
        heats = {name: prepare + call for name, (prepare, call, _) in checks.items()}
        results["first"] = settle(ours, heats, timer("time_first"))
    return results
