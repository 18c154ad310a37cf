"""A mini-batch epoch of GraphSAGE on `products`: `nearhop train` beside DGL and PyG."""

import json
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from ledger import record
from processes import started_workers
from sampling_benchmark import say_if_pyg_is_missing
from suite import Suite
from tables import milliseconds, print_table

BATCH = 1024
FANOUTS = [15, 10, 5]
HIDDEN = 256
# All 359 batches would take the peers minutes in each round.
NUM_BATCHES = 8
ROUNDS = 3


def write_dataset(suite: Suite) -> Path:
    """With features, NUM_BATCHES of training nodes, and none to evaluate."""
    source = replace(suite, generated={"products_x": ("--preset=products",)}).dataset("products_x")
    arrays = dict(np.load(source))
    train = arrays["train_mask"]
    arrays["train_mask"] = train & (train.cumsum() <= NUM_BATCHES * BATCH)
    arrays["val_mask"] = arrays["test_mask"] = np.zeros_like(train)
    path = suite.cache / "products_batches.npz"
    np.savez(path, **arrays)
    return path


def our_epoch(suite: Suite, path: Path, threads: int) -> tuple[float, float]:
    """The time of a warm epoch, and of the first."""
    flags = {
        "model": "sage",
        "layers": len(FANOUTS),
        "hidden": HIDDEN,
        "dropout": 0.5,
        "input-dropout": 0,
        "lr": 0.003,
        "batch-size": BATCH,
        "fanouts": ",".join(map(str, FANOUTS)),
        "epochs": 3,
        "patience": 0,
        "threads": threads,
    }
    command = [str(suite.command), "train", str(path), "--json"]
    command += [f"--{name}={value}" for name, value in flags.items()]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return report["epoch_seconds"], report["first_epoch_seconds"]


def run(suite: Suite, pythons: dict[str, str], threads: int) -> None:
    print("timing mini-batches on products", file=sys.stderr)
    path = write_dataset(suite)
    case = {"csr": str(suite.csr("products")), "path": str(path)}
    shape = {"hidden": HIDDEN, "batch": BATCH, "fanouts": FANOUTS}
    with started_workers(pythons, threads) as workers:
        owners = {
            name: worker
            for worker in workers
            for name in worker.ask("set_case", "minibatch_contenders", case | shape)
        }
        for name, worker in owners.items():
            losses = worker.ask("first_call", name)[1]
            assert len(losses) == NUM_BATCHES, name
            assert np.isfinite(losses).all(), name
        times: dict[str, list[float]] = {name: [] for name in owners}
        runs = []
        for _ in range(ROUNDS):
            runs.append(our_epoch(suite, path, threads))
            for name, worker in owners.items():
                times[name].append(worker.ask("time", name, 0))

    ours, first = (statistics.median(column) / NUM_BATCHES for column in zip(*runs, strict=True))
    rows = [["nearhop", f"{milliseconds(ours)} (first epoch {milliseconds(first)})", ""]]
    for name, samples in times.items():
        seconds = statistics.median(samples) / NUM_BATCHES
        rows.append([name, milliseconds(seconds), f"{seconds / ours:.1f}x"])
    fastest = min(map(statistics.median, times.values())) / NUM_BATCHES
    record("GraphSAGE mini-batches", "products", fastest / ours)
    print_table(
        f"GraphSAGE on products, {len(FANOUTS)} x {HIDDEN}: an epoch of {NUM_BATCHES} batches of "
        f"{BATCH:,} at {', '.join(map(str, FANOUTS))}, with sampling and gathering.",
        ["Library", "Batch, ms", "Ratio"],
        rows,
    )
    say_if_pyg_is_missing(pythons, owners)
