"""`--precision bf16` and `--int8-features` beside float32: time, memory and accuracy."""

import statistics
import sys
import time

import numpy as np

from epoch_benchmark import EPOCHS, train_command
from processes import measured
from suite import Suite
from tables import milliseconds, print_table
from training_runs import mean_and_spread, outputs_of
from training_runs import train_command as command_with_flags

PRECISIONS = ("fp32", "bf16")
ROUNDS = 2
TIMED_EPOCHS = 5
# With the default settings: the data, the model, and the number of seeds.
QUALITY = (("cora", "gcn", 10), ("cora", "gat", 10), ("amazon_photo", "gcn", 5))
PREDICTION_FLAGS = ("", "--precision=bf16", "--int8-features", "--precision=bf16 --int8-features")


def time_epochs(suite: Suite, threads: int) -> None:
    rows = []
    for epoch in (epoch for epoch in EPOCHS if epoch.graph == "citation"):
        print(f"timing {epoch.model}", file=sys.stderr)
        command = [flag for flag in train_command(suite, epoch) if not flag.startswith("--epochs")]
        command += [f"--epochs={TIMED_EPOCHS}", "--validate-every=100", f"--threads={threads}"]
        runs = [
            [measured([*command, f"--precision={p}"]) for p in PRECISIONS] for _ in range(ROUNDS)
        ]
        by_precision = list(zip(*runs, strict=True))
        seconds = [statistics.median(r["epoch_seconds"] for r, _ in each) for each in by_precision]
        peaks = [f"{max(peak for _, peak in each) / 2**20:,.0f}" for each in by_precision]
        rows.append(
            [epoch.model, *map(milliseconds, seconds), f"{seconds[0] / seconds[1]:.2f}x", *peaks]
        )
    header = ["Model", "fp32, ms", "bf16, ms", "Speed-up", "fp32, peak MiB", "bf16, peak MiB"]
    print_table("The reference epoch, as a plan.", header, rows)


def compare_accuracy(suite: Suite, threads: int) -> None:
    rows = []
    for name, model, seeds in QUALITY:
        path = suite.dataset(name)
        if not path.exists():
            print(f"Not found, and left out: {path}.")
            continue
        print(f"training {model} on {name}", file=sys.stderr)
        scores = []
        for precision in PRECISIONS:
            runs = ({"model": model, "precision": precision, "seed": s} for s in range(seeds))
            commands = (command_with_flags(suite.command, path, run) for run in runs)
            scores.append([report["test_accuracy"] for report in outputs_of(commands, threads)])
        change = 100 * (statistics.mean(scores[1]) - statistics.mean(scores[0]))
        rows.append(
            [f"{name}, {model}", str(seeds), *map(mean_and_spread, scores), f"{change:+.2f}"]
        )
    header = ["Case", "Seeds", *PRECISIONS, "Change"]
    print_table("Test accuracy in %, with the default settings.", header, rows)


def compare_predictions(suite: Suite, threads: int) -> None:
    rows = []
    model, out = suite.cache / "model.safetensors", suite.cache / "out.npz"
    for name in ("citation", "amazon_photo"):
        path = suite.dataset(name)
        if not path.exists():
            continue
        flags = {"model": "gcn", "hidden": 64, "epochs": 20, "output": model}
        measured(command_with_flags(suite.command, path, flags, threads))
        predict = [
            str(suite.command),
            "predict",
            str(model),
            str(path),
            f"--output={out}",
            "--json",
        ]
        classes = []
        for extra in PREDICTION_FLAGS:
            start = time.perf_counter()
            _, peak = measured([*predict, f"--threads={threads}", *extra.split()])
            seconds = time.perf_counter() - start
            classes.append(np.load(out)["prediction"])
            agreement = f"{np.mean(classes[-1] == classes[0]):.2%}"
            rows.append([name, extra, agreement, f"{peak / 2**20:,.0f}", milliseconds(seconds)])
    header = ["Data", "Flags", "Same class", "Peak MiB", "Command, ms"]
    print_table("`predict` with a GCN of width 64, reading and writing included.", header, rows)


def run(suite: Suite, threads: int) -> None:
    time_epochs(suite, threads)
    compare_accuracy(suite, threads)
    compare_predictions(suite, threads)
