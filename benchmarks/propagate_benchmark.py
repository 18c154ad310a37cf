"""propagate() with an MLP as its message, beside PyG's MessagePassing, on `products`."""

import math
import sys

import numpy as np

from ledger import record
from processes import WorkerProcess, physical_memory, started_workers
from race import race
from suite import Suite
from tables import milliseconds, print_table

WIDTH = 64
# What PyG takes for each edge, by whether its allocator is the one that keeps freed memory.
PYG_BYTES_PER_EDGE = {False: 1640, True: 4300}
USABLE_SHARE_OF_MEMORY = 0.98


def alone(python: str, library: str, threads: int, case: dict[str, object]) -> tuple[float, int]:
    """The time of a second step and the peak memory, under the default allocator."""
    with WorkerProcess(python, library, threads, warm=False) as worker:
        (method,) = worker.ask("set_case", "propagate_contenders", case)
        seconds = [worker.ask("time", method, 0) for _ in range(2)][-1]
        return seconds, worker.finish()


def run(suite: Suite, torch_python: str, threads: int) -> None:
    print("timing propagate on products", file=sys.stderr)
    path = suite.csr("products")
    num_edges = np.load(path)["offsets"][-1].item()
    pythons = {"nearhop": sys.executable, "torch": torch_python}
    strides = {
        warm: math.ceil(num_edges * size / (USABLE_SHARE_OF_MEMORY * physical_memory()))
        for warm, size in PYG_BYTES_PER_EDGE.items()
    }

    def case(stride: int) -> dict[str, object]:
        return {"path": str(path), "width": WIDTH, "stride": stride}

    def row(stride: int, allocator: str, ours: float, theirs: float | None) -> list[str]:
        rival = [milliseconds(theirs), f"{theirs / ours:.1f}x"] if theirs else ["", ""]
        return [f"{math.ceil(num_edges / stride):,}", allocator, milliseconds(ours), *rival]

    with started_workers(pythons, threads) as workers:
        result = race(workers, "set_case", "propagate_contenders", case(strides[True]))
    record("An MLP as the message", "products", result.ratio)
    rows = [[*row(strides[True], "warm", result.ours, result.peer), "", "", ""]]

    (ours, our_peak), (theirs, their_peak) = (
        alone(python, library, threads, case(strides[False])) for library, python in pythons.items()
    )
    peaks = [
        f"{our_peak / 2**20:,.0f}",
        f"{their_peak / 2**20:,.0f}",
        f"{our_peak / their_peak:.1%}",
    ]
    rows.append(row(strides[False], "default", ours, theirs) + peaks)
    if strides[False] > 1:
        ours, our_peak = alone(sys.executable, "nearhop", threads, case(1))
        rows.append([*row(1, "default", ours, None), f"{our_peak / 2**20:,.0f}", "", ""])
    print_table(
        f"An MLP of {2 * WIDTH} > {WIDTH} > {WIDTH} as the message, forward and backward.",
        ["Edges", "Allocator", "Ours, ms", "PyG, ms", "Ratio", "Our MiB", "PyG's MiB", "Our share"],
        rows,
    )
