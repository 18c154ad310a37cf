"""What a training loop does to its graphs at each step: batching, and scaling learned weights."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from sweep.calls import through_numpy, through_torch
from sweep.feature import Call, Case, Cost, Feature, Methods
from sweep.matrices import forms_of, graph_digest

LIBRARIES = ("nearhop", "torch", "dgl")
# A graph that is not a batch already is joined to this many copies of itself.
COPIES = 4


def weights(case: Case) -> tuple[list[Any], tuple[int]]:
    return [forms_of(case.inputs).weight], (case.inputs.num_edges + case.inputs.num_nodes,)


def scale_with_nearhop(case: Case) -> Methods:
    import nearhop as nh

    src, dst = case.inputs.edge_index

    def prepare(caller: Any) -> Call:
        g = nh.Graph.from_edges(src, dst, case.inputs.num_nodes)
        call: Call = caller(lambda weight: nh.gcn_weights(g, weight)[1])
        return call

    return {
        "NumPy": partial(prepare, through_numpy(case, *weights(case))),
        "torch": partial(prepare, through_torch(case, *weights(case))),
    }


def scale_with_pyg(case: Case) -> Methods:
    from torch_geometric.nn.conv.gcn_conv import gcn_norm

    edges, size = forms_of(case.inputs).tensor("by source"), case.inputs.num_nodes
    caller = through_torch(case, *weights(case))
    return {"PyG": partial(caller, lambda weight: gcn_norm(edges, weight, size)[1])}


def scale_with_dgl(case: Case) -> Methods:
    import dgl
    import torch

    ends, size = tuple(forms_of(case.inputs).tensor("by source", "int32")), case.inputs.num_nodes
    caller, ones = through_torch(case, *weights(case)), torch.ones(size)

    def prepare() -> Call:
        g = dgl.add_self_loop(dgl.graph(ends, num_nodes=size))

        def scaled(weight: Any) -> Any:
            weight = torch.cat([weight, ones])
            scale = dgl.ops.copy_e_sum(g, weight).rsqrt()
            return weight * dgl.ops.u_mul_v(g, scale, scale)

        return caller(scaled)

    return {"DGL": prepare}


def batch_of(case: Case) -> tuple[Any, list[int], Any]:
    """The first node of each graph, the graphs to join, and a feature for each node."""
    offsets = np.append(0, np.bincount(case.inputs.batch).cumsum())
    count = len(offsets) - 1
    numbers = [number % count for number in reversed(range(max(count, COPIES)))]
    return offsets, numbers, case.inputs.values(0, case.inputs.num_nodes, case.width)


def separate_graphs(case: Case) -> list[tuple[Any, Any]]:
    import torch

    offsets, numbers, x = batch_of(case)
    edges = forms_of(case.inputs).tensor("by source")
    cuts = np.searchsorted(case.inputs.edge_index[0], offsets)
    graphs = [
        (edges[:, begin:end] - first, torch.tensor(x[first:last]))
        for (first, last), (begin, end) in zip(pairwise(offsets), pairwise(cuts), strict=True)
    ]
    return [graphs[number] for number in numbers]


def batch_with_nearhop(case: Case) -> Methods:
    import nearhop as nh

    offsets, numbers, x = batch_of(case)
    g = nh.Graph.from_edge_index(case.inputs.edge_index, case.inputs.num_nodes)
    data = nh.GraphCollection(g, offsets, x)
    return {"NumPy": lambda: lambda: nh.batch_graphs(data, numbers).graph}


def batch_with_pyg(case: Case) -> Methods:
    from torch_geometric.data import Batch, Data

    graphs = [Data(x, edges) for edges, x in separate_graphs(case)]
    return {"PyG": lambda: lambda: Batch.from_data_list(graphs).edge_index}


def batch_with_dgl(case: Case) -> Methods:
    import dgl

    graphs = []
    for edges, x in separate_graphs(case):
        graphs.append(dgl.graph(tuple(edges.int()), num_nodes=len(x)).formats("csc"))
        graphs[-1].ndata["x"] = x
    return {"DGL": lambda: partial(dgl.batch, graphs)}


def batch_cost(case: Case) -> Cost:
    copies = len(batch_of(case)[1]) / (case.inputs.batch[-1] + 1)
    return Cost(8 * copies * (case.inputs.num_edges + case.inputs.num_nodes * (case.width + 2)))


FEATURES = [
    Feature(
        "gcn_weights",
        {"nearhop": scale_with_nearhop, "torch": scale_with_pyg, "dgl": scale_with_dgl},
        lambda case: Cost((1 + case.backward) * 16 * case.inputs.num_edges),
        widths=(0,),
        large_widths=(),
    ),
    Feature(
        "batch_graphs",
        {"nearhop": batch_with_nearhop, "torch": batch_with_pyg, "dgl": batch_with_dgl},
        batch_cost,
        partial(graph_digest, False),
        has_gradient=False,
        widths=(3, 47),
        large_widths=(),
        prepares=False,
    ),
]
