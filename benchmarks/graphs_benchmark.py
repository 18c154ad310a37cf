"""An epoch of GIN on PROTEINS, shuffling and batching included, beside PyG and DGL."""

import statistics
from typing import Any

from ledger import record
from processes import started_workers
from suite import Suite
from tables import milliseconds, print_table
from training_runs import output_of, train_command

ROUNDS = 3
NUM_GRAPHS = 1113
# Width and batch size: the GIN paper's for this data, and the next usual width.
SIZES = ((32, 32), (32, 128), (64, 128))
# With a fold for each graph, all but one of them train.
FLAGS = {"model": "gin", "layers": 4, "norm": "batch", "no_attributes": True, "lr": 0.01}
FLAGS |= {"folds": NUM_GRAPHS, "no_test": True, "epochs": 20, "validate_every": 20}


def run(suite: Suite, pythons: dict[str, str], threads: int) -> None:
    path = suite.data / "graphs" / "tu" / "PROTEINS.zip"
    if not path.exists():
        print(f"Not found, and left out: {path}.")
        return
    rows = []
    with started_workers(pythons, threads) as workers:
        for hidden, batch_size in SIZES:
            sizes: dict[str, Any] = {"hidden": hidden, "batch_size": batch_size}
            command = train_command(suite.command, path, FLAGS | sizes, threads)
            case = {"path": str(path), "layers": FLAGS["layers"], **sizes}
            owners = {
                method: worker
                for worker in workers
                for method in worker.ask("set_case", "graphs_contenders", case)
            }
            parameters = output_of(command)["num_parameters"]
            for method, worker in owners.items():
                if worker.ask("first_call", method)[1] != [parameters]:
                    raise RuntimeError(f"{method}'s model differs from ours in size")
            times: dict[str, list[float]] = {name: [] for name in ("nearhop", *owners)}
            for _ in range(ROUNDS):
                times["nearhop"].append(output_of(command)["epoch_seconds"])
                for method, worker in owners.items():
                    times[method].append(worker.ask("time", method, 0.5))
            medians = {name: statistics.median(samples) for name, samples in times.items()}
            ours = medians.pop("nearhop")
            described = f"{hidden} wide, batches of {batch_size}"
            record("GIN epochs on PROTEINS", described, min(medians.values()) / ours)
            rows.append([described, "nearhop", milliseconds(ours), ""])
            for method, seconds in sorted(medians.items(), key=lambda item: item[1]):
                rows.append(["", method, milliseconds(seconds), f"{seconds / ours:.1f}x"])
    title = "One epoch of a four-layer GIN with batch norm on PROTEINS."
    print_table(title, ["Case", "Library", "Epoch, ms", "Ratio"], rows)
