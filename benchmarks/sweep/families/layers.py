"""Each graph layer, with the same parameters in every library. Backward finds all gradients."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from sweep.calls import GRADIENT
from sweep.feature import Call, Case, Cost, Feature, Methods
from sweep.layer_settings import (
    EDGE_DIM,
    HOPS,
    RELATIONS,
    dgl_layer,
    engine_layer,
    pyg_layer,
    result_width,
)

LIBRARIES = ("nearhop", "torch", "dgl")
ATTENDING = ("GATConv", "GATv2Conv", "TransformerConv")
SUMMING = ("SAGEConv", "GINConv", "GraphConv", "SGConv")
# PyG's can be given edges that are scaled already.
SCALING = ("GCNConv", "APPNP", "GCN2Conv", "LGConv")
# On 30 million edges a layer is its aggregation, so one stands for each kind of that.
ON_LARGE = ("GCNConv", "SAGEConv", "GATConv")
# Beyond this many values in all messages, PyG with edge_index is far behind itself with CSR.
MAX_VALUES_BESIDE_CSR = 1e7
# Parameters are the operands from this one on, in the order of their names.
FIRST_PARAMETER = 10


def operands(name: str, case: Case, convert: Callable[[Any], Any]) -> tuple[Any, list[Any], Any]:
    """x, any other input of the layer, and the gradient of the result."""
    values, nodes = case.inputs.values, case.inputs.num_nodes
    shapes = {"GCN2Conv": (nodes, case.width), "GINEConv": (case.inputs.num_edges, EDGE_DIM)}
    more = [convert(values(1, *shapes[name]))] if name in shapes else []
    grad = values(GRADIENT, nodes, result_width(name, case.width)) if case.backward else None
    return convert(values(0, nodes, case.width)), more, grad if grad is None else convert(grad)


def torch_step(
    name: str, case: Case, parameters: Sequence[Any]
) -> Callable[[Callable[..., Any]], Call]:
    """Fills the parameters. What it returns takes a function of x and any other input."""
    import torch

    for number, parameter in enumerate(parameters, FIRST_PARAMETER):
        parameter.data.copy_(torch.from_numpy(case.inputs.values(number, *parameter.shape)))
    x, more, grad = operands(name, case, torch.from_numpy)
    owners = [parameter if parameter.is_leaf else parameter._base for parameter in parameters]
    leaves = [leaf.requires_grad_(case.backward) for leaf in (x, *owners)]

    def step(forward: Callable[..., Any]) -> Any:
        out = forward(x, *more)
        if grad is None:
            return out
        return out.detach(), torch.autograd.grad(out, leaves, grad)[0]

    return lambda forward: lambda: step(forward)


def by_name(layer: Any) -> list[Any]:
    return [parameter for _, parameter in sorted(layer.named_parameters())]


def edge_types(case: Case) -> Any:
    return np.arange(case.inputs.num_edges) % RELATIONS


def pyg_forward(name: str, case: Case, layer: Any) -> Callable[..., Callable[..., Any]]:
    """What it returns takes the layer's arguments that stand for the graph."""
    import torch

    types = [torch.from_numpy(edge_types(case))] if name == "RGCNConv" else []
    if name == "GCN2Conv":
        return lambda *graph: lambda x, x_0: layer(x, x_0, *graph)
    return lambda *graph: lambda x, *more: layer(x, *graph, *more, *types)


def for_engine(name: str, case: Case) -> Callable[[], Call]:
    import nearhop as nh

    layer = engine_layer(name, case.width).set_requires_grad(case.backward)
    parameters = by_name(layer)
    for number, parameter in enumerate(parameters, FIRST_PARAMETER):
        parameter.copy_from(case.inputs.values(number, *parameter.shape))
    x, more, grad = operands(name, case, nh.Tensor)
    x.set_requires_grad(case.backward)
    types = edge_types(case) if name == "RGCNConv" else None

    def step(g: Any) -> Any:
        if grad is None:
            return layer(g, x, *more)
        for leaf in (x, *parameters):
            leaf.zero_grad()
        out = layer(g, x, *more)
        out.backward(grad)
        return out.detach(), x.grad

    def prepare() -> Call:
        src, dst = case.inputs.edge_index
        g = nh.Graph.from_edges(src, dst, case.inputs.num_nodes)
        return partial(step, g if types is None else nh.Relations(g, types, RELATIONS))

    return prepare


def for_nearhop(name: str, case: Case) -> Methods:
    import torch

    import nearhop.pyg
    from nearhop.pyg._cache import forget_graphs

    layer = pyg_layer(nearhop.pyg, name, case.width, prepared=False)
    caller, forward = torch_step(name, case, by_name(layer)), pyg_forward(name, case, layer)
    edge_index = torch.from_numpy(case.inputs.edge_index)

    def prepare() -> Call:
        forget_graphs()
        return caller(forward(edge_index))

    return {"NumPy": for_engine(name, case), "torch": prepare}


def for_pyg(name: str, case: Case) -> Methods:
    if case.graph == "large":  # sorting the edges for CSR takes PyG longer than all of DGL's call
        return {}
    import torch
    from torch_geometric import nn, utils
    from torch_geometric.nn.conv.gcn_conv import gcn_norm

    layer = pyg_layer(nn, name, case.width, prepared=True)
    caller, forward = torch_step(name, case, by_name(layer)), pyg_forward(name, case, layer)
    edge_index, nodes = torch.from_numpy(case.inputs.edge_index), case.inputs.num_nodes

    def edges() -> tuple[Any, ...]:
        if name in SCALING:
            return tuple(gcn_norm(edge_index, None, nodes, add_self_loops=name != "LGConv"))
        has_loops = name in ("GATConv", "GATv2Conv")
        return (utils.add_self_loops(edge_index, num_nodes=nodes)[0] if has_loops else edge_index,)

    def csr() -> Any:
        index, *weight = edges()
        return utils.to_torch_csr_tensor(index.flip(0), *weight, size=nodes)

    methods: Methods = {}
    # The others store their messages whatever the graph's form.
    if name in SUMMING + SCALING:
        methods["PyG CSR"] = lambda: caller(forward(csr()))
    width = result_width(name, case.width) if name == "GCNConv" else case.width
    if not methods or case.inputs.num_edges * width <= MAX_VALUES_BESIDE_CSR:
        methods["PyG edge_index"] = lambda: caller(forward(*edges()))
    return methods


def for_dgl(name: str, case: Case) -> Methods:
    import dgl
    import torch

    # These two store their messages, as PyG's do, and take longer over it.
    if name in ("GINEConv", "RGCNConv") and case.inputs.num_edges * case.width > 1e7:
        return {}
    forward, parameters = dgl_layer(name, case.width)
    caller = torch_step(name, case, parameters)
    src, dst = torch.from_numpy(case.inputs.edge_index).int()
    types = torch.from_numpy(edge_types(case)) if name == "RGCNConv" else None

    def prepare() -> Call:
        g = dgl.graph((src, dst), num_nodes=case.inputs.num_nodes)
        if name in ("GCNConv", "GATConv", "GATv2Conv", "SGConv", "APPNP", "GCN2Conv"):
            g = dgl.add_self_loop(g)
        if types is None:
            return caller(partial(forward, g))
        group = dst.long() * RELATIONS + types
        share = 1 / torch.bincount(group)[group, None]
        return caller(lambda x: forward(g, x, types, share))

    return {"DGL": prepare}


def cost(name: str, case: Case) -> Cost:
    nodes, edges, width = case.inputs.num_nodes, case.inputs.num_edges, case.width
    out = result_width(name, width)
    products = {"APPNP": 0, "LGConv": 0, "TransformerConv": 4, "RGCNConv": 2}
    products |= dict.fromkeys(("SAGEConv", "GraphConv", "GATv2Conv"), 2)
    dense = 2 * nodes * width * out * products.get(name, 1)
    sparse = 2 * edges * min(width, out) * (HOPS if name in ("SGConv", "APPNP") else 1)
    moved = 4 * (nodes * (width + out) + edges)
    return Cost(3 * moved, 3 * dense + 2 * sparse) if case.backward else Cost(moved, dense + sparse)


def feature(name: str) -> Feature:
    methods = {"nearhop": for_nearhop, "torch": for_pyg, "dgl": for_dgl}
    if name in ("TransformerConv", "GraphConv"):
        del methods["dgl"]
    return Feature(
        name,
        {library: partial(method, name) for library, method in methods.items()},
        partial(cost, name),
        large_widths=(47,) if name in ON_LARGE else (),
    )


FEATURES = [feature(name) for name in (*SCALING, *SUMMING, *ATTENDING, "GINEConv", "RGCNConv")]
