"""Graphs from files and to them: edge lists, matrices and the store."""

import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import COMMAND
from sweep import file_peers as peers
from sweep.feature import Call, Case, Feature
from sweep.file_feature import SMALL, Ways, durably, file_feature, writer
from sweep.file_inputs import matrix, output_path, path_of

LIBRARIES = ("nearhop", "scipy")
ALL = (*SMALL, "large")

EdgeReaders = Mapping[str, Callable[[], peers.Edges]]


def read_graph(_: Case, path: Any) -> dict[str, Call]:
    import nearhop as nh

    return {"NumPy": partial(nh.read_graph, path)}


def to_csr(readers: Callable[[Any], EdgeReaders], case: Case, path: Any) -> dict[str, Call]:
    """Each reader with each builder. On the large graph, only Polars is within seconds."""

    def run(read: Callable[[], peers.Edges], build: peers.ToCsr) -> Any:
        return build(*read())

    return {
        f"{reader} and {builder}": partial(run, read, build)
        for reader, read in readers(path).items()
        for builder, build in peers.TO_CSR.items()
        if case.graph != "large" or reader == "Polars"
    }


def numbered_csv(path: Path) -> EdgeReaders:
    def edges(read: peers.ReadNumbers) -> peers.Edges:
        return peers.number_integers(read(path, True, np.int64))

    return {name: partial(edges, read) for name, read in peers.READ_NUMBERS.items()}


def named_csv(path: Path) -> EdgeReaders:
    import polars as pl
    from pyarrow import csv

    def scan(kind: Any) -> Any:
        return pl.read_csv(path, schema={"source": kind, "target": kind})

    def with_numpy() -> peers.Edges:
        ids, codes = np.unique(peers.numpy_numbers(path, True, "S16"), return_inverse=True)
        return codes[0], codes[1], len(ids)

    return {
        "Polars": partial(peers.number_polars_strings, scan),
        "pyarrow": lambda: peers.number_arrow_strings(csv.read_csv(path)),
        "loadtxt": with_numpy,
    }


def numbered_parquet(path: Path) -> EdgeReaders:
    import polars as pl
    from pyarrow.parquet import ParquetFile

    return {
        "Polars": lambda: peers.number_integers(pl.read_parquet(path).get_columns()),
        "pyarrow": lambda: peers.number_integers(ParquetFile(path).read().columns),
    }


def named_parquet(path: Path) -> EdgeReaders:
    import polars as pl
    from pyarrow.parquet import ParquetFile

    return {
        "Polars": partial(peers.number_polars_strings, lambda k: pl.read_parquet(path).cast(k)),
        "pyarrow": lambda: peers.number_arrow_strings(ParquetFile(path).read()),
    }


def named_table(table: Any) -> EdgeReaders:
    import polars as pl

    return {
        "Polars": partial(peers.number_polars_strings, pl.DataFrame(table).cast),
        "pyarrow": partial(peers.number_arrow_strings, table),
    }


def in_memory(ways: Ways, case: Case, path: Path) -> Mapping[str, Call]:
    from pyarrow.parquet import read_table

    return ways(case, read_table(path))


def read_matrix(case: Case, path: Path) -> dict[str, Call]:
    """SciPy's nearest to a store is an .npz file that is not compressed."""
    from scipy import io, sparse

    if path.suffix == ".mtx":
        return {"mmread": lambda: io.mmread(path).tocsr()}
    return {"load_npz": partial(sparse.load_npz, path_of(case, f"{path.stem}.npz"))}


def save_graph(case: Case, _: Path) -> dict[str, Call]:
    import nearhop as nh

    graph, path = nh.Graph.from_scipy(matrix(case)), output_path(case, "ours.nhg")
    return {"NumPy": writer(partial(nh.save_graph, graph, path), partial(nh.read_graph, path))}


def save_matrix(case: Case, _: Path) -> dict[str, Call]:
    from scipy import sparse

    write = partial(sparse.save_npz, matrix=matrix(case), compressed=False)
    path = output_path(case, "peer.npz")
    return {"save_npz": writer(partial(durably, path, write), partial(sparse.load_npz, path))}


def command_feature(name: str, keys: tuple[str, ...]) -> Feature:
    def run(*command: Any) -> Any:
        facts = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        return np.array([facts[key] for key in keys])

    def ours(case: Case, path: Path) -> dict[str, Call]:
        output = ("-o", output_path(case, "ours.nhg")) if name == "convert" else ()
        threads = ("--threads", str(peers.THREADS))
        return {"command": partial(run, COMMAND, name, path, *output, *threads, "--json")}

    def script(case: Case, path: Path) -> dict[str, Call]:
        output = output_path(case, "peer.npz")
        return {"a script": partial(run, sys.executable, peers.__file__, name, path, output)}

    return file_feature(f"nearhop {name}", "numbered.csv", ours, script, digest=np.ndarray.tolist)


def edge_list(name: str, file: str, readers: Callable[[Any], EdgeReaders], **more: Any) -> Feature:
    return file_feature(name, file, read_graph, partial(to_csr, readers), **more)


FEATURES = [
    edge_list("read CSV of integers", "numbered.csv", numbered_csv, graphs=ALL),
    edge_list("read CSV of strings", "named.csv", named_csv),
    edge_list("read gzipped CSV", "named.csv.gz", named_csv),
    edge_list("read Parquet of integers", "numbered.parquet", numbered_parquet),
    edge_list("read Parquet of strings", "named.parquet", named_parquet),
    file_feature(
        "read Arrow table",
        "named.parquet",
        partial(in_memory, read_graph),
        partial(in_memory, partial(to_csr, named_table)),
    ),
    file_feature("read Matrix Market", "matrix.mtx", read_graph, read_matrix, graphs=ALL),
    file_feature("read SciPy .npz", "matrix.npz", read_graph, read_matrix),
    file_feature("read compressed .npz", "compressed.npz", read_graph, read_matrix),
    file_feature("read store", "matrix.nhg", read_graph, read_matrix, graphs=ALL),
    file_feature("write store", "matrix.nhg", save_graph, save_matrix),
    command_feature("info", ("num_nodes", "num_edges", "max_in_degree")),
    command_feature("convert", ("num_nodes", "num_edges")),
]
