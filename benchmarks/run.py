"""Prints the tables of docs/performance.md. Start it with `./run bench`."""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import blas_benchmark
import edge_benchmark
import embed_benchmark
import epoch_benchmark
import graphs_benchmark
import ingest_benchmark
import low_precision_benchmark
import minibatch_benchmark
import nearhop
import node2vec_benchmark
import parity_benchmark
import partition_benchmark
import precision_benchmark
import propagate_benchmark
import pyg_benchmark
import pyg_loaders_benchmark
import pyg_messages_benchmark
import quality_benchmark
import ranks_embed_benchmark
import ranks_train_benchmark
import sampling_benchmark
import serving_benchmark
import spgemm_benchmark
import spmm_benchmark
import walks_benchmark
from processes import started_workers
from spmm_contenders import KINDS
from suite import GRAPHS, WIDTHS, Suite, data_folder
from tables import print_table

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "release"
TABLES = (
    "dense",
    "spmm",
    *edge_benchmark.TABLES,
    "low-precision",
    "spgemm",
    "blas",
    "propagate",
    "epoch",
    "ranks-train",
    "precision-epoch",
    "sampling",
    "walks",
    "node2vec",
    "embed",
    "embed-scale",
    "ranks-embed",
    "ranks-bytes",
    "minibatch",
    *pyg_benchmark.TABLES,
    "pyg-loaders",
    "pyg-messages",
    "serving",
    "graphs",
    "ingest",
    "quality",
    "parity",
)
NEED_NO_PEER = {
    "embed",
    "embed-scale",
    "ranks-embed",
    "node2vec",
    "dense",
    "low-precision",
    "epoch",
    "ranks-train",
    "precision-epoch",
    "ingest",
    "quality",
    "ranks-bytes",
    *pyg_benchmark.TABLES,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument(
        "--torch", metavar="PYTHON", help="a Python that has PyTorch, PyG, GraphBLAS"
    )
    parser.add_argument("--dgl", metavar="PYTHON", help="a Python that has DGL")
    parser.add_argument("--arrow", metavar="PYTHON", help="a Python that has pyarrow and Polars")
    parser.add_argument(
        "--embed", metavar="PYTHON", help="a Python that has SciPy, Polars, pycleora"
    )
    parser.add_argument("--pecanpy", metavar="PYTHON", help="a Python that has PecanPy")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=GRAPHS)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    rows = list(quality_benchmark.ROWS)
    parser.add_argument(
        "--rows", nargs="+", choices=rows, default=rows, help="of the quality table"
    )
    parser.add_argument("--widths", nargs="+", type=int, default=WIDTHS)
    parser.add_argument("--threads", type=int, default=nearhop.num_threads())
    arguments = parser.parse_args()
    if not (arguments.torch or arguments.dgl) and set(arguments.tables) - NEED_NO_PEER:
        parser.error("name at least one peer, with --torch or --dgl")
    if "parity" in arguments.tables and not arguments.torch and arguments.tables != TABLES:
        parser.error("the parity table needs --torch")
    if "ingest" in arguments.tables and not arguments.arrow and arguments.tables != TABLES:
        parser.error("the ingest table needs --arrow")
    for table, peer in {"walks": "dgl", "node2vec": "pecanpy", "embed": "embed"}.items():
        if table in arguments.tables and not vars(arguments)[peer] and arguments.tables != TABLES:
            parser.error(f"the {table} table needs --{peer}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    threads = arguments.threads
    pythons = {name: path for name in ("torch", "dgl") if (path := getattr(arguments, name))}
    probe = [str(BUILD / "benchmarks" / "dense_benchmark"), str(threads)]
    dense = json.loads(subprocess.run(probe, check=True, stdout=subprocess.PIPE).stdout)
    print(
        f"{threads} threads, {nearhop.simd_target()}; measured limits: "
        f"{dense['bytes_per_second'] / 1e9:.0f} GB/s, {dense['peak_flops'] / 1e9:.0f} GFLOP/s."
    )
    if "dense" in arguments.tables:
        rows = [
            [name, f"{flops / 1e9:.0f}", f"{flops / dense['peak_flops']:.0%}"]
            for name, flops in dense["products"].items()
        ]
        print_table(
            "Dense products on 169,343 rows.", ["Product", "GFLOP/s", "Share of peak"], rows
        )

    with tempfile.TemporaryDirectory() as cache:
        data = data_folder()
        suite = Suite(BUILD / "nearhop", data, Path(cache))
        graphs = [name for name in arguments.graphs if suite.has(name)]
        if missing := set(arguments.graphs) - set(graphs):
            print(f"Not in {data}, and left out: {', '.join(sorted(missing))}.")
        libraries = {"nearhop": sys.executable, **pythons, "scipy": sys.executable}
        start = partial(started_workers, libraries, threads)
        with start() as workers:
            print("\n" + ", ".join(f"{w.library} {w.ask('version')}" for w in workers) + ".")
            if "spmm" in arguments.tables:
                bandwidth = dense["bytes_per_second"]
                spmm_benchmark.run(
                    suite, workers, graphs, arguments.kinds, arguments.widths, bandwidth
                )
            if "spgemm" in arguments.tables:
                spgemm_benchmark.run(suite, workers, graphs)
        for name in edge_benchmark.TABLES:
            if name in arguments.tables:
                edge_benchmark.run(suite, start, graphs, name, arguments.widths)
        if "low-precision" in arguments.tables:
            low_precision_benchmark.run(suite, graphs, threads)
        if "blas" in arguments.tables and arguments.torch:
            blas_benchmark.run(suite, arguments.torch, graphs, threads)
        if "propagate" in arguments.tables and arguments.torch:
            propagate_benchmark.run(suite, arguments.torch, threads)
        if "sampling" in arguments.tables:
            sampling_benchmark.run(suite, pythons, graphs, threads)
        if "walks" in arguments.tables and arguments.dgl:
            walks_benchmark.run(suite, arguments.dgl, graphs, threads)
        if "node2vec" in arguments.tables and arguments.pecanpy:
            node2vec_benchmark.run(suite, arguments.pecanpy, threads)
        if "embed" in arguments.tables and arguments.embed:
            embed_benchmark.run(BUILD / "nearhop", suite.cache, arguments.embed, threads)
        if "embed-scale" in arguments.tables:
            embed_benchmark.run_scale(BUILD / "nearhop", suite.cache, threads)
        if "ranks-embed" in arguments.tables:
            ranks_embed_benchmark.run(suite, ROOT / "build" / "mpi" / "nearhop")
        if "ranks-bytes" in arguments.tables:
            partition_benchmark.run(suite, ROOT / "build" / "mpi" / "nearhop", graphs)
        if "minibatch" in arguments.tables:
            minibatch_benchmark.run(suite, pythons, threads)
        for name, table in pyg_benchmark.TABLES.items():
            if name in arguments.tables:
                table(suite, pythons, threads)
        if "pyg-loaders" in arguments.tables and arguments.torch:
            pyg_loaders_benchmark.run(suite, arguments.torch, graphs, threads)
        if "pyg-messages" in arguments.tables and arguments.torch:
            pyg_messages_benchmark.run(suite, arguments.torch, graphs, threads)
        if "serving" in arguments.tables:
            serving_benchmark.run(BUILD / "benchmarks" / "serving_worker", pythons, threads)
        if "epoch" in arguments.tables:
            epoch_benchmark.run(suite, pythons, threads)
        if "ranks-train" in arguments.tables:
            ranks_train_benchmark.run(suite, ROOT / "build" / "mpi" / "nearhop")
        if "precision-epoch" in arguments.tables:
            precision_benchmark.run(suite, threads)
        if "graphs" in arguments.tables:
            graphs_benchmark.run(suite, pythons, threads)
        if "ingest" in arguments.tables and arguments.arrow:
            ingest_benchmark.run(suite.cache, arguments.arrow, threads)
        if "quality" in arguments.tables:
            quality_benchmark.run(suite, arguments.rows, threads)
        if "parity" in arguments.tables and arguments.torch:
            parity_benchmark.run(suite, arguments.torch, threads)


if __name__ == "__main__":
    main()
