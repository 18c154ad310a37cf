"""Layers written for PyG on nearhop.pyg.MessagePassing, beside the same on PyG's base class."""

import sys
from collections.abc import Sequence

from processes import started_workers
from race import Result, print_results, race
from suite import Suite

WIDTH = 64
LAYERS = ("weight x source", "attention", "EdgeConv", "ResGatedGraphConv", "CGConv")
GRAPHS = ("arxiv_ai", "tolokers")


def run(suite: Suite, torch_python: str, graphs: Sequence[str], threads: int) -> None:
    results: dict[str, dict[str, Result]] = {}
    with started_workers({"nearhop": sys.executable, "torch": torch_python}, threads) as workers:
        for graph in (name for name in GRAPHS if name in graphs):
            print(f"timing PyG messages on {graph}", file=sys.stderr)
            results[graph] = {}
            for layer in LAYERS:
                case = {"path": str(suite.csr(graph)), "width": WIDTH, "layer": layer}
                results[graph][layer] = race(workers, "set_case", "pyg_messages_contenders", case)
    if results:
        print_results(f"A user's layer of width {WIDTH}, forward and backward", results)
