"""A user's own message: as a function for propagate(), and in a layer written for PyG."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sweep.calls import GRADIENT
from sweep.edge_calls import (
    Forward,
    Shape,
    StoringFeature,
    dgl_methods,
    nearhop_methods,
    torch_methods,
)
from sweep.feature import Call, Case, Cost, Methods

LIBRARIES = ("nearhop", "torch", "dgl")
HIDDEN = 64
PRODUCT = "propagate, a product"
MLP = "propagate, an MLP"
LAYER = "MessagePassing, "


def shapes(case: Case) -> list[Shape]:
    """Those of x, of any weights, and of the result."""
    rows = (case.inputs.num_nodes, case.width)
    weights = [(HIDDEN, 2 * case.width), (case.width, HIDDEN)] if case.feature == MLP else []
    return [rows, *weights, rows]


def engine_message(weights: Any, x_j: Any, x_i: Any, _: Any = None) -> Any:
    import nearhop as nh

    if not weights:
        return x_j * x_i
    return nh.linear(nh.relu(nh.linear(nh.concat([x_i, x_j]), weights[0])), weights[1])


def torch_message() -> Callable[..., Any]:
    import torch
    from torch.nn.functional import linear

    def message(weights: Any, x_j: Any, x_i: Any, _: Any = None) -> Any:
        if not weights:
            return x_j * x_i
        return linear(linear(torch.cat([x_i, x_j], 1), weights[0]).relu_(), weights[1])

    return message


def for_nearhop(case: Case) -> Methods:
    import nearhop as nh

    def propagating(message: Callable[..., Any]) -> Forward:
        return lambda g, x, *weights: nh.propagate(g, partial(message, weights), x, x)

    forwards = propagating(engine_message), propagating(torch_message())
    return nearhop_methods(case, shapes(case), *forwards)


def for_torch(case: Case) -> Methods:
    """What PyG's MessagePassing does, without the cost of its class."""
    from torch_geometric.utils import scatter

    message = torch_message()

    def gathering(edge_index: Any) -> Forward:
        src, dst = edge_index

        def forward(x: Any, *weights: Any) -> Any:
            sent = message(weights, x.index_select(0, src), x.index_select(0, dst))
            return scatter(sent, dst, dim_size=len(x))

        return forward

    return torch_methods(case, shapes(case), {"PyG": gathering})


def for_dgl(case: Case) -> Methods:
    """For an MLP it runs the same gathers and layers of torch as PyG does, and is left out."""
    from dgl import ops

    def product(g: Any, x: Any) -> Any:
        return ops.copy_e_sum(g, ops.u_mul_v(g, x, x))

    return dgl_methods(case, shapes(case), {"DGL": product}) if case.feature == PRODUCT else {}


def for_layer(library: str, case: Case) -> Methods:
    import torch

    from pyg_messages_contenders import make_layer

    inputs, name = case.inputs, case.feature.removeprefix(LAYER)
    layer = make_layer(library, name, case.width).requires_grad_(case.backward)
    x, grad = (torch.tensor(inputs.values(i, *shapes(case)[0])) for i in (0, GRADIENT))
    edge_index = torch.tensor(inputs.edge_index)
    weight = [torch.tensor(inputs.values(1, inputs.num_edges))] * (name == "weight x source")
    leaves = [x.requires_grad_(case.backward), *layer.parameters()]

    def step() -> Any:
        out = layer(x, edge_index, *weight)
        return (out.detach(), *torch.autograd.grad(out, leaves, grad)) if case.backward else out

    if library != "nearhop":
        return {"PyG": lambda: step}
    from nearhop._memory import emptiers

    def forget_graphs() -> Call:
        for empty in emptiers:
            empty()
        return step

    return {"torch": forget_graphs}


def cost(case: Case) -> Cost:
    nodes, edges, passes = case.inputs.num_nodes, case.inputs.num_edges, 1 + case.backward
    per_element = 6 * HIDDEN * (1 + 2 * case.backward) if case.feature == MLP else 2 * passes
    return Cost(passes * (8 * nodes * case.width + 4 * edges), per_element * edges * case.width)


FUNCTIONS = {"nearhop": for_nearhop, "torch": for_torch, "dgl": for_dgl}
LAYERS = {library: partial(for_layer, library) for library in ("nearhop", "torch")}
# At the largest width, a square weight for each edge takes PyG seconds.
NARROW = (1, 3, 47)

FEATURES = [
    StoringFeature(PRODUCT, FUNCTIONS, cost, large_widths=(3,)),
    StoringFeature(MLP, FUNCTIONS, cost, large_widths=()),
    StoringFeature(LAYER + "weight x source", LAYERS, cost, large_widths=()),
    StoringFeature(LAYER + "ResGatedGraphConv", LAYERS, cost, widths=NARROW, large_widths=()),
    StoringFeature(LAYER + "EdgeConv", LAYERS, cost, widths=NARROW, large_widths=()),
]
