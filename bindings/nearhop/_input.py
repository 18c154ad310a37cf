"""Graphs from a user's own files and tables."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from . import _core
from ._arrays import Array, as_count
from ._graph import Graph

Path = str | os.PathLike[str]
Column = str | int | None


class Table(Protocol):
    """A pandas, Polars or Arrow table, or anything else that gives an Arrow stream."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


class NamedGraph(Graph):
    """A graph whose nodes have the ids that their file gave them.

    ``num_sources`` is None unless sources and targets are different things. Then that many ids are
    the sources', and the rest the targets'.
    """

    __slots__ = ("_ids", "num_sources")

    def __init__(
        self, graph: Graph, ids: Array | Callable[[], list[str]], num_sources: int | None = None
    ) -> None:
        super().__init__(graph._handle)
        self._ids = ids
        self.num_sources = num_sources

    @property
    def ids(self) -> Array:
        """A read-only array of ``str``, by node. A matrix that is not square has those of its
        columns and then those of its rows."""
        if callable(self._ids):
            self._ids = np.array(self._ids(), dtype=object)
        self._ids.flags.writeable = False
        return self._ids

    def sorted(self) -> NamedGraph:
        return NamedGraph(super().sorted(), self._ids, self.num_sources)

    def to(self, device: str) -> NamedGraph:
        return NamedGraph(super().to(device), self._ids, self.num_sources)

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedGraph, (Graph(self._handle), self.ids, self.num_sources)


def as_input(where: str, given: Any) -> object:
    """What the bindings take: a list of paths as bytes, or the capsule of an Arrow stream."""
    if hasattr(given, "__arrow_c_stream__"):
        return given.__arrow_c_stream__()
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    # A data frame without that method would give its column names.
    paths: list[Any] = list(given) if is_many and not hasattr(given, "columns") else [given]
    for path in paths:
        if not isinstance(path, str | bytes | os.PathLike):
            raise TypeError(
                f"{where}: expected a path, several paths, or a table with __arrow_c_stream__ "
                f"(pandas has it from 2.2), found {type(path).__name__}"
            )
    names = [os.fsencode(path) for path in paths]
    if any(b"\0" in name for name in names):
        raise ValueError(f"{where}: a path must not hold a NUL")
    return names


def as_column(where: str, name: str, column: Column) -> str:
    if isinstance(column, bool) or not isinstance(column, str | int | np.integer | None):
        raise TypeError(f"{where}: {name} must be a name or a position, found {column!r}")
    return "" if column is None else str(column)


def input_options(
    where: str,
    *,
    source: Column = None,
    target: Column = None,
    weight: Column = None,
    header: bool | None = None,
    delimiter: str | None = None,
    comments: bool | None = None,
    max_bad_rows: int = 0,
    rejects: Path | None = None,
    directed: bool | None = None,
    bipartite: bool = False,
) -> dict[str, object]:
    options: dict[str, object] = {
        "delimiter": delimiter,
        "max_bad_rows": as_count(where, "max_bad_rows", max_bad_rows),
        "rejects": b"" if rejects is None else os.fsencode(rejects),
        "bipartite": bool(bipartite),
    }
    for name, column in {"source": source, "target": target, "weight": weight}.items():
        options[name] = as_column(where, name, column)
    for name, choice in {"header": header, "comments": comments, "directed": directed}.items():
        # pandas' header=0 says that there is one.
        if not isinstance(choice, bool | np.bool_ | None):
            raise TypeError(f"{where}: {name} must be True, False or None, found {choice!r}")
        options[name] = choice
    if delimiter is not None and not (len(delimiter) == 1 and delimiter.isascii()):
        raise ValueError(f"{where}: delimiter must be one ASCII character, found {delimiter!r}")
    return options


def warn_of(assumptions: list[str]) -> None:
    """For a public function to call."""
    for sentence in assumptions:
        warnings.warn(sentence, stacklevel=3)


def parquet_stream(path: bytes) -> object:
    """The engine calls this for each Parquet file."""
    try:
        import pyarrow.parquet  # noqa: PLC0415 (pyarrow is optional)
    except ImportError as error:
        raise ImportError("reading Parquet needs pyarrow: pip install pyarrow") from error

    # Without a buffer size, each column of a row group is read whole.
    file = pyarrow.parquet.ParquetFile(
        pyarrow.OSFile(os.fsdecode(path)), buffer_size=1 << 20, pre_buffer=False
    )
    cells = sum(getattr(column.type, "list_size", 1) for column in file.schema_arrow)
    rows = max(1, (1 << 17) // max(1, cells))
    batches = file.iter_batches(batch_size=rows, use_threads=False)
    return pyarrow.RecordBatchReader.from_batches(file.schema_arrow, batches).__arrow_c_stream__()


def read_graph(
    path: Path | Iterable[Path] | Table,
    *,
    source: Column = None,
    target: Column = None,
    weight: Column = None,
    header: bool | None = None,
    delimiter: str | None = None,
    comments: bool | None = None,
    max_bad_rows: int = 0,
    rejects: Path | None = None,
    directed: bool = True,
    bipartite: bool = False,
) -> NamedGraph:
    """Reads edge lists, Parquet, a data frame, Matrix Market, ``.npz``, OGB or a graph store.

    Edge ``i`` is row ``i``, and nodes are numbered by sorted id. A matrix gives the graph that
    ``from_scipy`` would. ``directed=False`` joins each pair in both directions, once.

    The options are the command's flags of the same names: columns go by name, or by position from
    1. What had to be guessed comes as a warning, and a malformed row is an ``OSError`` that names
    its file and line.
    """
    where = "read_graph"
    options = input_options(
        where,
        source=source,
        target=target,
        weight=weight,
        header=header,
        delimiter=delimiter,
        comments=comments,
        max_bad_rows=max_bad_rows,
        rejects=rejects,
        directed=directed,
        bipartite=bipartite,
    )
    handle, ids, num_sources, assumptions = _core.read_graph(as_input(where, path), options)
    warn_of(assumptions)
    return NamedGraph(Graph(handle), ids, num_sources)


def save_graph(g: Graph, path: Path) -> None:
    """Writes ``g.sorted()`` as a graph store, which ``read_graph`` and the commands map in place.

    A ``NamedGraph`` keeps its ids. Any other graph's are its node numbers.
    """
    if not isinstance(g, Graph):
        raise TypeError(f"save_graph: g must be a Graph, found {type(g).__name__}")
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("save_graph: a path must not hold a NUL")
    ids, num_sources = (list(g.ids), g.num_sources) if isinstance(g, NamedGraph) else ([], None)
    _core.save_graph(g._handle, name, ids, num_sources)
