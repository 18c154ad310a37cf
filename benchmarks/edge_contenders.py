"""Each library's ways to compute SDDMM, edge softmax and attention, at their best."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from spmm_contenders import Inputs, Methods

# A way that stores edges x features holds several such arrays, so it is tried only up to this size.
MAX_MESSAGE_BYTES = 1.2e9
SLOPE = 0.2


@lru_cache(maxsize=1)
def load(path: str) -> Inputs:
    return Inputs(path)


def ends(inputs: Inputs, shuffled: bool) -> tuple[Any, Any]:
    if shuffled:
        return inputs.shuffled[:2]
    return inputs.src, np.repeat(np.arange(inputs.size, dtype=np.int32), np.diff(inputs.offsets))


def operands(inputs: Inputs, op: str, heads: int, width: int) -> list[Any]:
    """For attention: in the order that nearhop takes them, and then the output's gradient."""
    nodes, edges = inputs.size, len(inputs.src)
    rows = (nodes, heads, width)
    shapes: dict[str, list[tuple[int, ...]]] = {
        "sddmm": [(nodes, width)] * 2,
        "softmax": [(edges, heads)],
        "dot": [rows] * 4,
        "gat": [rows[:2], rows[:2], rows, rows],
        "gatv2": [rows, rows, rows[1:], rows],
    }
    rng = np.random.default_rng(3)
    return [rng.random(shape, np.float32) - 0.5 for shape in shapes[op]]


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
    from torch.nn.functional import leaky_relu
    from torch_geometric.utils import softmax

    size = inputs.size
    offsets, columns = torch.tensor(inputs.offsets), torch.tensor(inputs.src)
    pattern = torch.sparse_csr_tensor(offsets, columns, torch.ones(len(columns)), (size, size))
    src, dst = (torch.tensor(end).long() for end in ends(inputs, shuffled))
    ptr = offsets.long()

    def products(x_src: Any, x_dst: Any) -> Any:
        return torch.sparse.sampled_addmm(pattern, x_dst, x_src.T, beta=0).values()

    if op == "sddmm":
        x_src, x_dst = map(torch.tensor, arrays)
        if not shuffled:
            return {"torch": lambda: products(x_src, x_dst)}
        position = torch.tensor(inputs.shuffled[3])
        return {"torch": lambda: products(x_src, x_dst).index_select(0, position)}

    if op == "softmax":
        scores = torch.tensor(arrays[0]).squeeze(1)
        methods: Methods = {"PyG index": lambda: softmax(scores, dst, num_nodes=size)}
        if not shuffled:
            shape = (size, size, *scores.shape[1:])
            coo = torch.sparse_coo_tensor(torch.stack([dst, src]), scores, shape).coalesce()
            methods["PyG ptr"] = lambda: softmax(scores, ptr=ptr)
            methods["torch sparse"] = lambda: torch.sparse.softmax(coo, 1).values()
        return methods

    def gat_scores(score_src: Any, score_dst: Any) -> Any:
        return leaky_relu(score_src.index_select(0, src) + score_dst.index_select(0, dst), SLOPE)

    def by_messages(a: Any, b: Any, c: Any) -> Any:
        values = (a if op == "gatv2" else c).index_select(0, src)
        if op == "dot":
            scores = (a.index_select(0, dst) * b.index_select(0, src)).sum(-1) / a.shape[2] ** 0.5
        elif op == "gat":
            scores = gat_scores(a, b)
        else:
            scores = (leaky_relu(values + b.index_select(0, dst), SLOPE) * c).sum(-1)
        messages = values * softmax(scores, dst, num_nodes=size)[..., None]
        spread = dst.view(-1, 1, 1).expand_as(messages)
        return messages.new_zeros(size, *messages.shape[1:]).scatter_add_(0, spread, messages)

    class WithValues(torch.autograd.Function):
        """The gradient of torch's own constructor is a dense matrix of nodes x nodes."""

        @staticmethod
        def forward(ctx: Any, values: Any) -> Any:
            # With 32-bit indices, the product's gradient is wrong on large graphs.
            return torch.sparse_csr_tensor(ptr, src, values, (size, size))

        @staticmethod
        def backward(ctx: Any, *grads: Any) -> Any:
            return grads[0].values()

    def by_sparse_heads(a: Any, b: Any, v: Any) -> Any:
        def head(a_head: Any, b_head: Any, v_head: Any) -> Any:
            if op == "dot":
                scores = products(b_head.contiguous(), a_head / a.shape[2] ** 0.5)
            else:
                scores = gat_scores(a_head.contiguous(), b_head.contiguous())
            weights = softmax(scores, dst, num_nodes=size)
            return torch.sparse.mm(WithValues.apply(weights), v_head.contiguous(), "sum")

        return torch.stack(list(map(head, a.unbind(1), b.unbind(1), v.unbind(1))), dim=1)

    methods = {}
    if len(src) * arrays[-1][0].nbytes < MAX_MESSAGE_BYTES:
        methods["PyG"] = with_backward(by_messages, arrays)
    if op != "gatv2":
        methods["torch sparse"] = with_backward(by_sparse_heads, arrays)
    return methods


@lru_cache(maxsize=1)
def dgl_graphs(inputs: Inputs, shuffled: bool) -> dict[str, Any]:
    import dgl
    import torch

    g = dgl.graph(tuple(map(torch.tensor, ends(inputs, shuffled))), num_nodes=inputs.size)
    g.create_formats_()
    return {"DGL": g, "DGL CSR": g.formats("csr")}


def for_dgl(inputs: Inputs, op: str, arrays: Sequence[Any], shuffled: bool) -> Methods:
    import torch
    from dgl import ops
    from torch.nn.functional import leaky_relu

    graphs = dgl_graphs(inputs, shuffled)
    g = graphs["DGL"]
    if op == "sddmm":
        x_src, x_dst = map(torch.tensor, arrays)
        return {name: partial(ops.u_dot_v, form, x_src, x_dst) for name, form in graphs.items()}
    if op == "softmax":
        return {"DGL": partial(ops.edge_softmax, g, torch.tensor(arrays[0]))}

    def attend(a: Any, b: Any, c: Any) -> Any:
        if op == "dot":
            scores = ops.u_dot_v(g, b, a) / a.shape[2] ** 0.5
        elif op == "gat":
            scores = leaky_relu(ops.u_add_v(g, a[..., None], b[..., None]), SLOPE)
        else:
            scores = (leaky_relu(ops.u_add_v(g, a, b), SLOPE) * c).sum(-1, keepdim=True)
        return ops.u_mul_e_sum(g, a if op == "gatv2" else c, ops.edge_softmax(g, scores))

    return {"DGL": with_backward(attend, arrays)}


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
