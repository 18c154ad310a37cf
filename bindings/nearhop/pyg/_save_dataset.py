"""Writes PyG's data as a file that the command and C++ read."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Batch, Data, HeteroData

from .. import _core
from .._arrays import Array
from .._graph import Graph
from .._native.data import Target, data_from, file_arrays
from .._native.features import Features
from .._native.module import Path, named_handles

WHERE = "save_dataset"
SETS = {"train": ("train",), "val": ("val", "valid", "validation"), "test": ("test",)}


def save_dataset(
    data: Data | Iterable[Data],
    path: Path,
    *,
    split: Mapping[str, Any] | None = None,
    target: Target | None = None,
) -> None:
    """Writes an .npz file for ``nearhop train``, ``nearhop.read_data`` and C++'s ``read_data``.

    ``data`` is a Data, or a data set or list of them. Many graphs with a target for each become a
    collection, and with a target for each node they become one graph.

    It keeps ``x`` (sparse too), ``y``, ``edge_index`` or ``adj_t``, ``edge_weight``, ``edge_attr``,
    ``edge_type`` and the split: masks such as ``train_mask``, with a column for each of several
    splits, or numbers such as ``train_idx``. ``split`` takes their place, with the keys "train",
    "val" or "valid", and "test", as from OGB's ``get_idx_split()``. ``target`` names the kind of
    ``y``, where its values leave doubt.

    The arrays first pass the reader's own checks. The file appears whole or not at all.
    """
    data, offsets = joined(data)
    sets = {name: one_set(data, split, names) for name, names in SETS.items()}
    unknown = set(split or ()) - {name for names in SETS.values() for name in names}
    if unknown:
        raise ValueError(f"{WHERE}: split has train, val and test, found {min(unknown)!r}")
    parts = {"x": data.x, "y": targets_of(data, offsets), **edges_of(WHERE, data), **sets}
    parts = {name: plain(name, part) for name, part in parts.items()}
    parts |= {"num_nodes": data.num_nodes} if offsets is None else {"graph_offsets": offsets}
    arrays = file_arrays(WHERE, parts)
    try:
        handles = named_handles(WHERE, arrays)
        read: Any = data_from(
            _core.Data.from_arrays(offsets is not None, handles, None, 0, 0, target)
        )
        for column in range(1, read.num_splits):
            _core.Data.from_arrays(offsets is not None, handles, None, column, 0, target)
    except ValueError as error:
        raise ValueError(f"{WHERE}: {error}") from None
    if arrays.pop("y", None) is not None:
        arrays["y" if read.target == "classes" else f"y_{read.target}"] = read.y
    _core.write_npz(os.fspath(path), named_handles(WHERE, arrays))


def joined(data: Any) -> tuple[Data, Array | None]:
    """As one graph, and for a collection the offsets of its graphs."""
    is_many = not isinstance(data, Data | HeteroData) and hasattr(data, "__len__")
    graphs = (
        [data[i] for i in range(len(data))] if is_many and not isinstance(data, str) else [data]
    )
    for graph in graphs:
        if not isinstance(graph, Data):
            advice = "; call to_homogeneous() first" * isinstance(graph, HeteroData)
            raise TypeError(f"{WHERE}: expected Data, found {type(graph).__name__}{advice}")
    if not graphs:
        raise ValueError(f"{WHERE}: there are no graphs")
    whole = graphs[0] if len(graphs) == 1 else Batch.from_data_list(graphs)
    if not isinstance(whole, Batch):
        return whole, None
    y = whole.y
    is_per_node = y is not None and len(y) == whole.num_nodes != whole.num_graphs
    return whole, None if is_per_node else whole.ptr.cpu().numpy()


def edges_of(where: str, data: Data) -> dict[str, torch.Tensor]:
    """``edge_index``, and whichever values per edge there are."""
    names = ("edge_index", "edge_weight", "edge_attr", "edge_type")
    edges = {name: data[name] for name in names if name in data}
    if "edge_index" in edges:
        return edges | {"edge_index": edges["edge_index"].as_subclass(torch.Tensor)}
    if "adj_t" not in data:
        raise ValueError(f"{where}: the data has neither edge_index nor adj_t")
    dst, src, values = entries(data.adj_t)
    edges["edge_index"] = torch.stack([src, dst])
    if values is not None and (values.ndim > 1 or (values != 1).any()):
        edges["edge_weight" if values.ndim == 1 else "edge_attr"] = values
    return edges


def entries(matrix: Any) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
    """Rows, columns and values, of torch's sparse tensors or torch_sparse's. Duplicates stay."""
    if not isinstance(matrix, torch.Tensor):
        rows, columns, values = matrix.coo()
        return rows, columns, values
    coo = matrix.detach().to_sparse(layout=torch.sparse_coo)
    return coo._indices()[0], coo._indices()[1], coo._values()


def one_set(data: Data, split: Mapping[str, Any] | None, names: tuple[str, ...]) -> Any:
    if split is not None:
        return next((split[name] for name in names if name in split), None)
    keys = (f"{name}_{form}" for form in ("mask", "idx", "index") for name in names)
    return next((data[key] for key in keys if key in data), None)


def targets_of(data: Data, offsets: Array | None) -> Any:
    y = data.y
    if y is None and "train_y" in data:
        # PyG's Entities label only the nodes that they list.
        y = torch.full((data.num_nodes,), -1)
        for name in SETS:
            if f"{name}_y" in data:
                y[data[f"{name}_idx"].cpu()] = data[f"{name}_y"].cpu()
    if y is not None and offsets is not None and y.ndim == 1 and len(y) % (len(offsets) - 1) == 0:
        return y.reshape(len(offsets) - 1, -1)
    return y


def plain(name: str, part: Any) -> Any:
    is_sparse = getattr(part, "layout", torch.strided) != torch.strided or hasattr(part, "coo")
    if is_sparse and name == "x":
        rows, columns, values = (plain("", x) for x in entries(part))
        return Features(Graph.from_edges(columns, rows, (part.size(1), part.size(0)), values))
    if not isinstance(part, torch.Tensor):
        return part
    part = part.detach().to_dense().cpu()
    return np.asarray(part.float() if part.dtype == torch.bfloat16 else part)
