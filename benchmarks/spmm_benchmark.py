"""SpMM from Python, beside each peer, on every graph and width of the suite."""

import sys
from collections.abc import Sequence

import numpy as np

from processes import WorkerProcess
from race import Result, print_results, race
from spmm_contenders import KINDS
from suite import Suite
from tables import milliseconds, print_table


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
            results[kind][graph] = {width: race(workers, "set_width", width) for width in widths}
    for kind in kinds:
        print_results(f"SpMM, {KINDS[kind]}", results[kind])
    header = ["Graph", "From CSR", "From shuffled edges", "First call", "Schedule", "Steady call"]
    print_table(
        "What a new graph costs, in ms, and how near the limit a sum at width 128 is.",
        [*header, "Gathered GB/s", "Share of limit"],
        costs,
    )
