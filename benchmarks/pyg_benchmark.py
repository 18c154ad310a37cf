"""accelerate() on PyG programs: full-batch epochs, mini-batches, and layers on a tiny graph.

PyG as it is written runs in our own Python. The peers' tuned epochs run in theirs.
"""

import statistics
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from epoch_benchmark import EPOCHS, Epoch, peer_case
from ledger import record
from processes import WorkerProcess
from suite import Suite
from tables import milliseconds, print_table

ROUNDS = 3
# Without bfloat16 instructions, torch's products take far longer than any warming up.
LONG_STEP_SECONDS = 15
OURS = ("nearhop", "nearhop, torch's dropout")
CORA = EPOCHS[3]
FULL_BATCH = (
    *EPOCHS[:4],
    replace(CORA, model="sage", methods=("PyG CSR", "DGL")),
    replace(CORA, model="gat", hidden=8, heads=8, methods=("PyG edge_index", "DGL")),
)
LAYERS = (
    *("GCNConv", "SAGEConv", "GATConv", "GATv2Conv", "TransformerConv", "GINConv", "GINEConv"),
    *("GraphConv", "RGCNConv", "SGConv", "APPNP", "GCN2Conv", "LGConv"),
)


def median_times(
    workers: Mapping[str, WorkerProcess], seconds: float, rounds: int
) -> dict[str, float]:
    """`workers` has the one for each method."""
    turns = [
        {name: w.ask("time", name, seconds) for name, w in workers.items()} for _ in range(rounds)
    ]
    return {name: statistics.median(turn[name] for turn in turns) for name in workers}


def full_batch_row(suite: Suite, epoch: Epoch, pythons: dict[str, str], threads: int) -> list[str]:
    case, is_large = peer_case(suite, epoch), epoch.graph == "citation"
    with ExitStack() as stack:

        def start(method: str, warm: bool = True) -> WorkerProcess:
            library = "dgl" if method == "DGL" else "torch"
            is_as_written = method in (*OURS, "PyG")
            python = sys.executable if is_as_written else pythons[library]
            worker = stack.enter_context(WorkerProcess(python, library, threads, warm))
            if is_as_written:
                worker.ask(
                    "set_case", "pyg_contenders", case | {"kind": "full_batch", "names": [method]}
                )
            else:
                worker.ask("set_epoch", method, case)
            # The row schedule is built within the first few steps.
            for _ in range(4 if method in OURS else 1):
                worker.ask("time", method, 0.1)
            return worker

        # As it is written, PyG stores edges x features, which is slower on a large graph.
        peers = [m for m in epoch.methods if ("dgl" if m == "DGL" else "torch") in pythons]
        peers = [m for m in peers if "sparse x" not in m] + ["PyG"] * (not is_large or not peers)
        seconds = 0 if is_large else 0.3
        times = median_times({name: start(name) for name in (*OURS, *peers)}, seconds, ROUNDS)
        fastest = min(peers, key=times.__getitem__)
        stack.close()
        plain = {name: start(name, warm=False) for name in (OURS[0], fastest)}
        our_plain, their_plain = median_times(plain, seconds, ROUNDS).values()
        peaks = [f"{worker.finish() / 2**20:,.0f}" for worker in plain.values()]
    record("PyG scripts, full batch", str(epoch), times[fastest] / times[OURS[0]])
    return [
        str(epoch),
        milliseconds(times[OURS[0]]),
        f"{milliseconds(times[fastest])} ({fastest})",
        *(f"{times[fastest] / times[name]:.1f}x" for name in OURS),
        f"{their_plain / our_plain:.1f}x",
        " / ".join(peaks),
    ]


def full_batch(suite: Suite, pythons: dict[str, str], threads: int) -> None:
    epochs = [epoch for epoch in FULL_BATCH if suite.dataset(epoch.graph).exists()]
    print_table(
        "A full-batch step of a PyG script with accelerate().",
        [
            "Case",
            "Ours, ms",
            "Fastest peer, ms",
            "Ratio",
            "With torch's dropout",
            "Default allocator",
            "Peak MiB, ours / theirs",
        ],
        [full_batch_row(suite, epoch, pythons, threads) for epoch in epochs],
    )


def autocast_row(suite: Suite, epoch: Epoch, worker: WorkerProcess) -> list[str]:
    ours, pyg = dict.fromkeys(("nearhop", "nearhop, bfloat16"), worker), "PyG, bfloat16"
    case = peer_case(suite, epoch) | {"kind": "full_batch", "names": [*ours, pyg]}
    worker.ask("set_case", "pyg_contenders", case)
    median_times(ours, 0, 2)  # which builds the row schedule
    wide, narrow = median_times(ours, 0, ROUNDS).values()
    theirs = worker.ask("time", pyg, 0)
    if theirs < LONG_STEP_SECONDS:
        theirs = median_times({pyg: worker}, 0, ROUNDS)[pyg]
    record("PyG scripts, bfloat16", str(epoch), theirs / narrow)
    return [
        str(epoch),
        *map(milliseconds, (wide, narrow)),
        f"{wide / narrow:.2f}x",
        milliseconds(theirs) + "*" * (theirs >= LONG_STEP_SECONDS),
        f"{theirs / narrow:.1f}x",
    ]


def under_autocast(suite: Suite, _: dict[str, str], threads: int) -> None:
    with WorkerProcess(sys.executable, "torch", threads) as worker:
        rows = [autocast_row(suite, epoch, worker) for epoch in EPOCHS[:3]]
    print_table(
        "A full-batch step of a PyG script with accelerate(), under bfloat16 autocast. "
        "*: a first step, too long to repeat.",
        ["Case", "Ours, float32, ms", "Ours, bfloat16, ms", "Gain", "PyG, bfloat16, ms", "Ratio"],
        rows,
    )


def mini_batches(suite: Suite, _: dict[str, str], threads: int) -> None:
    sources = {
        "PROTEINS": ("batches_of_graphs", suite.data / "graphs/tu/PROTEINS.zip", 64),
        "citation": ("sampled_batches", suite.dataset("citation"), 128),
    }
    rows = []
    with WorkerProcess(sys.executable, "torch", threads) as worker:
        for source, (kind, path, width) in sources.items():
            for model in ("gcn", "sage", "gat", "gin") if path.exists() else ():
                heads = 4 if model == "gat" else 1
                epoch = replace(
                    CORA,
                    graph=source,
                    model=model,
                    layers=3,
                    hidden=width // heads,
                    heads=heads,
                    input_dropout=0,
                )
                case = peer_case(suite, epoch) | {
                    "path": str(path),
                    "kind": kind,
                    "names": ["nearhop", "PyG"],
                }
                workers = dict.fromkeys(worker.ask("set_case", "pyg_contenders", case), worker)
                median_times(workers, 0, 1)
                ours, theirs = median_times(workers, 0.3, ROUNDS).values()
                record("PyG scripts, a new graph at each step", str(epoch), theirs / ours)
                rows.append(
                    [
                        str(epoch),
                        milliseconds(ours),
                        milliseconds(theirs),
                        f"{theirs / ours:.1f}x",
                    ]
                )
    print_table(
        "Steps with a new graph each, conversion included: all of PROTEINS in batches of 32, and "
        "four batches of 256 seeds at 15, 10, 5.",
        ["Case", "Ours, ms", "PyG, ms", "Ratio"],
        rows,
    )


def ten_nodes(_suite: Suite, _pythons: dict[str, str], threads: int) -> None:
    def cell(worker: WorkerProcess, name: str, is_new: bool, trains: bool) -> str:
        case = {"kind": "ten_nodes", "name": name, "is_new": is_new, "trains": trains}
        workers = dict.fromkeys(worker.ask("set_case", "pyg_contenders", case), worker)
        found, expected = (worker.ask("first_call", method)[1] for method in workers)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
        ours, theirs = median_times(workers, 0.03, 7).values()
        described = name + ", new graph" * is_new + ", backward" * trains
        record("PyG layers on ten nodes", described, theirs / ours)
        return f"{ours * 1e6:.0f} ({ours / theirs:.0%})"

    with WorkerProcess(sys.executable, "torch", threads) as worker:
        cell_of = partial(cell, worker)
        rows = [
            [
                name,
                *(
                    cell_of(name, is_new, trains)
                    for is_new in (False, True)
                    for trains in (False, True)
                ),
            ]
            for name in LAYERS
        ]
    print_table(
        "A layer on ten nodes: our microseconds, and their share of PyG's.",
        ["Layer", "Forward", "With backward", "New graph, forward", "New graph, with backward"],
        rows,
    )


TABLES = {
    "pyg-epoch": full_batch,
    "pyg-autocast": under_autocast,
    "pyg-batches": mini_batches,
    "pyg-tiny": ten_nodes,
}
