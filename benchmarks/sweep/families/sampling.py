"""Neighbour sampling, PyG's loaders and negative pairs. native/sampling.cpp has the same seeds."""

import importlib
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

import sampling_contenders
from sweep.feature import Call, Case, Cost, Feature, Methods
from sweep.symmetric import rows_of, spread_nodes, weights_of

LIBRARIES = ("nearhop", "pyg_lib", "dgl")
NUM_BATCHES = 16
FANOUTS = [10, 10]
MOST_NEGATIVES = 100_000


def batch_size(case: Case) -> int:
    return min(256, case.inputs.num_nodes // 4)


def batches_of(case: Case) -> Any:
    return spread_nodes(case, NUM_BATCHES * batch_size(case)).reshape(NUM_BATCHES, -1)


def edges_drawn(case: Case, fanouts: list[int]) -> float:
    """At least: those into the seeds."""
    degree = case.inputs.num_edges / case.inputs.num_nodes
    return batch_size(case) * (degree if fanouts[0] < 0 else min(degree, fanouts[0]))


def samplers(library: str, fanouts: list[int], weighted: bool, case: Case) -> Methods:
    """A call returns how many more edges than it should it drew into the seeds."""
    rows = rows_of(case.inputs)
    degrees = np.diff(rows.offsets).clip(max=fanouts[0] if fanouts[0] >= 0 else len(rows.src))
    turns = [(seeds, int(degrees[seeds].sum())) for seeds in batches_of(case)]

    def prepare(make: Callable[[], Callable[[Any], int]]) -> Call:
        return partial(sampling_contenders.surplus_edges, make(), cycle(turns))

    weight = weights_of(case.inputs) if weighted else None
    makers = sampling_contenders.SAMPLERS[library](rows, fanouts, weight)
    return {name.replace("nearhop", "NumPy"): partial(prepare, m) for name, m in makers.items()}


def sampling(name: str, fanouts: list[int], weighted: bool = False) -> Feature:
    libraries = {"nearhop": "nearhop", "dgl": "dgl", "pyg_lib": "torch"}
    return Feature(
        name,
        {ours: partial(samplers, theirs, fanouts, weighted) for ours, theirs in libraries.items()},
        lambda case: Cost(8 * edges_drawn(case, fanouts)),
        has_gradient=False,
        widths=(0,),
        large_widths=(0,),
    )


def loaders(is_ours: bool, name: str, case: Case) -> Methods:
    import torch
    from torch_geometric.data import Data

    from pyg_loaders_contenders import forever

    inputs, seeds = case.inputs, torch.tensor(batches_of(case).ravel()).long()
    x = torch.from_numpy(inputs.values(0, inputs.num_nodes, case.width))
    # Each edge goes both ways, so turning them all round sorts them by destination.
    data = Data(x=x, edge_index=torch.from_numpy(inputs.edge_index[::-1].copy()))
    options: dict[str, Any] = {"batch_size": batch_size(case), "is_sorted": True}
    if name == "NeighborLoader":
        options["input_nodes"] = seeds
    else:
        options |= {"edge_label_index": data.edge_index[:, seeds], "neg_sampling": "binary"}
    module = importlib.import_module("nearhop.pyg" if is_ours else "torch_geometric.loader")

    def prepare() -> Call:
        batches = forever(getattr(module, name)(data, FANOUTS, **options))
        return lambda: (next(batches), data)

    return {"torch" if is_ours else "PyG": prepare}


def batch_digest(result: Any) -> list[float]:
    """Whether a batch agrees with its graph, and what no draw changes."""
    batch, data = result
    has_own_rows = batch.x.equal(data.x[batch.n_id])
    has_own_edges = batch.n_id[batch.edge_index].equal(data.edge_index[:, batch.e_id])
    fixed = batch.edge_label.sum() if "edge_label" in batch else batch.num_sampled_edges[0]
    return [has_own_rows, has_own_edges, len(batch.num_sampled_edges), float(fixed)]


def loading(name: str) -> Feature:
    return Feature(
        name,
        {"nearhop": partial(loaders, True, name), "pyg_lib": partial(loaders, False, name)},
        lambda case: Cost(28 * edges_drawn(case, FANOUTS) + 8 * batch_size(case) * case.width),
        batch_digest,
        has_gradient=False,
        widths=(3, 47, 1000),
    )


def num_negatives(case: Case) -> int:
    return min(case.inputs.num_edges // 2, MOST_NEGATIVES)


def negatives_in_pyg(case: Case) -> Methods:
    import torch
    from torch_geometric.utils import negative_sampling

    if case.graph == "large":  # each call sorts all edges, which takes seconds
        return {}
    arguments = torch.tensor(case.inputs.edge_index), case.inputs.num_nodes, num_negatives(case)
    return {"PyG": lambda: lambda: (case, *negative_sampling(*arguments))}


def negatives_in_dgl(case: Case) -> Methods:
    import dgl
    import torch

    ends, count = tuple(torch.tensor(case.inputs.edge_index).int()), num_negatives(case)

    def prepare() -> Call:
        g = dgl.graph(ends, num_nodes=case.inputs.num_nodes, row_sorted=True, col_sorted=True)
        return lambda: (case, *dgl.sampling.global_uniform_negative_sampling(g, count))

    return {"DGL": prepare}


def negatives_digest(result: Any) -> list[float]:
    """The pairs that are edges or loops, and the share delivered: peers may fall 10% short."""
    case, src, dst = result[0], *(np.asarray(ends, np.int64) for ends in result[1:])
    size = case.inputs.num_nodes
    edges, drawn = case.inputs.edge_index[0] * size + case.inputs.edge_index[1], src * size + dst
    is_edge = edges[np.searchsorted(edges, drawn).clip(max=len(edges) - 1)] == drawn
    return [float((is_edge | (src == dst)).sum()), len(src) / num_negatives(case) / 50]


FEATURES = [
    sampling("sample_neighbors", FANOUTS),
    sampling("sample_neighbors weighted", FANOUTS, weighted=True),
    sampling("sample_neighbors all", [-1]),
    loading("NeighborLoader"),
    loading("LinkNeighborLoader"),
    Feature(
        "negative pairs",
        {"pyg_lib": negatives_in_pyg, "dgl": negatives_in_dgl},
        lambda case: Cost(8 * num_negatives(case)),
        negatives_digest,
        has_gradient=False,
        widths=(0,),
        large_widths=(0,),
    ),
]
