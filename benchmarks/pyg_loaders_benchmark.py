"""nearhop.pyg's loaders beside PyG's with pyg-lib: whole batches, with their features."""

import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from processes import started_workers
from race import Result, print_results, race
from suite import Suite

WIDTH = 100
# What the seeds are, how many make a batch, and the loader's other arguments.
CASES: dict[str, tuple[str, int, dict[str, Any]]] = {
    "1,024 at 15, 10, 5": ("nodes", 1024, {"num_neighbors": [15, 10, 5]}),
    "32 at 25, 10": ("nodes", 32, {"num_neighbors": [25, 10]}),
    "256 at 10, 10, disjoint": ("nodes", 256, {"num_neighbors": [10, 10], "disjoint": True}),
    "512 links at 10, 10": ("links", 512, {"num_neighbors": [10, 10], "neg_sampling": "binary"}),
    "1,024 at 5, 5, two types": ("typed", 1024, {"num_neighbors": [5, 5]}),
}
GRAPHS = ("products", "citation", "arxiv_ai", "road_florida")


def run(suite: Suite, torch_python: str, graphs: Sequence[str], threads: int) -> None:
    if subprocess.run([torch_python, "-c", "import pyg_lib"], check=False).returncode != 0:
        print("The loaders are left out: PyG's need pyg-lib, and the --torch Python lacks it.")
        return
    results: dict[str, dict[str, Result]] = {}
    with started_workers({"nearhop": sys.executable, "torch": torch_python}, threads) as workers:
        for graph in (name for name in GRAPHS if name in graphs):
            print(f"timing PyG loaders on {graph}", file=sys.stderr)
            results[graph] = {}
            for name, (kind, batch_size, options) in CASES.items():
                case = {"kind": kind, "batch_size": batch_size, "options": options}
                case |= {"path": str(suite.csr(graph)), "width": WIDTH}
                results[graph][name] = race(workers, "set_case", "pyg_loaders_contenders", case)
    if results:
        print_results(f"A batch of PyG's Data with {WIDTH} features, by its seeds", results)
