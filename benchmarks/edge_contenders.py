"""Each library's ways to compute SDDMM, edge softmax and attention, at their best."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from spmm_contenders import Inputs, Methods

# A way that stores edges x features holds several such arrays, so it is tried only up to this size.
MAX_MESSAGE_BYTES = 1.2e9
SLOPE = 0.2

Shape = tuple[int, ...]


@lru_cache(maxsize=1)
def load(path: str) -> Inputs:
    return Inputs(path)


def ends(inputs: Inputs, shuffled: bool) -> tuple[Any, Any]:
    if shuffled:
        return inputs.shuffled[:2]
    return inputs.src, np.repeat(np.arange(inputs.size, dtype=np.int32), np.diff(inputs.offsets))


def operand_shapes(op: str, nodes: int, edges: int, heads: int, width: int) -> list[Shape]:
    """For attention: in the order that nearhop takes them, and then the output's gradient."""
    rows = (nodes, heads, width)
    shapes: dict[str, list[Shape]] = {
        "sddmm": [(nodes, width)] * 2,
        "softmax": [(edges, heads)],
        "dot": [rows] * 4,
        "gat": [rows[:2], rows[:2], rows, rows],
        "gatv2": [rows, rows, rows[1:], rows],
    }
    return shapes[op]


def operands(inputs: Inputs, op: str, heads: int, width: int) -> list[Any]:
    shapes = operand_shapes(op, inputs.size, len(inputs.src), heads, width)
    rng = np.random.default_rng(3)
    return [rng.random(shape, np.float32) - 0.5 for shape in shapes]


def with_backward(forward: Callable[..., Any], arrays: Sequence[Any]) -> Callable[[], Any]:
    import torch

    *leaves, grad = (torch.tensor(array, requires_grad=True) for array in arrays)

    def step() -> Any:
        out = forward(*leaves)
        return out.detach(), *torch.autograd.grad(out, leaves, grad)

    return step


def for_nearhop(inputs: Inputs, op: str, arrays: Sequence[Any], shuffled: bool) -> Methods:
    import nearhop as nh

    g = nearhop_graph(inputs, shuffled)
    if op == "sddmm":
        return {"nearhop": lambda: nh.sddmm(g, arrays[0], arrays[1])}
    if op == "softmax":
        return {"nearhop": lambda: nh.edge_softmax(g, arrays[0])}
    attend: Any = getattr(nh, "attention" if op == "dot" else f"{op}_attention")
    return {"nearhop": with_backward(lambda *leaves: attend(g, *leaves), arrays)}


@lru_cache(maxsize=1)
def nearhop_graph(inputs: Inputs, shuffled: bool) -> Any:
    import nearhop as nh

    return nh.Graph.from_edges(*ends(inputs, shuffled), inputs.size)


def for_torch(inputs: Inputs, op: str, arrays: Sequence[Any], shuffled: bool) -> Methods:
    import torch
    from torch_geometric.utils import softmax

    from torch_edges import TorchGraph, attend_by_messages

    size = inputs.size
    graph = TorchGraph(torch.tensor(inputs.offsets), torch.tensor(inputs.src))

    if op == "sddmm":
        x_src, x_dst = map(torch.tensor, arrays)
        if not shuffled:
            return {"torch": lambda: graph.products(x_src, x_dst)}
        position = torch.tensor(inputs.shuffled[3])
        return {"torch": lambda: graph.products(x_src, x_dst).index_select(0, position)}

    if op == "softmax":
        src, dst = (torch.tensor(end).long() for end in ends(inputs, shuffled))
        scores = torch.tensor(arrays[0]).squeeze(1)
        methods: Methods = {"PyG index": lambda: softmax(scores, dst, num_nodes=size)}
        if not shuffled:
            shape = (size, size, *scores.shape[1:])
            coo = torch.sparse_coo_tensor(torch.stack([dst, src]), scores, shape).coalesce()
            methods["PyG ptr"] = lambda: softmax(scores, ptr=graph.ptr)
            methods["torch sparse"] = lambda: torch.sparse.softmax(coo, 1).values()
        return methods

    methods = {}
    if len(inputs.src) * arrays[-1][0].nbytes < MAX_MESSAGE_BYTES:
        methods["PyG"] = with_backward(
            partial(attend_by_messages, op, graph.src, graph.dst), arrays
        )
    if op != "gatv2":
        methods["torch sparse"] = with_backward(partial(graph.attend_by_heads, op), arrays)
    return methods


@lru_cache(maxsize=1)
def dgl_graphs(inputs: Inputs, shuffled: bool) -> dict[str, Any]:
    import dgl
    import torch

    g = dgl.graph(tuple(map(torch.tensor, ends(inputs, shuffled))), num_nodes=inputs.size)
    g.create_formats_()
    return {"DGL": g, "DGL CSR": g.formats("csr")}


def attend_in_dgl(op: str, g: Any, a: Any, b: Any, c: Any) -> Any:
    from dgl import ops
    from torch.nn.functional import leaky_relu

    if op == "dot":
        scores = ops.u_dot_v(g, b, a) / a.shape[2] ** 0.5
    elif op == "gat":
        scores = leaky_relu(ops.u_add_v(g, a[..., None], b[..., None]), SLOPE)
    else:
        scores = (leaky_relu(ops.u_add_v(g, a, b), SLOPE) * c).sum(-1, keepdim=True)
    return ops.u_mul_e_sum(g, a if op == "gatv2" else c, ops.edge_softmax(g, scores))


def for_dgl(inputs: Inputs, op: str, arrays: Sequence[Any], shuffled: bool) -> Methods:
    import torch
    from dgl import ops

    graphs = dgl_graphs(inputs, shuffled)
    g = graphs["DGL"]
    if op == "sddmm":
        x_src, x_dst = map(torch.tensor, arrays)
        return {name: partial(ops.u_dot_v, form, x_src, x_dst) for name, form in graphs.items()}
    if op == "softmax":
        return {"DGL": partial(ops.edge_softmax, g, torch.tensor(arrays[0]))}

    return {"DGL": with_backward(partial(attend_in_dgl, op, g), arrays)}


def methods(library: str, path: str, op: str, heads: int, width: int, shuffled: bool) -> Methods:
    prepare = {"nearhop": for_nearhop, "torch": for_torch, "dgl": for_dgl}.get(library)
    inputs = load(path)
    return prepare(inputs, op, operands(inputs, op, heads, width), shuffled) if prepare else {}


def digest(result: Any, **_: Any) -> list[float]:
    """About 500 values of each array, spread evenly, over the largest of them."""
    numbers: list[float] = []
    for array in result if isinstance(result, tuple) else [result]:
        flat = np.asarray(array).reshape(-1)
        sample = flat[:: len(flat) // 499 + 1]
        numbers += (sample / np.abs(sample).max()).tolist()
    return numbers
