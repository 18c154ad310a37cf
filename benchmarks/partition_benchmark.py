"""What the partition cuts, and so what ranks exchange for each layer."""

import json
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import nearhop
from suite import Suite
from tables import print_table

PARTS = (2, 4, 16)
ROW_BYTES = 256 * 4
PROJECTED_NODES = 100e6
PROJECTED_EDGES = 1.6e9
LINK_BYTES_PER_SECOND = 25e9 / 8


def store_of(suite: Suite, name: str) -> Path:
    path = suite.cache / f"{name}.parts.nhg"
    with np.load(suite.csr(name)) as csr:
        offsets = csr["offsets"]
        nearhop.save_graph(nearhop.Graph.from_csr(offsets, csr["src"], len(offsets) - 1), path)
    return path


def partition(suite: Suite, store: Path, parts: int) -> tuple[dict[str, Any], float]:
    command = [str(suite.command), "partition", str(store), f"--parts={parts}", "--json"]
    began = time.perf_counter()
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return report, time.perf_counter() - began


def excess(report: dict[str, Any], key: str) -> float:
    """Of the largest part over the mean."""
    sizes = [part[key] for part in report["parts"]]
    return float(max(sizes) * len(sizes) / sum(sizes) - 1)


def projection(name: str, report: dict[str, Any]) -> list[str]:
    """Keeps the ghosts per edge, but gives no node to more than all the other machines."""
    machines = len(report["parts"])
    ghosts = report["ghosts"] / report["num_edges"] * PROJECTED_EDGES
    ghosts = min(ghosts, (machines - 1) * PROJECTED_NODES)
    busiest = ghosts * ROW_BYTES / machines * (1 + excess(report, "ghosts"))
    return [
        name,
        f"{report['ghosts'] / report['num_edges']:.4f}",
        f"{ghosts * ROW_BYTES / 1e9:,.0f}",
        f"{busiest / 1e9:.1f}",
        f"{busiest / LINK_BYTES_PER_SECOND:.1f}",
    ]


def run(suite: Suite, graphs: Sequence[str]) -> None:
    measured, projected = [], []
    for name in graphs:
        store = store_of(suite, name)
        for parts in PARTS:
            report, seconds = partition(suite, store, parts)
            measured.append(
                [
                    name,
                    str(parts),
                    f"{report['cut_edges'] / report['num_edges']:.1%}",
                    f"{excess(report, 'nodes'):.1%} / {excess(report, 'edges'):.1%}",
                    f"{report['ghosts']:,}",
                    f"{report['ghosts'] / report['num_nodes']:.2f}",
                    f"{report['ghosts'] * ROW_BYTES / 1e6:,.1f}",
                    f"{seconds:.2f}",
                ]
            )
        projected.append(projection(name, report))
        store.unlink()
    print_table(
        "Partitions, and what all ranks together send for one layer of width 256 in float32.",
        ["Graph", "Parts", "Cut", "Excess nodes / edges", "Ghosts", "Per node", "MB", "Seconds"],
        measured,
    )
    print_table(
        "A projection, not a measurement: that layer for 100 million nodes and 1.6 billion edges "
        f"on {PARTS[-1]} machines.",
        [
            "If it cuts like",
            "Ghosts per edge",
            "GB in all",
            "GB into the busiest",
            "s at 25 Gbit/s",
        ],
        projected,
    )
