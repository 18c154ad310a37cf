"""Prints the tables of docs/performance.md. Start it with `./run bench`."""

import argparse
import subprocess
import sys
import tempfile
import time
from fnmatch import fnmatch
from pathlib import Path

import nearhop
import quality_benchmark
from bench import COMMAND, Bench
from catalogue import TABLES
from chart import draw_chart
from ledger import FIGURES, load_figures, save_figures
from profiler import Profiler
from spmm_contenders import KINDS
from suite import GRAPHS, WIDTHS, Suite, data_folder
from summary import print_summary, save_slower_cases

# Each peer is a Python that has these packages.
PEERS = {
    "torch": ("torch", "torch_geometric", "python-graphblas", "scipy"),
    "pyg_lib": (
        "torch",
        "torch_geometric",
        "pyg_lib",
        "torch_scatter",
        "torch_sparse",
        "torch_cluster",
    ),
    "dgl": ("dgl", "torch"),
    "arrow": ("pyarrow", "polars"),
    "embed": ("scipy", "polars", "pycleora", "scikit-learn"),
    "pecanpy": ("pecanpy",),
}
LIST_VERSIONS = """
import importlib.metadata, sys
print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in sys.argv[1:]))
"""


def flag(peer: str) -> str:
    return "--" + peer.replace("_", "-")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    add = parser.add_argument
    for peer, packages in PEERS.items():
        add(flag(peer), metavar="PYTHON", help=f"a Python that has {', '.join(packages)}")
    add("--tables", nargs="*", default=["*"], help=f"or patterns for them: {', '.join(TABLES)}")
    add("--graphs", nargs="+", choices=GRAPHS, default=GRAPHS)
    add("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    add("--widths", nargs="+", type=int, default=WIDTHS)
    rows = list(quality_benchmark.ROWS)
    add("--rows", nargs="+", choices=rows, default=rows, help="of the quality table")
    add("--cases", default="", metavar="REGEX", help="of the sweep, such as 'spmm max, star'")
    add("--profile", action="store_true", help="each case below 1x, with perf")
    add("--inputs", type=Path, metavar="FOLDER", help="keeps the generated inputs for later runs")
    add("--ledger", type=Path, metavar="JSON", help="gathers the figures of several runs")
    add("--slower", type=Path, metavar="CSV", help="saves the list of cases below 1x")
    add("--chart", type=Path, metavar="SVG", help="draws the summary")
    add("--threads", type=int, default=nearhop.num_threads())
    arguments = parser.parse_args()
    for pattern in arguments.tables:
        if not any(fnmatch(name, pattern) for name in TABLES):
            parser.error(f"there is no table {pattern}")
    return arguments


def describe(bench: Bench) -> None:
    print(
        f"nearhop {nearhop.__version__}, {bench.threads} threads, {nearhop.simd_target()}; "
        f"measured limits: {bench.limits['bytes_per_second'] / 1e9:.0f} GB/s, "
        f"{bench.limits['peak_flops'] / 1e9:.0f} GFLOP/s.",
        flush=True,
    )
    for peer, python in bench.peers.items():
        subprocess.run([python, "-c", LIST_VERSIONS, *PEERS[peer]], check=True)


def print_tables(bench: Bench, patterns: list[str]) -> None:
    for name, table in TABLES.items():
        if not any(fnmatch(name, pattern) for pattern in patterns):
            continue
        if table.peers and not bench.peers.keys() & table.peers:
            print(f"\nLeft out: {name}, which needs {' or '.join(map(flag, table.peers))}.")
            continue
        began = time.monotonic()
        table.run(bench)
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)


def main() -> None:
    arguments = parse_arguments()
    peers = {peer: python for peer in PEERS if (python := vars(arguments)[peer])}
    with tempfile.TemporaryDirectory() as scratch:
        suite = Suite(COMMAND, data_folder(), arguments.inputs or Path(scratch))
        suite.cache.mkdir(parents=True, exist_ok=True)
        graphs = [name for name in arguments.graphs if suite.has(name)]
        if missing := set(arguments.graphs) - set(graphs):
            print(f"Not in {suite.data}, and left out: {', '.join(sorted(missing))}.")
        choices = (arguments.kinds, arguments.widths, arguments.rows, arguments.cases)
        bench = Bench(suite, peers, arguments.threads, graphs, *choices)
        Profiler.is_wanted = arguments.profile
        describe(bench)
        if arguments.ledger and arguments.ledger.exists():
            load_figures(arguments.ledger)
        try:
            print_tables(bench, arguments.tables)
        finally:  # so that a run that is cut short loses only the rest
            if arguments.ledger:
                save_figures(arguments.ledger)
    if FIGURES:
        print_summary(FIGURES)
        if arguments.slower:
            save_slower_cases(FIGURES, arguments.slower)
        if arguments.chart:
            draw_chart(FIGURES, arguments.chart)


if __name__ == "__main__":
    main()
