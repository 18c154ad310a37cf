"""Other libraries' ways from files to CSR arrays with sorted rows.

As a script, it stands beside our commands: `file_peers.py info|convert EDGES.csv [OUT.npz]`.
"""

import json
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

THREADS = int(os.environ.get("OMP_NUM_THREADS", "1"))
os.environ["POLARS_MAX_THREADS"] = str(THREADS)
# As for the other peers, freed memory is kept, on huge pages. Both read these on import.
os.environ["_RJEM_MALLOC_CONF"] = "thp:always,dirty_decay_ms:-1,muzzy_decay_ms:-1"
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"

# Starting threads costs more than sorting fewer.
FEWEST_FOR_THREADS = 1 << 18

# The sources, the destinations, and the number of nodes.
Edges = tuple[Any, Any, int]
ToCsr = Callable[[Any, Any, int], tuple[Any, Any]]
# From a path, whether it has a header, and the type of its numbers, to its columns.
ReadNumbers = Callable[[Path, bool, Any], Any]


def by_sorting(src: Any, dst: Any, num_nodes: int) -> tuple[Any, Any]:
    """NumPy's vectorised sort, on a part of the keys for each thread."""
    halves = np.empty((len(src), 2), np.uint32)
    halves[:, 0], halves[:, 1] = src, dst
    keys = halves.view(np.uint64).ravel()
    if len(keys) < FEWEST_FOR_THREADS:
        keys.sort()
    else:
        parts = np.array_split(keys, THREADS)
        keys.partition(np.cumsum([len(part) for part in parts]) - 1)
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(np.ndarray.sort, parts))
    rows = np.arange(num_nodes + 1, dtype=np.uint64) << np.uint64(32)
    return keys.searchsorted(rows), keys.astype(np.uint32)


def by_counting(src: Any, dst: Any, num_nodes: int) -> tuple[Any, Any]:
    from scipy.sparse import coo_array

    ends = dst.astype(np.int32, copy=False), src.astype(np.int32, copy=False)
    matrix = coo_array((np.ones(len(src), bool), ends), (num_nodes, num_nodes)).tocsr()
    return matrix.indptr, matrix.indices


TO_CSR: dict[str, ToCsr] = {"NumPy's sort": by_sorting, "SciPy": by_counting}


def numpy_numbers(path: Path, header: bool, dtype: Any) -> Any:
    return np.loadtxt(path, dtype, delimiter=",", skiprows=int(header), ndmin=2).T


def polars_numbers(path: Path, header: bool, dtype: Any) -> Any:
    import polars as pl

    return pl.read_csv(path, has_header=header).to_numpy().astype(dtype, copy=False).T


def arrow_numbers(path: Path, header: bool, dtype: Any) -> Any:
    from pyarrow import csv

    table = csv.read_csv(path, csv.ReadOptions(autogenerate_column_names=not header))
    return np.array([column.to_numpy() for column in table], dtype)


READ_NUMBERS: dict[str, ReadNumbers] = {
    "loadtxt": numpy_numbers,
    "Polars": polars_numbers,
    "pyarrow": arrow_numbers,
}


def number_integers(columns: Sequence[Any]) -> Edges:
    """By sorted id, through a table with a place for each integer up to the largest."""
    src, dst = map(np.asarray, columns)
    seen = np.zeros(max(src.max(), dst.max()) + 1, bool)
    seen[src] = seen[dst] = True
    rank = seen.cumsum(dtype=np.int32) - 1
    return rank.take(src), rank.take(dst), int(rank[-1]) + 1


def ranked(order: Any, src: Any, dst: Any) -> Edges:
    rank = np.empty(order.max() + 1, np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    return rank.take(src), rank.take(dst), len(order)


def arrow_codes(columns: Sequence[Any]) -> tuple[Any, Any]:
    """The distinct strings as they first appear, and the codes of all columns end to end."""
    import pyarrow as pa

    coded = pa.chunked_array([c for column in columns for c in column.chunks]).dictionary_encode()
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in coded.chunks])
    return coded.chunks[-1].dictionary, codes


def number_arrow_strings(table: Any) -> Edges:
    import pyarrow.compute as pc

    ids, codes = arrow_codes(table.columns)
    return ranked(pc.sort_indices(ids).to_numpy(), *np.split(codes, 2))


def number_polars_strings(scan: Callable[[Any], Any]) -> Edges:
    """`scan` takes the type that its two columns are to have."""
    import polars as pl

    categories = pl.Categories.random()
    table = scan(pl.Categorical(categories))
    ids = categories.to_series().to_frame("id").with_row_index().drop_nulls().sort("id")
    return ranked(ids["index"].to_numpy(), *(column.to_physical().to_numpy() for column in table))


def main(command: str, edges: str, output: str = "") -> None:
    """Importing Polars takes as long as loadtxt does for some megabytes."""
    path = Path(edges)
    read = numpy_numbers if path.stat().st_size < 4 << 20 else polars_numbers
    src, dst, num_nodes = number_integers(read(path, True, np.int64))
    offsets, indices = by_sorting(src, dst, num_nodes)
    facts = {"num_nodes": num_nodes, "num_edges": len(indices)}
    if command == "convert":
        np.savez(output, indptr=offsets, indices=indices)
    else:
        facts["max_in_degree"] = int(np.diff(offsets).max())
    print(json.dumps(facts))


if __name__ == "__main__":
    main(*sys.argv[1:])
