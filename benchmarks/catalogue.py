"""Every table, in the order in which they are printed, and the peers that it cannot do without."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import blas_benchmark
import edge_benchmark
import embed_benchmark
import epoch_benchmark
import graphs_benchmark
import ingest_benchmark
import low_precision_benchmark
import minibatch_benchmark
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
from bench import COMMAND, MPI_COMMAND, PROGRAMS, Bench
from processes import started_workers
from sweep import families
from sweep.run import Sweep
from tables import print_table

FRAMEWORKS = ("torch", "dgl")


@dataclass(frozen=True)
class Table:
    run: Callable[[Bench], None]
    # Any one of them will do.
    peers: tuple[str, ...] = ()


def sweep(family: str, b: Bench) -> None:
    worker = PROGRAMS / "sweep" / "native" / "sweep_worker"
    pythons = {**b.peers, **b.libraries}
    limits = b.limits["bytes_per_second"], b.limits["peak_flops"]
    Sweep(b.suite.cache, worker, pythons, b.threads, *limits, b.cases).run(family)


def dense(b: Bench) -> None:
    rows = [
        [name, f"{flops / 1e9:.0f}", f"{flops / b.limits['peak_flops']:.0%}"]
        for name, flops in b.probe("products").items()
    ]
    print_table("Dense products on 169,343 rows.", ["Product", "GFLOP/s", "Share of peak"], rows)


def spmm(b: Bench) -> None:
    with started_workers(b.libraries, b.threads) as workers:
        bandwidth = b.limits["bytes_per_second"]
        spmm_benchmark.run(b.suite, workers, b.graphs, b.kinds, b.widths, bandwidth)


def spgemm(b: Bench) -> None:
    with started_workers(b.libraries, b.threads) as workers:
        spgemm_benchmark.run(b.suite, workers, b.graphs)


def over_edges(name: str, b: Bench) -> None:
    start = partial(started_workers, b.libraries, b.threads)
    edge_benchmark.run(b.suite, start, b.graphs, name, b.widths)


def pyg(name: str, b: Bench) -> None:
    pyg_benchmark.TABLES[name](b.suite, b.frameworks, b.threads)


TABLES = {
    **{f"sweep-{name}": Table(partial(sweep, name), FRAMEWORKS) for name in families.NAMES},
    "dense": Table(dense),
    "spmm": Table(spmm, FRAMEWORKS),
    **{name: Table(partial(over_edges, name), FRAMEWORKS) for name in edge_benchmark.TABLES},
    "low-precision": Table(lambda b: low_precision_benchmark.run(b.suite, b.graphs, b.threads)),
    "spgemm": Table(spgemm, ("torch",)),
    "blas": Table(
        lambda b: blas_benchmark.run(b.suite, b.peers["torch"], b.graphs, b.threads), ("torch",)
    ),
    "propagate": Table(
        lambda b: propagate_benchmark.run(b.suite, b.peers["torch"], b.threads), ("torch",)
    ),
    "epoch": Table(lambda b: epoch_benchmark.run(b.suite, b.frameworks, b.threads)),
    "precision-epoch": Table(lambda b: precision_benchmark.run(b.suite, b.threads)),
    **{name: Table(partial(pyg, name)) for name in pyg_benchmark.TABLES},
    "pyg-loaders": Table(
        lambda b: pyg_loaders_benchmark.run(b.suite, b.peers["pyg_lib"], b.graphs, b.threads),
        ("pyg_lib",),
    ),
    "pyg-messages": Table(
        lambda b: pyg_messages_benchmark.run(b.suite, b.peers["torch"], b.graphs, b.threads),
        ("torch",),
    ),
    "sampling": Table(
        lambda b: sampling_benchmark.run(b.suite, b.samplers, b.graphs, b.threads),
        ("pyg_lib", "dgl"),
    ),
    "minibatch": Table(
        lambda b: minibatch_benchmark.run(b.suite, b.samplers, b.threads), ("pyg_lib", "dgl")
    ),
    "graphs": Table(lambda b: graphs_benchmark.run(b.suite, b.frameworks, b.threads), FRAMEWORKS),
    "serving": Table(
        lambda b: serving_benchmark.run(PROGRAMS / "serving_worker", b.frameworks, b.threads),
        FRAMEWORKS,
    ),
    "ingest": Table(
        lambda b: ingest_benchmark.run(b.suite.cache, b.peers["arrow"], b.threads), ("arrow",)
    ),
    "walks": Table(
        lambda b: walks_benchmark.run(b.suite, b.peers["dgl"], b.graphs, b.threads), ("dgl",)
    ),
    "node2vec": Table(
        lambda b: node2vec_benchmark.run(b.suite, b.peers["pecanpy"], b.threads), ("pecanpy",)
    ),
    "embed": Table(
        lambda b: embed_benchmark.run(COMMAND, b.suite.cache, b.peers["embed"], b.threads),
        ("embed",),
    ),
    "embed-scale": Table(lambda b: embed_benchmark.run_scale(COMMAND, b.suite.cache, b.threads)),
    "ranks-train": Table(lambda b: ranks_train_benchmark.run(b.suite, MPI_COMMAND)),
    "ranks-embed": Table(lambda b: ranks_embed_benchmark.run(b.suite, MPI_COMMAND)),
    "ranks-bytes": Table(lambda b: partition_benchmark.run(b.suite, MPI_COMMAND, b.graphs)),
    "quality": Table(lambda b: quality_benchmark.run(b.suite, b.rows, b.threads)),
    "parity": Table(
        lambda b: parity_benchmark.run(b.suite, b.peers["torch"], b.threads), ("torch",)
    ),
}
