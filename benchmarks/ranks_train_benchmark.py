"""Training on several ranks of one machine, beside one process: speed, and memory of a rank."""

import json
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from embed_benchmark import MEASURE
from epoch_benchmark import EPOCHS, Epoch, train_command
from ranks_embed_benchmark import MPIRUN
from suite import Suite
from tables import milliseconds, print_table

ROUNDS = 2
# Ranks, and the threads of each. Four ranks run once, for their memory alone.
ALONE, PAIR, FOUR = (1, 2), (2, 1), (4, 1)
SAMPLED = ("--batch-size=1024", "--fanouts=10,5")


def train(line: list[str], ranks: int, threads: int) -> tuple[float, float, int]:
    """The seconds of an epoch, the last loss, and the peak of the largest rank."""
    launcher = [*MPIRUN, "-n", str(ranks)] if ranks > 1 else []
    command = [*launcher, sys.executable, "-S", "-c", MEASURE, *line, f"--threads={threads}"]
    printed = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).splitlines()
    report = json.loads(next(text for text in printed if text.startswith("{")))
    peak = max(int(text) for text in printed if text.isdigit())
    return report["epoch_seconds"], report["loss"], peak


def measure(name: str, line: list[str]) -> list[list[str]]:
    runs: dict[tuple[int, int], list[tuple[float, float, int]]] = {}
    for layout in (ALONE, PAIR) * ROUNDS + (FOUR,):
        print(f"timing {name} on {layout[0]} x {layout[1]}", file=sys.stderr)
        runs.setdefault(layout, []).append(train(line, *layout))
    losses = [loss for each in runs.values() for _, loss, _ in each]
    if max(losses) > 1.01 * min(losses):
        raise RuntimeError(f"the losses of {name} differ: {losses}")
    seconds = {layout: statistics.median(r[0] for r in each) for layout, each in runs.items()}
    peaks = {layout: max(r[2] for r in each) for layout, each in runs.items()}
    return [
        [
            name if layout == ALONE else "",
            f"{layout[0]} x {layout[1]}",
            "" if layout == FOUR else milliseconds(seconds[layout]),
            "" if layout == FOUR else f"{seconds[ALONE] / seconds[layout]:.0%}",
            f"{peaks[layout] / 2**20:,.0f}",
            f"{peaks[layout] / peaks[ALONE]:.0%}",
        ]
        for layout in runs
    ]


def run(suite: Suite, command: Path, epoch: Epoch = EPOCHS[0]) -> None:
    suite = replace(suite, command=command)
    full_batch = train_command(suite, replace(epoch, epochs=5))
    sampled = train_command(suite, replace(epoch, model="sage", layers=2, hidden=128, epochs=3))
    rows = measure("GCN, full batch", full_batch)
    rows += measure("SAGE, mini-batches", [*sampled, *SAMPLED])
    header = ["Case", "Ranks x threads", "Epoch, ms", "Speed", "Peak of a rank, MiB", "Share"]
    print_table(f"A training epoch on {epoch.graph}, without validation.", header, rows)
