"""A vector for each id of a graph or a table of edges."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import _core
from ._arrays import Array, as_count, as_real
from ._graph import Graph
from ._input import NamedGraph, Path, Table, as_input, input_options, warn_of

GRAPH_OPTIONS = ("directed", "bipartite")
TABLE_OPTIONS = (
    *("source", "target", "weight"),
    *("header", "delimiter", "comments", "max_bad_rows", "rejects"),
)


@dataclass(frozen=True, eq=False)
class IdVectors:
    """``vectors[i]``, of float32, belongs to ``ids[i]``, a ``str``.

    ``num_sources`` is None unless the graph was bipartite. Then that many ids are the sources', and
    the rest the targets'. ``manifest`` holds the settings, the counts and any drift.
    """

    ids: Array
    vectors: Array
    num_sources: int | None = None
    manifest: dict[str, Any] = field(default_factory=dict, repr=False)

    def save(self, path: Path) -> None:
        """As ``.npz``, ``.parquet``, word2vec ``.txt`` or ``.csv``, whole or not at all."""
        vectors = np.asarray(self.vectors, np.float32)
        if vectors.ndim != 2 or len(vectors) != len(self.ids) or vectors.size == 0:
            raise ValueError(
                f"save: expected a vector for each of {len(self.ids)} ids, found {vectors.shape}"
            )
        ids = np.asarray(self.ids, object).tolist()
        warn_of(_core.save_embedding(ids, self.num_sources, vectors, os.fsencode(path)))


def read_embedding(path: Path) -> IdVectors:
    """From any file that ``save`` or ``nearhop embed`` writes. Its ``manifest`` is left empty.

    The shards of a job on several ranks go by the name of its output or of its manifest, and come
    as one, in the order in which one process would have written them.
    """
    ids, vectors, num_sources = _core.read_embedding(os.fsencode(path))
    return IdVectors(np.fromiter(ids, object, len(ids)), vectors, num_sources)


def write_parquet(capsule: object, path: bytes) -> None:
    """The engine calls this with the capsule of an Arrow stream."""
    import pyarrow.parquet  # noqa: PLC0415 (pyarrow is optional)

    stream = SimpleNamespace(__arrow_c_stream__=lambda requested_schema=None: capsule)
    with (
        pyarrow.RecordBatchReader.from_stream(stream) as batches,
        pyarrow.OSFile(os.fsdecode(path), "wb") as file,
        # Random floats neither repeat nor compress.
        pyarrow.parquet.ParquetWriter(
            file,
            batches.schema,
            use_dictionary=["side"],
            compression="none",
            write_statistics=["id"],
        ) as writer,
    ):
        for batch in batches:
            writer.write_batch(batch)


if find_spec("pyarrow") is not None:
    _core.use_parquet_writer()


def graph_parts(graph: Graph) -> tuple[_core.Graph, list[str], int | None]:
    if isinstance(graph, NamedGraph):
        return graph._handle, graph.ids.tolist(), graph.num_sources
    return graph._handle, [], None


def as_rows(where: str, edges: Any) -> object:
    """As ``as_input``, for a function that also takes a Graph."""
    is_numbers = len(getattr(edges, "shape", ())) == 2 or hasattr(edges, "edge_index")
    if is_numbers and not (hasattr(edges, "columns") or hasattr(edges, "__arrow_c_stream__")):
        raise TypeError(
            f"{where}: expected a Graph, a table or paths, found {type(edges).__name__}; "
            "Graph.from_edge_index and Graph.from_scipy make a Graph"
        )
    return as_input(where, edges)


def embed(
    graph_or_table: Graph | Table | Path | Iterable[Path],
    method: str = "prone",
    dim: int = 128,
    seed: int = 0,
    *,
    device: str = "cpu",
    align_to: Path | None = None,
    **options: Any,
) -> IdVectors:
    """What ``nearhop embed`` computes, in memory, for a graph, a data frame or edge files.

    Edges are undirected unless ``directed=True``, and repeated pairs merge. The ids of a plain
    ``Graph`` are its nodes' numbers, in order. ``align_to`` names the file of an earlier embedding
    to stay comparable with. The other ``options`` are those of ``read_graph``, and the method's own
    parameters, such as ``power_iterations``.
    """
    where = "embed"
    is_graph = isinstance(graph_or_table, Graph)
    if is_graph and (unused := sorted(options.keys() & TABLE_OPTIONS)):
        raise TypeError(f"{where}: {unused[0]} is for tables and files, and this is a graph")
    names = options.keys() & {*GRAPH_OPTIONS, *TABLE_OPTIONS}
    reading = input_options(where, **{name: options.pop(name) for name in names})
    files = {
        name: os.fsencode(value)
        for name, value in options.items()
        if isinstance(value, str | bytes | os.PathLike)
    }
    if not 0 <= seed < 1 << 64:
        raise ValueError(f"{where}: seed must be from 0 to 2^64 - 1, found {seed}")
    settings = {
        "method": str(method),
        "dim": as_count(where, "dim", dim),
        "seed": seed.__index__(),
        "device": str(device),
        "align_to": b"" if align_to is None else os.fsencode(align_to),
        "numbers": {name: as_real(where, name, options[name]) for name in options.keys() - files},
        "files": files,
    }
    if isinstance(graph_or_table, Graph):
        parts = _core.embed_graph(*graph_parts(graph_or_table), settings, reading)
    else:
        parts = _core.embed_rows(as_rows(where, graph_or_table), settings, reading)
    ids, vectors, num_sources, text = parts
    manifest = json.loads(text)
    warn_of(manifest["input"]["assumptions"] + manifest["warnings"])
    return IdVectors(np.fromiter(ids, object, len(ids)), vectors, num_sources, manifest)
