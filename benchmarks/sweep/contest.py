"""Times one case by every method. There are thousands, so only close ones get many turns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict

import numpy as np

from processes import WorkerProcess
from race import HOPELESS, Result
from sweep.feature import Case, Feature

TURN_SECONDS = 0.004
# A first call that is longer than this owes little to cold caches, and stands as a sample.
WARM_SECONDS = 0.25
# A call this short gets a second turn. A close race gets more, for both sides.
SHORT_SECONDS = 0.02
CLOSE = 1.15
MOST_TURNS = 5
MOST_SECONDS = 1.0

# By our interface.
Results = dict[str, Result]


def settle(
    ours: Sequence[str], heats: Mapping[str, float], time: Callable[[str], float]
) -> Results:
    """Each method's best turn counts: in some, Linux wakes both of its threads on one core."""
    best = {name: heat if heat > WARM_SECONDS else time(name) for name, heat in heats.items()}
    peers = [name for name in best if name not in ours]
    for turns in range(1, MOST_TURNS):
        to_beat = min(best[name] for name in peers)
        behind = [name for name in ours if to_beat < CLOSE * best[name]]
        again = [name for name in best if turns == 1 and best[name] < SHORT_SECONDS]
        if behind and (turns == 1 or turns * to_beat < MOST_SECONDS):
            again += [*behind, *(name for name in peers if best[name] < HOPELESS * to_beat)]
        for name in dict.fromkeys(again):
            best[name] = min(best[name], time(name))
    fastest = min(peers, key=best.__getitem__)
    return {name: Result(best[name], best[fastest], fastest) for name in ours}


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
