"""A new graph at each request: building it from an edge list, and running two layers on it."""

import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ledger import record
from processes import WorkerProcess, started_workers
from race import TOLERANCE, take_turns
from tables import print_table

MODELS = ("gcn", "sage", "gat")
SIZES = ((100, 800), (1_000, 8_000), (10_000, 80_000))
TARGET_NODES = 1_000
FEATURES = 64
# Served in turn: too many for a branch predictor to learn.
REQUESTS = 16
TURN_SECONDS = 0.1
OURS = ("C++", "Python")


def write_requests(path: Path, num_nodes: int, num_edges: int) -> None:
    """Undirected and without loops, so that DGL's GCN is PyG's; and in no order."""
    rng = np.random.default_rng(0)
    src = rng.integers(num_nodes, size=(REQUESTS, num_edges // 2))
    dst = (src + rng.integers(1, num_nodes, size=src.shape)) % num_nodes
    edges = np.stack([np.hstack([src, dst]), np.hstack([dst, src])], axis=1)
    x = rng.standard_normal((REQUESTS, num_nodes, FEATURES), np.float32)
    np.savez(path, edges=rng.permutation(edges, axis=2), x=x)


def seconds_per_request(workers: Sequence[WorkerProcess], case: dict[str, Any]) -> dict[str, float]:
    """The first worker makes the model, and writes its weights for the others."""
    owners = {
        name: worker
        for worker in workers
        for name in worker.ask("set_case", "serving_contenders", case)
    }
    expected = workers[0].ask("first_call", "C++")[1]

    def time(name: str) -> float:
        return float(owners[name].ask("time", name, TURN_SECONDS)) / REQUESTS

    heats = {}
    for name, worker in owners.items():
        digest = worker.ask("first_call", name)[1]
        np.testing.assert_allclose(digest, expected, rtol=TOLERANCE, atol=TOLERANCE, err_msg=name)
        heats[name] = min(time(name), time(name))
    return take_turns(OURS, {k: v for k, v in heats.items() if k not in OURS}, time)


def run(program: Path, pythons: Mapping[str, str], threads: int) -> None:
    rows = []
    ratios: dict[str, list[float]] = {name: [] for name in OURS}
    with (
        tempfile.TemporaryDirectory() as folder,
        WorkerProcess(program, "nearhop", threads) as native,
        started_workers({"nearhop": sys.executable, **pythons}, threads) as workers,
    ):
        for num_nodes, num_edges in SIZES:
            write_requests(Path(folder, "requests.npz"), num_nodes, num_edges)
            for model in MODELS:
                print(f"timing {model} on {num_nodes} nodes", file=sys.stderr)
                times = seconds_per_request([native, *workers], {"folder": folder, "model": model})
                ours = {name: times.pop(name) for name in OURS}
                peer = min(times, key=times.__getitem__)
                row = [model, f"{num_nodes:,}", f"{num_edges:,}"]
                for name, seconds in ours.items():
                    described = f"{model}, {num_nodes:,} nodes, {name}"
                    ratio = record("Serving new graphs", described, times[peer] / seconds)
                    row += [f"{seconds * 1e6:,.0f}", f"{ratio:.1f}x"]
                    if num_nodes == TARGET_NODES:
                        ratios[name].append(ratio)
                rows.append([*row, f"{times[peer] * 1e6:,.0f}", peer])
    summary = " and ".join(
        f"**{statistics.geometric_mean(ratios[name]):.1f}x** from {name}" for name in OURS
    )
    print_table(
        f"Building a graph and running {FEATURES} > 64 > 16 on it: at {TARGET_NODES:,} nodes, "
        f"{summary}. Microseconds a request.",
        ["Model", "Nodes", "Edges", "C++", "Ratio", "Python", "Ratio", "Peer", "Fastest peer"],
        rows,
    )
