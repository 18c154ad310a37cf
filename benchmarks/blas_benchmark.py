"""nearhop.blas beside each peer, with a Graph and with a SciPy matrix that is read at each call."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import nearhop
from blas_contenders import CASES, KEPT, OURS, PATTERNS, VARIANTS, WIDTH
from processes import WorkerProcess, started_workers
from race import TURN_SECONDS, Result, print_results, profile_of, take_turns
from spgemm_benchmark import MOST_UNSAMPLED_ENTRIES
from spgemm_contenders import factors
from suite import Suite

# A peer whose first call is this much slower than another's gets no second.
FAR_BEHIND = 4


def race_both(
    workers: Sequence[WorkerProcess], tolerance: float = 1e-3, **case: Any
) -> list[Result]:
    """For a Graph, beside every method; and for SciPy's matrix, beside those that keep nothing."""
    owners = {name: w for w in workers for name in w.ask("set_case", "blas_contenders", case)}

    def time(name: str) -> float:
        seconds: float = owners[name].ask("time", name, TURN_SECONDS)
        return seconds

    firsts = {name: worker.ask("first_call", name) for name, worker in owners.items()}
    for name, (_, digest) in firsts.items():
        expected = firsts[OURS[0]][1]
        np.testing.assert_allclose(
            digest, expected, atol=tolerance * np.std(expected), err_msg=name
        )
    for _ in range(3):  # after which a graph has its schedule
        owners[OURS[0]].ask("time", OURS[0], 0)
    heats = {name: first for name, (first, _) in firsts.items() if name not in OURS}
    best = min(first for name, first in heats.items() if KEPT not in name)
    heats = {n: min(t, time(n)) for n, t in heats.items() if t < FAR_BEHIND * best + 0.1}
    fresh = min((name for name in heats if KEPT not in name), key=heats.__getitem__)
    medians = take_turns([*OURS, fresh], heats, time)
    peers = [name for name in medians if name not in OURS]

    def beside(own: str, rivals: Sequence[str]) -> Result:
        fastest = min(rivals, key=medians.__getitem__)
        profile = profile_of(owners[own], own) if medians[own] > medians[fastest] else ""
        return Result(medians[own], medians[fastest], fastest, profile)

    return [beside(OURS[0], peers), beside(OURS[1], [name for name in peers if KEPT not in name])]


def has_small_square(path: str) -> bool:
    a, b = map(nearhop.Graph.from_scipy, factors(path))
    try:
        nearhop.spgemm(a, b, memory_limit=8 * MOST_UNSAMPLED_ENTRIES)
    except MemoryError:
        return False
    finally:
        nearhop.release_cached_memory()
    return True


def print_both(title: str, results: dict[str, dict[str, list[Result]]]) -> None:
    for i, operand in enumerate(("a Graph", "the caller's own arrays")):
        table = {row: {c: pair[i] for c, pair in cells.items()} for row, cells in results.items()}
        print_results(f"{title}, with {operand}", table)


def run(suite: Suite, python: str, graphs: Sequence[str], threads: int) -> None:
    pythons = {"nearhop": sys.executable, "torch": python, "graphblas": python}
    with started_workers(pythons | {"scipy": sys.executable}, threads) as workers:
        results = {}
        for graph in graphs:
            print(f"timing blas on {graph}", file=sys.stderr)
            path = str(suite.csr(graph))
            cases = [case for case in CASES if case != "A A" or has_small_square(path)]
            results[graph] = {case: race_both(workers, path=path, case=case) for case in cases}
        print_both(f"Sparse BLAS at width {WIDTH}", results)
        results = {
            pattern: {v: race_both(workers[:2], 5e-2, path=pattern, case=v) for v in VARIANTS}
            for pattern in PATTERNS
        }
        print_both("spmm_coo in float16, 4,096 x 4,096 by 4,096 x 4,096", results)
