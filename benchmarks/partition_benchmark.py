"""What the partition cuts, and so what ranks exchange for each layer."""

import json
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ranks_embed_benchmark import MPIRUN
from suite import Suite
from tables import print_table

PARTS = (2, 4, 16)
WIDTH = 128
ONE_PRODUCT = ("--method=cleora", "--iterations=1", "--directed", f"--dim={WIDTH}")
PROJECTED_EDGES = 1.6e9
LINK_BYTES_PER_SECOND = 25e9 / 8


def report_of(*command: object) -> Any:
    return json.loads(subprocess.check_output([*map(str, command), "--json"]))


def store_of(suite: Suite, name: str, folder: Path) -> Path:
    with np.load(suite.csr(name)) as csr:
        offsets, src = csr["offsets"], csr["src"]
    dst = np.repeat(np.arange(len(offsets) - 1, dtype=src.dtype), np.diff(offsets))
    np.savez(folder / "edges.npz", edge_index=np.stack([src, dst]))
    report_of(suite.command, "convert", folder / "edges.npz", "--merge", "-o", folder / "graph.nhg")
    return folder / "graph.nhg"


def measure(command: Path, store: Path, parts: int) -> dict[str, Any]:
    """The partition's report, its seconds, and the bytes that the ranks count in one product."""
    kept = store.with_name("parts")
    began = time.perf_counter()
    report = report_of(command, "partition", store, f"--parts={parts}", "-o", kept)
    seconds = time.perf_counter() - began
    flags = (*ONE_PRODUCT, "--partition", kept, "-o", store.with_name("vectors.npz"))
    job = report_of(*MPIRUN, "-n", parts, command, "embed", store, *flags)
    return {**report, "seconds": seconds, "bytes": job["ranks"]["bytes_sent"]}


def excess(report: dict[str, Any], key: str) -> float:
    """Of the largest part over the mean."""
    sizes = [part[key] for part in report["parts"]]
    return float(max(sizes) * len(sizes) / sum(sizes) - 1)


def measurement(name: str, report: dict[str, Any]) -> list[str]:
    return [
        name,
        str(len(report["parts"])),
        f"{report['cut_edges'] / report['num_edges']:.1%}",
        f"{excess(report, 'nodes'):.1%} / {excess(report, 'edges'):.1%}",
        f"{report['seconds']:.2f}",
        f"{report['ghosts']:,}",
        f"{report['ghosts'] / report['num_nodes']:.2f}",
        f"{report['bytes'] / 1e6:,.1f}",
    ]


def projection(name: str, report: dict[str, Any]) -> list[str]:
    """Keeps the bytes per edge, and the busiest rank's share of them."""
    total = report["bytes"] / report["num_edges"] * PROJECTED_EDGES
    busiest = total / len(report["parts"]) * (1 + excess(report, "ghosts"))
    return [
        name,
        f"{report['num_edges'] / report['num_nodes']:.0f}",
        f"{total / 1e9:,.1f}",
        f"{busiest / 1e9:.1f}",
        f"{busiest / LINK_BYTES_PER_SECOND:.1f}",
    ]


def run(suite: Suite, command: Path, graphs: Sequence[str]) -> None:
    measured, projected = [], []
    for name in graphs:
        with tempfile.TemporaryDirectory(dir=suite.cache) as folder:
            store = store_of(suite, name, Path(folder))
            reports = [measure(command, store, parts) for parts in PARTS]
        measured += [measurement(name, report) for report in reports]
        projected.append(projection(name, reports[-1]))
    print_table(
        f"Partitions, and what all ranks together send for one layer of width {WIDTH} in float32.",
        [
            "Graph",
            "Ranks",
            "Cut",
            "Excess nodes / edges",
            "Seconds",
            "Ghosts",
            "Per node",
            "MB sent",
        ],
        measured,
    )
    print_table(
        "A projection, not a measurement: that layer for 100 million nodes and 1.6 billion edges "
        f"on {PARTS[-1]} machines. Graphs of a degree near its 16 are the best guide.",
        ["If it cuts like", "Degree", "GB in all", "GB into the busiest", "s at 25 Gbit/s"],
        projected,
    )
