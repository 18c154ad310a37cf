"""The square of each graph and matrix from Python, beside each peer."""

import sys
from collections.abc import Sequence
from typing import Any

import nearhop
from processes import WorkerProcess, physical_memory
from race import Result, print_results, race
from spgemm_contenders import PEERS, factors
from suite import Suite

MATRICES = ("bcspwr10", "bcsstk13", "karate", "lp_e226")
# A larger product takes the peers seconds, and they have six ways to make it. So the fastest is
# found on a sample of the rows, and then races on all of them.
MOST_UNSAMPLED_ENTRIES = 40_000_000
SAMPLE_ENTRIES = 5_000_000
# Our product and a peer's, which needs up to twice the room, are in memory together.
SHARE_OF_MEMORY = 4


def entries_of_product(path: str) -> int:
    """Raises MemoryError if there is no room to race it."""
    a, b = map(nearhop.Graph.from_scipy, factors(path))
    try:
        return nearhop.spgemm(a, b, memory_limit=physical_memory() // SHARE_OF_MEMORY).num_edges
    finally:
        nearhop.release_cached_memory()


def race_product(workers: Sequence[WorkerProcess], entries: int, **case: Any) -> Result:
    def race_with(**choices: Any) -> Result:
        return race(workers, "set_case", "spgemm_contenders", case | choices)

    libraries = {worker.library for worker in workers}
    stride = entries // SAMPLE_ENTRIES if entries > MOST_UNSAMPLED_ENTRIES else 1
    heats = {
        peer: race_with(peer=peer, stride=stride)
        for peer, (library, _) in PEERS.items()
        if library in libraries
    }
    fastest = min(heats, key=lambda peer: heats[peer].peer)
    return heats[fastest] if stride == 1 else race_with(peer=fastest, only=heats[fastest].peer_name)


def run(suite: Suite, workers: Sequence[WorkerProcess], graphs: Sequence[str]) -> None:
    paths = {graph: suite.csr(graph) for graph in graphs}
    paths |= {name: suite.data / "mtx" / "suitesparse" / f"{name}.mtx" for name in MATRICES}
    results: dict[bool, dict[str, dict[str, Result]]] = {True: {}, False: {}}
    left_out = {}
    for name, path in paths.items():
        print(f"timing the square of {name}", file=sys.stderr)
        try:
            entries = entries_of_product(str(path))
        except (MemoryError, FileNotFoundError) as error:
            left_out[name] = str(error)
            continue
        for ordered, table in results.items():
            table[name] = {"A x A": race_product(workers, entries, path=str(path), ordered=ordered)}
    if results[True]:
        print_results("SpGEMM, with sorted rows from everyone", results[True])
        print_results("SpGEMM, with our rows sorted and the peers' not", results[False])
    for name, reason in left_out.items():
        print(f"\nLeft out: {name} ({reason}).")
