"""SpMM from Python, beside each peer, on every graph and width of the suite."""

import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from processes import WorkerProcess
from spmm_contenders import KINDS
from suite import Suite
from tables import milliseconds, print_table

ROUNDS = 5
TURN_SECONDS = 0.04
# A peer that is this much slower than another at both of its first two calls is not timed further.
HOPELESS = 1.5


@dataclass(frozen=True)
class Result:
    ours: float
    peer: float
    peer_name: str

    @property
    def ratio(self) -> float:
        return self.peer / self.ours


def measure(workers: Sequence[WorkerProcess], width: int) -> Result:
    """The first worker is ours."""
    owners = {name: worker for worker in workers for name in worker.ask("set_width", width)}
    expected = workers[0].ask("first_call", "nearhop")[1]
    best = {}
    for name, worker in owners.items():
        first, digest = worker.ask("first_call", name)
        np.testing.assert_allclose(digest, expected, rtol=1e-3, atol=1e-3, err_msg=name)
        best[name] = min(first, worker.ask("time", name, TURN_SECONDS))
    del best["nearhop"]
    rivals = [name for name in best if best[name] < HOPELESS * min(best.values())]

    times: dict[str, list[float]] = {name: [] for name in ["nearhop", *rivals]}
    for _ in range(ROUNDS):
        for name, samples in times.items():
            samples.append(owners[name].ask("time", name, TURN_SECONDS))
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    fastest = min(rivals, key=medians.__getitem__)
    return Result(medians["nearhop"], medians[fastest], fastest)


def print_kind(kind: str, results: dict[str, dict[int, Result]], widths: Sequence[int]) -> None:
    ratios = [result.ratio for row in results.values() for result in row.values()]
    title = (
        f"SpMM, {KINDS[kind]}: **{statistics.geometric_mean(ratios):.2f}x** "
        f"(least {min(ratios):.2f}x). Ratio, and our time in ms, by width."
    )
    rows = [
        [
            graph,
            *(f"{result.ratio:.1f}x {milliseconds(result.ours)}" for result in row.values()),
            ", ".join(sorted({result.peer_name for result in row.values()})),
        ]
        for graph, row in results.items()
    ]
    print_table(title, ["Graph", *map(str, widths), "Fastest peer"], rows)


def costs_of(ours: WorkerProcess, path: str, bandwidth: float) -> list[str]:
    """A row of the table of first calls and of the machine's limit, for a sum at width 128."""
    width = 128
    ours.ask("load", path)
    from_edges, from_csr = (ours.ask("prepare", kind) for kind in ("shuffled", "sum"))
    ours.ask("set_width", width)
    calls = [ours.ask("time", "nearhop", 0) for _ in range(4)]
    steady = ours.ask("time", "nearhop", 0.5)
    arrays = np.load(path)
    nodes, edges = len(arrays["offsets"]) - 1, len(arrays["src"])
    unavoidable = 4 * (2 * nodes * width + edges + nodes)
    times = (from_csr, from_edges, calls[0], max(max(calls[1:]) - steady, 0), steady)
    return [
        *map(milliseconds, times),
        f"{4 * edges * width / steady / 1e9:.0f}",
        f"{unavoidable / bandwidth / steady:.0%}",
    ]


def run(
    suite: Suite,
    workers: Sequence[WorkerProcess],
    graphs: Sequence[str],
    kinds: Sequence[str],
    widths: Sequence[int],
    bandwidth: float,
) -> None:
    results: dict[str, dict[str, dict[int, Result]]] = {kind: {} for kind in kinds}
    costs = []
    for graph in graphs:
        path = str(suite.csr(graph))
        costs.append([graph, *costs_of(workers[0], path, bandwidth)])
        for worker in workers:
            worker.ask("load", path)
        for kind in kinds:
            print(f"timing {kind} on {graph}", file=sys.stderr)
            for worker in workers:
                worker.ask("prepare", kind)
            results[kind][graph] = {width: measure(workers, width) for width in widths}
    for kind in kinds:
        print_kind(kind, results[kind], widths)
    header = ["Graph", "From CSR", "From shuffled edges", "First call", "Schedule", "Steady call"]
    print_table(
        "What a new graph costs, in ms, and how near the limit a sum at width 128 is.",
        [*header, "Gathered GB/s", "Share of limit"],
        costs,
    )
