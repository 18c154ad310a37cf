"""Reads the arrays of a graph out of other libraries' types."""

from typing import Any

import numpy as np

from . import _foreign
from ._arrays import INDEX_TYPES, Array, as_indices, as_weights, require_constant
from ._kinds import bridge, is_foreign, is_torch


def lent(where: str, indices: dict[str, Any], weight: Any) -> list[Any]:
    """Each index vector and the weight as the engine takes them, and last the host to build for."""
    arrays = list(indices.values())
    # The usual case takes less time to build, for a small graph, than the tests below.
    if weight is None and all(type(a) is np.ndarray and a.dtype in INDEX_TYPES for a in arrays):
        return [*arrays, None, None]
    require_constant(where, "weight", weight)

    def checked(name: str, values: Any) -> Any:
        if is_torch(values):
            if name == "weight":
                return bridge().as_weights(where, values, None)
            return bridge().as_indices(where, name, values)
        if is_foreign(values):
            values = _foreign.lend(values)
            if not isinstance(values, np.ndarray):
                return values
        return as_weights(where, values) if name == "weight" else as_indices(where, name, values)

    arrays = [checked(name, values) for name, values in (indices | {"weight": weight}).items()]
    if not any(map(is_torch, arrays)):
        return [*arrays, None]
    place = bridge().place_of(arrays)
    return [*map(place.lend, arrays), place.host()]


def entries_of(a: Any) -> tuple[Any, Any, Any]:
    """The rows, columns and values of a torch sparse matrix, in their stored order."""
    layout = str(a.layout).removeprefix("torch.") if is_torch(a) else type(a).__name__
    if layout not in ("sparse_coo", "sparse_csr", "sparse_csc"):
        raise TypeError(f"from_torch_sparse: expected a COO, CSR or CSC tensor, found {layout}")
    if a.ndim != 2 or a.dense_dim() != 0:
        raise ValueError(f"from_torch_sparse: expected a matrix of numbers, found {tuple(a.shape)}")
    require_constant("from_torch_sparse", "a", a)
    if layout == "sparse_coo":
        return *a._indices(), a._values()
    if layout == "sparse_csr":
        return expanded(a.crow_indices(), a.col_indices()), a.col_indices(), a.values()
    return a.row_indices(), expanded(a.ccol_indices(), a.row_indices()), a.values()


def expanded(offsets: Any, others: Any) -> Any:
    """For each entry, the group of `offsets` that it is in."""
    import torch  # noqa: PLC0415

    return torch.repeat_interleave(offsets.diff(), output_size=len(others))


def edges_of_networkx(graph: Any, weight: str | None) -> tuple[Array, Array, Array | None]:
    if not hasattr(graph, "is_multigraph"):
        raise TypeError(f"from_networkx: expected a NetworkX graph, found {type(graph).__name__}")
    number = {node: i for i, node in enumerate(graph)}
    edges = [(number[u], number[v], data.get(weight)) for u, v, data in graph.edges(data=True)]
    if not graph.is_directed():
        edges += [(v, u, w) for u, v, w in edges if u != v]
    src, dst = (np.fromiter((edge[end] for edge in edges), np.int64, len(edges)) for end in (0, 1))
    if all(w is None for _, _, w in edges):
        return src, dst, None
    return src, dst, np.array([1 if w is None else w for _, _, w in edges])
