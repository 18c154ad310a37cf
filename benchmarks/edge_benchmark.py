"""SDDMM, edge softmax and attention from Python, beside each peer, on every graph of the suite."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import numpy as np

from edge_contenders import MAX_MESSAGE_BYTES
from processes import WorkerProcess
from race import Result, print_results, race
from suite import Suite

TABLES = ("sddmm", "softmax", "attention")
ORDERS = {False: "edges in CSR order", True: "edges in random order"}
ATTENTION = (("dot", 1, 64), ("gat", 4, 32), ("gatv2", 4, 16))

# By column of the table: the op, the number of heads, and their width.
Cases = dict[str, tuple[str, int, int]]


def tables_for(name: str, widths: Sequence[int]) -> list[tuple[str, bool, Cases]]:
    """The title of each, whether its edges are shuffled, and its cases."""
    if name == "attention":
        cases = {f"{op} {heads} x {width}": (op, heads, width) for op, heads, width in ATTENTION}
        return [("Attention, forward and backward, through torch", False, cases)]
    if name == "sddmm":
        title, cases = "SDDMM dot by width", {str(width): (name, 1, width) for width in widths}
    else:
        title, cases = "Edge softmax by heads", {str(n): (name, n, 1) for n in (1, 4, 8)}
    return [(f"{title}, {order}", shuffled, cases) for shuffled, order in ORDERS.items()]


def run(
    suite: Suite,
    start_workers: Callable[[], AbstractContextManager[Sequence[WorkerProcess]]],
    graphs: Sequence[str],
    name: str,
    widths: Sequence[int],
) -> None:
    for title, shuffled, cases in tables_for(name, widths):
        results: dict[str, dict[str, Result]] = {graph: {} for graph in graphs}
        for graph in graphs:
            print(f"timing {name} on {graph}", file=sys.stderr)
            path = suite.csr(graph)
            num_edges = np.load(path)["offsets"][-1].item()
            # For GATv2 both peers store edges x features, and they are in memory together.
            feasible = [
                (column, {"op": op, "heads": heads, "width": width})
                for column, (op, heads, width) in cases.items()
                if op != "gatv2" or 4 * num_edges * heads * width < MAX_MESSAGE_BYTES / 2
            ]
            # The peers' allocator keeps all that it has had, which attention makes gigabytes.
            for group in [[case] for case in feasible] if name == "attention" else [feasible]:
                with start_workers() as workers:
                    for column, case in group:
                        whole = case | {"path": str(path), "shuffled": shuffled}
                        results[graph][column] = race(workers, "set_case", "edge_contenders", whole)
        print_results(title, results)
