"""Cuts a sampled subgraph's attributes out of a Data or HeteroData object, as PyG does."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import get_worker_info
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader.utils import index_select
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput

from .._index import gather

# Below this, a call into the engine costs more than its gather saves.
FEWEST_BYTES = 1 << 17
WORD_BYTES = 4
COUNTS = ("batch", "num_sampled_nodes", "num_sampled_edges")


def select(value: Any, index: Tensor, dim: int) -> Any:
    is_plain = type(value) is Tensor and value.is_cpu and value.layout == torch.strided
    # In a worker, PyG's writes straight to the memory that is shared with the main process.
    if not is_plain or value.requires_grad or get_worker_info() is not None:
        return index_select(value, index.to(getattr(value, "device", "cpu")), dim)
    row_bytes = value.nbytes // max(value.shape[0], 1)
    if (
        row_bytes * index.numel() < FEWEST_BYTES
        or row_bytes % WORD_BYTES != 0
        or value.data_ptr() % WORD_BYTES != 0
        or value.storage_offset() * value.element_size() % WORD_BYTES != 0
        or dim % value.ndim != 0
        or not value.is_contiguous()
        or value.is_complex()
        or value.is_neg()
    ):
        return value.index_select(dim, index)
    # As words, so that any element type will do.
    words = value.view(-1).view(torch.int32).view(value.shape[0], -1)
    return gather(words, index).view(-1).view(value.dtype).view(-1, *value.shape[1:])


def stacked(row: Tensor, col: Tensor) -> Tensor:
    """``torch.stack([row, col])``, which our sampler has made already."""
    whole = row._base
    if whole is None or whole.shape != (2, row.numel()):
        return torch.stack([row, col])
    first, second = whole.unbind()
    return whole if row.is_set_to(first) and col.is_set_to(second) else torch.stack([row, col])


def assign(store: Any, values: dict[str, Any]) -> None:
    """Sets attributes, where None removes one, in a store that has just been copied.

    That has nothing in its caches, whose upkeep would be a tenth of the time of a small batch.
    """
    attributes = store._mapping
    for key, value in values.items():
        if value is None:
            attributes.pop(key, None)
        else:
            attributes[key] = value


def cut_nodes(data: Any, store: Any, nodes: Tensor) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in store._mapping.items():
        if key == "num_nodes":
            values[key] = nodes.numel()
        elif store.is_node_attr(key):
            values[key] = select(value, nodes, data.__cat_dim__(key, value, store))
    return values if "n_id" in store._mapping else values | {"n_id": nodes}


def cut_edges(data: Any, store: Any, ends: Tensor, edges: Tensor | None) -> dict[str, Any]:
    """`edges` is None if they have no numbers in the graph, and then their attributes go."""
    values: dict[str, Any] = {}
    for key, value in store._mapping.items():
        if key == "edge_index":
            values[key] = ends.to(value.device, value.dtype)
        elif store.is_edge_attr(key):
            dim = data.__cat_dim__(key, value, store)
            values[key] = None if edges is None else select(value, edges, dim)
    return values if "e_id" in store._mapping else values | {"e_id": edges}


def cut_data(data: Data, out: SamplerOutput) -> Data:
    batch = copy.copy(data)
    values = cut_nodes(data, data._store, out.node)
    values |= cut_edges(data, data._store, stacked(out.row, out.col), out.edge)
    values |= {key: getattr(out, key) for key in COUNTS}
    assign(batch._store, values)
    return batch


def cut_hetero_data(data: HeteroData, out: HeteroSamplerOutput) -> HeteroData:
    batch = copy.copy(data)
    none = torch.empty(0, dtype=torch.long)
    for (key, store), target in zip(data.node_items(), batch.node_stores, strict=True):
        assign(target, cut_nodes(data, store, out.node.get(key, none)))
    for (key, store), target in zip(data.edge_items(), batch.edge_stores, strict=True):
        ends = stacked(out.row.get(key, none), out.col.get(key, none))
        assign(target, cut_edges(data, store, ends, out.edge.get(key, none)))
    for name in COUNTS:
        for key, value in (getattr(out, name) or {}).items():
            assign(batch[key], {name: value})
    return batch


def cut(data: Any, out: Any) -> Any:
    return (cut_data if isinstance(out, SamplerOutput) else cut_hetero_data)(data, out)
