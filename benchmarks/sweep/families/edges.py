"""SDDMM, edge softmax and attention. The width of a softmax is its number of heads."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from edge_contenders import attend_in_dgl, operand_shapes
from sweep.edge_calls import (
    Forward,
    Shape,
    StoringFeature,
    dgl_methods,
    may_store_messages,
    nearhop_methods,
    torch_methods,
)
from sweep.feature import Case, Cost, Feature, Methods

LIBRARIES = ("nearhop", "torch", "dgl")
# Attention shares a width among this many heads where it can, and otherwise has one.
HEADS = 8
SCORES = {"attention": "dot", "gat_attention": "gat", "gatv2_attention": "gatv2"}

Ways = dict[str, Callable[[Any], Forward]]


def shapes(case: Case) -> list[Shape]:
    """Those of the operands, and then the result's."""
    nodes, edges, width = case.inputs.num_nodes, case.inputs.num_edges, case.width
    if case.feature in SCORES:
        heads = 1 if width % HEADS else HEADS
        return operand_shapes(SCORES[case.feature], nodes, edges, heads, width // heads)
    if case.feature == "edge_softmax":
        return [(edges, width)] * 2
    return [(nodes, width)] * 2 + [(edges,) if case.feature == "sddmm dot" else (edges, width)]


def for_nearhop(case: Case) -> Methods:
    import nearhop as nh

    name, _, op = case.feature.partition(" ")
    function = getattr(nh, name)
    return nearhop_methods(case, shapes(case), partial(function, op=op) if op else function)


def torch_graph(rows: Any, columns: Any, size: int) -> Any:
    """`rows` is sorted."""
    import torch

    from torch_edges import TorchGraph

    offsets = torch._convert_indices_from_coo_to_csr(rows, size, out_int32=True)
    return TorchGraph(offsets, columns.int())


def sddmm_in_torch(case: Case) -> Ways:
    def gathering(edge_index: Any) -> Forward:
        src, dst = edge_index
        if case.feature == "sddmm add":
            return lambda a, b: a.index_select(0, src).add_(b.index_select(0, dst))
        return lambda a, b: (a.index_select(0, src) * b.index_select(0, dst)).sum(1)

    def sampling(edge_index: Any) -> Forward:
        """With sources as its rows, the matrix has the edges in their given order."""
        graph = torch_graph(edge_index[0], edge_index[1], case.inputs.num_nodes)
        return lambda a, b: graph.products(b, a)

    ways: Ways = {"torch gather": gathering} if may_store_messages(case) else {}
    return ways | ({"torch sparse": sampling} if case.feature == "sddmm dot" else {})


def softmax_in_torch(case: Case) -> Ways:
    from torch_geometric.utils import softmax

    def by_index(edge_index: Any) -> Forward:
        dst, size = edge_index[1], case.inputs.num_nodes
        return lambda scores: softmax(scores.squeeze(1), dst, num_nodes=size)

    return {"PyG": by_index}


def attention_in_torch(case: Case) -> Ways:
    from torch_edges import attend_by_messages

    score = SCORES[case.feature]

    def by_heads(edge_index: Any) -> Forward:
        dst, order = edge_index[1].sort(stable=True)
        graph = torch_graph(dst, edge_index[0][order], case.inputs.num_nodes)
        return partial(graph.attend_by_heads, score)

    ways: Ways = {} if score == "gatv2" else {"torch sparse": by_heads}
    if may_store_messages(case):
        ways["PyG"] = lambda edge_index: partial(attend_by_messages, score, *edge_index)
    return ways


def for_torch(ways: Callable[[Case], Ways], case: Case) -> Methods:
    return torch_methods(case, shapes(case), ways(case))


def for_dgl(case: Case) -> Methods:
    from dgl import ops

    forwards = {
        "sddmm dot": ops.u_dot_v,
        "sddmm add": ops.u_add_v,
        "edge_softmax": ops.edge_softmax,
    }
    forwards |= {name: partial(attend_in_dgl, score) for name, score in SCORES.items()}
    return dgl_methods(case, shapes(case), {"DGL": forwards[case.feature]})


def cost(case: Case) -> Cost:
    """Each operand and the result once, and as many again for the gradients."""
    edges, passes = case.inputs.num_edges, 1 + case.backward
    numbers = sum(map(math.prod, shapes(case))) + edges
    return Cost(passes * 4 * numbers, passes * 2 * edges * case.width)


def libraries(ways: Callable[[Case], Ways]) -> dict[str, Callable[[Case], Methods]]:
    return {"nearhop": for_nearhop, "torch": partial(for_torch, ways), "dgl": for_dgl}


FEATURES = [
    Feature("sddmm dot", libraries(sddmm_in_torch), cost, large_widths=(1,)),
    StoringFeature("sddmm add", libraries(sddmm_in_torch), cost, large_widths=()),
    StoringFeature("edge_softmax", libraries(softmax_in_torch), cost, large_widths=(1,)),
    Feature("attention", libraries(attention_in_torch), cost, large_widths=()),
    Feature("gat_attention", libraries(attention_in_torch), cost, large_widths=()),
    StoringFeature("gatv2_attention", libraries(attention_in_torch), cost, large_widths=()),
]
