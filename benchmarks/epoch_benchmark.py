"""A training epoch of `nearhop train` beside the same model in PyG and DGL: time and memory."""

import statistics
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from ledger import record
from processes import WorkerProcess, measured
from suite import Suite
from tables import milliseconds, print_table

ROUNDS = 3
# The peers hoist nothing, so their ratios are given against the first two.
EXECUTORS = ("plan", "unhoisted", "eager")
# The edge_index path stores edges x features, which for GCN and SAGE the CSR path does not.
LARGE_METHODS = ("PyG CSR", "DGL")
SMALL_METHODS = ("PyG edge_index", "PyG CSR", "PyG CSR, sparse x", "DGL")


@dataclass(frozen=True)
class Epoch:
    graph: str
    model: str
    layers: int
    hidden: int
    input_dropout: float
    epochs: int
    methods: tuple[str, ...]
    heads: int = 1

    def __str__(self) -> str:
        heads = f" x {self.heads} heads" if self.heads > 1 else ""
        return f"{self.graph}, {self.model}, {self.layers} x {self.hidden}{heads}"


EPOCHS = (
    Epoch("citation", "gcn", 3, 256, 0, 7, LARGE_METHODS),
    Epoch("citation", "sage", 3, 256, 0, 7, LARGE_METHODS),
    Epoch("citation", "gat", 2, 32, 0, 9, ("PyG edge_index", *LARGE_METHODS), heads=4),
    Epoch("cora", "gcn", 2, 16, 0.5, 1000, SMALL_METHODS),
    Epoch("cora", "gcn", 2, 64, 0.5, 1000, SMALL_METHODS),
)


def train_command(suite: Suite, epoch: Epoch) -> list[str]:
    flags = {
        "model": epoch.model,
        "layers": epoch.layers,
        "hidden": epoch.hidden,
        "heads": epoch.heads,
        "dropout": 0.5,
        "input-dropout": epoch.input_dropout,
        "epochs": epoch.epochs,
        "patience": 0,
    }
    command = [str(suite.command), "train", str(suite.dataset(epoch.graph)), "--json"]
    return command + [f"--{name}={value}" for name, value in flags.items()]


def peer_case(suite: Suite, epoch: Epoch) -> dict[str, Any]:
    """The fields of an epoch_contenders.Case."""
    names = ("model", "layers", "hidden", "heads", "input_dropout")
    return {"path": str(suite.dataset(epoch.graph))} | {n: getattr(epoch, n) for n in names}


def train(suite: Suite, epoch: Epoch, threads: int, executor: str) -> tuple[dict[str, Any], int]:
    command = [*train_command(suite, epoch), f"--threads={threads}", f"--executor={executor}"]
    return measured(command)


def measure(suite: Suite, epoch: Epoch, pythons: dict[str, str], threads: int) -> list[list[str]]:
    case = peer_case(suite, epoch)
    libraries = {method: "dgl" if method == "DGL" else "torch" for method in epoch.methods}
    with ExitStack() as stack:

        def start(method: str, warm: bool) -> WorkerProcess:
            library = libraries[method]
            worker = stack.enter_context(WorkerProcess(pythons[library], library, threads, warm))
            worker.ask("set_epoch", method, case)
            for _ in range(2):
                worker.ask("time", method, 0.2)
            return worker

        methods = [method for method in epoch.methods if libraries[method] in pythons]
        peaks = {method: start(method, warm=False).finish() for method in methods}
        workers = {method: start(method, warm=True) for method in methods}
        times: dict[str, list[float]] = {method: [] for method in methods}
        runs: dict[str, list[tuple[dict[str, Any], int]]] = {name: [] for name in EXECUTORS}
        for _ in range(ROUNDS):
            for executor, results in runs.items():
                results.append(train(suite, epoch, threads, executor))
            for method, worker in workers.items():
                times[method].append(worker.ask("time", method, 3 if epoch.epochs < 100 else 0.5))

    def median_of(executor: str, key: str) -> float:
        return float(statistics.median(report[key] for report, _ in runs[executor]))

    ours = {executor: median_of(executor, "epoch_seconds") for executor in EXECUTORS}
    our_peaks = {executor: max(peak for _, peak in runs[executor]) for executor in EXECUTORS}

    def row(library: str, time: str, seconds: float, peak: int) -> list[str]:
        digits = 2 if library.startswith("nearhop") else 1
        ratios = [f"{seconds / ours[executor]:.{digits}f}x" for executor in EXECUTORS[:2]]
        return [
            "",
            library,
            time,
            *ratios,
            f"{peak / 2**20:,.0f}",
            f"{our_peaks['plan'] / peak:.0%}",
        ]

    rows = []
    for executor, seconds in ours.items():
        first = milliseconds(median_of(executor, "first_epoch_seconds"))
        time = f"{milliseconds(seconds)} (first {first})"
        rows.append(row(f"nearhop, {executor}", time, seconds, our_peaks[executor]))
    for method in methods:
        seconds = statistics.median(times[method])
        rows.append(row(method, milliseconds(seconds), seconds, peaks[method]))
    if times:
        fastest = min(map(statistics.median, times.values()))
        record("Full-batch epochs", str(epoch), fastest / ours["unhoisted"])
    rows[0][0] = str(epoch)
    return rows


def run(suite: Suite, pythons: dict[str, str], threads: int) -> None:
    rows = []
    for epoch in EPOCHS:
        found = suite.dataset(epoch.graph).exists()
        print(
            f"{'timing' if found else 'no data for'} {epoch.model} on {epoch.graph}",
            file=sys.stderr,
        )
        if found:
            rows += measure(suite, epoch, pythons, threads)
    header = ["Case", "Library", "Epoch, ms", "To plan", "To unhoisted", "Peak MiB", "Plan's share"]
    print_table("One full-batch training step.", header, rows)
