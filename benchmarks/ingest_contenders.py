"""Each library's ways from a CSV file of string ids to sorted ids and CSR arrays with sorted rows.

The ids of a file have one length, so the peers' plain sort gives the order that ours does.
"""

import os
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from spmm_contenders import Methods

# The sorted ids, and the nodes at the two ends of each row.
Numbered = tuple[Any, Any, Any]


def in_threads(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    with ThreadPoolExecutor(int(os.environ["OMP_NUM_THREADS"])) as pool:
        return list(pool.map(function, *arguments))


def renumbered(ids: Any, order: Any, src: Any, dst: Any) -> Numbered:
    rank = np.empty(order.max() + 1, np.uint32)
    rank[order] = np.arange(len(order), dtype=np.uint32)
    return ids, *in_threads(rank.take, (src, dst))


def arrow_encode(path: str) -> Numbered:
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    table = csv.read_csv(path)
    coded = pa.chunked_array(table[0].chunks + table[1].chunks).dictionary_encode()
    ids = coded.chunks[-1].dictionary
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in coded.chunks])
    order = pc.sort_indices(ids)
    return renumbered(ids.take(order), order.to_numpy(), *np.split(codes, 2))


def polars_categorical(path: str) -> Numbered:
    import polars as pl

    categories = pl.Categories.random()
    table = pl.read_csv(
        path, schema=dict.fromkeys(("source", "target"), pl.Categorical(categories))
    )
    ids = categories.to_series().to_frame("id").with_row_index().drop_nulls().sort("id")
    codes = (column.to_physical().to_numpy() for column in table)
    return renumbered(ids["id"], ids["index"].to_numpy(), *codes)


def polars_lookup(path: str, by_join: bool) -> Numbered:
    import polars as pl

    table = pl.read_csv(path, schema=dict.fromkeys(("source", "target"), pl.String))
    both = pl.concat([table.lazy().select(id=name) for name in table.columns])
    ids = both.unique().sort("id").collect(engine="streaming")
    if by_join:
        nodes = table.lazy()
        for name in table.columns:
            nodes = nodes.join(
                ids.lazy().with_row_index(f"{name} node"), left_on=name, right_on="id"
            )
        nodes = nodes.select("source node", "target node")
    else:
        nodes = table.lazy().select(pl.all().cast(pl.Enum(ids["id"])).to_physical())
    src, dst = (column.to_numpy() for column in nodes.collect(engine="streaming"))
    return ids["id"], src, dst


def to_csr(number: Callable[[], Numbered], undirected: bool) -> tuple[Any, Any, Any]:
    """NumPy's vectorised sort, on a part of the keys for each thread, beats both libraries' own."""
    ids, src, dst = number()
    halves = np.empty((2 if undirected else 1, len(src), 2), np.uint32)
    halves[0, :, 0], halves[0, :, 1] = src, dst
    if undirected:
        halves[1, :, 0], halves[1, :, 1] = dst, src
    keys = halves.view(np.uint64).ravel()
    parts = np.array_split(keys, int(os.environ["OMP_NUM_THREADS"]))
    done = 0
    for part in parts[:-1]:
        keys[done:].partition(len(part))
        done += len(part)
    in_threads(np.ndarray.sort, parts)
    if undirected:
        keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
    offsets = keys.searchsorted(np.arange(len(ids) + 1, dtype=np.uint64) << np.uint64(32))
    return ids, offsets, keys.astype(np.uint32)


def methods(library: str, path: str, undirected: bool) -> Methods:
    if library == "nearhop":
        import nearhop as nh

        return {"nearhop": partial(nh.read_graph, path, directed=not undirected)}

    import pyarrow as pa

    # As for the other peers: freed memory is kept, on huge pages. Polars reads these on import.
    pa.set_memory_pool(pa.system_memory_pool())
    os.environ["_RJEM_MALLOC_CONF"] = "thp:always,dirty_decay_ms:-1,muzzy_decay_ms:-1"
    os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"]
    ways: dict[str, Callable[[str], Any]] = {
        "pyarrow": arrow_encode,
        "Polars Categorical": polars_categorical,
        "Polars Enum": partial(polars_lookup, by_join=False),
        "Polars join": partial(polars_lookup, by_join=True),
    }
    return {name: partial(to_csr, partial(way, path), undirected) for name, way in ways.items()}


def digest(result: Any, **_: Any) -> list[float]:
    """Checksums, as bytes, so that no tolerance can hide a difference."""
    if isinstance(result, tuple):
        ids, offsets, src = np.asarray(result[0]), *result[1:]
    else:
        ids, (src, dst) = result.ids, result.sorted().edges()
        offsets = dst.searchsorted(np.arange(len(ids) + 1))
    arrays = ("\n".join(ids).encode(), offsets.astype(np.int64).data, src.astype(np.int32).data)
    return [byte for array in arrays for byte in zlib.crc32(array).to_bytes(4, "little")]
