"""The next batch of nearhop's loaders and of PyG's, given the same arguments."""

import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from edge_contenders import ends
from spmm_contenders import Inputs, Methods

NUM_BATCHES = 32


@lru_cache(maxsize=1)
def read_data(path: str, width: int) -> Data:
    inputs = Inputs(path)
    return Data(
        x=torch.tensor(inputs.features(width)),
        y=torch.arange(inputs.size) % 40,
        edge_index=torch.tensor(np.stack(ends(inputs, shuffled=False))).long(),
    )


def with_two_types(data: Data) -> HeteroData:
    """Even and odd nodes, and the four relations between them."""
    typed, names = HeteroData(), ("even", "odd")
    for parity, name in enumerate(names):
        typed[name].x, typed[name].y = data.x[parity::2].clone(), data.y[parity::2].clone()
    kind = data.edge_index[0] % 2 * 2 + data.edge_index[1] % 2
    for k in range(4):
        typed[names[k // 2], "to", names[k % 2]].edge_index = data.edge_index[:, kind == k] // 2
    return typed


def forever(loader: Any) -> Iterator[Any]:
    while True:
        yield from loader


def methods(
    library: str, path: str, width: int, kind: str, batch_size: int, options: dict[str, Any]
) -> Methods:
    if library == "nearhop":
        import nearhop.pyg  # noqa: F401
    loaders = sys.modules["nearhop.pyg" if library == "nearhop" else "torch_geometric.loader"]
    data = read_data(path, width)
    limit = {"nodes": data.num_nodes, "typed": data.num_nodes // 2, "links": data.num_edges}[kind]
    rng = np.random.default_rng(6)
    seeds = torch.tensor(
        np.concatenate([rng.choice(limit, batch_size, False) for _ in range(NUM_BATCHES)])
    )
    options = options | {"batch_size": batch_size, "is_sorted": True}
    if kind == "links":
        links = data.edge_index[:, seeds]
        loader = loaders.LinkNeighborLoader(data, edge_label_index=links, **options)
    elif kind == "typed":
        loader = loaders.NeighborLoader(with_two_types(data), input_nodes=("odd", seeds), **options)
    else:
        loader = loaders.NeighborLoader(data, input_nodes=seeds, **options)
    batches = forever(loader)
    return {"nearhop" if library == "nearhop" else "PyG": lambda: next(batches)}


def digest(batch: Any, **_: Any) -> list[float]:
    """What no draw changes: the attributes, and the hops."""
    nodes, edges = batch.node_stores[-1], batch.edge_stores[-1]
    assert len(nodes.x) == len(nodes.y) == sum(nodes.num_sampled_nodes)
    assert edges.edge_index.shape[1] == len(edges.e_id) == sum(edges.num_sampled_edges)
    return [len(nodes), len(edges), nodes.x.shape[1], len(edges.num_sampled_edges)]
