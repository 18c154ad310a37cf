"""The peers' training steps: ReLU, dropout, cross-entropy on the training nodes, and Adam."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any

import numpy as np
import torch
from torch.nn import functional

OPERATOR_NUMBERS = count()


@dataclass(frozen=True)
class Case:
    path: str
    model: str
    layers: int
    hidden: int
    heads: int
    input_dropout: float


def attention_shapes(case: Case, sizes: list[int]) -> list[tuple[int, int, int]]:
    """For each layer: the width of its input, that of a head, and the number of heads."""
    *hidden, last = pairwise(sizes[1:])
    return [(width, case.hidden, case.heads) for width, _ in hidden] + [(*last, 1)]


def cached_product(edges: Any, weight: Any, size: int) -> Callable[[Any], Any]:
    """torch transposes a CSR matrix at every backward pass, and cannot compile its product. This
    keeps both matrices, behind an operator that it can."""

    def matrix(indices: Any) -> Any:
        return with_short_indices(csr_matrix(indices, weight, size))

    matrices = matrix(edges.flip(0)), matrix(edges)

    @torch.library.custom_op(f"peer::product{next(OPERATOR_NUMBERS)}", mutates_args=())
    def product(x: torch.Tensor, transposed: bool) -> torch.Tensor:
        out = x.new_empty(x.shape)
        return torch.addmm(out, matrices[transposed], x.contiguous(), beta=0, out=out)

    product.register_fake(lambda x, _: x.new_empty(x.shape))
    product.register_autograd(lambda _, grad: (product(grad, True), None))
    return lambda x: product(x, False)


def csr_matrix(indices: Any, weight: Any, size: int) -> Any:
    coo = torch.sparse_coo_tensor(indices, weight, (size, size), device=weight.device)
    return coo.to_sparse_csr()


def with_short_indices(a: Any) -> Any:
    indices = a.crow_indices().int(), a.col_indices().int()
    return torch.sparse_csr_tensor(*indices, a.values(), a.shape, device=a.device)


def pyg_layers(
    case: Case, edges: Any, sizes: list[int], method: str, dtype: Any
) -> tuple[Any, Any]:
    from torch_geometric.nn import GATConv, GCNConv, SAGEConv
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import add_self_loops, remove_self_loops, sort_edge_index

    size = sizes[0]
    weight = torch.ones(edges.shape[1], device=edges.device)
    if case.model == "gcn":
        edges, weight = gcn_norm(edges, weight, size)
        convs = [GCNConv(*pair, normalize=False) for pair in pairwise(sizes[1:])]
    elif case.model == "gat":
        edges = add_self_loops(remove_self_loops(edges)[0], num_nodes=size)[0]
        edges = sort_edge_index(edges, num_nodes=size, sort_by_row=False)
        convs = [GATConv(*shape, add_self_loops=False) for shape in attention_shapes(case, sizes)]
        weight = torch.ones(edges.shape[1], device=edges.device)
    else:
        convs = [SAGEConv(*pair) for pair in pairwise(sizes[1:])]
    if "cached transpose" in method:
        if case.model == "sage":
            weight = weight / edges[1].bincount()[edges[1]]
        product = cached_product(edges, weight.to(dtype), size)
        for conv in convs:
            conv.propagate = lambda _, x, **__: product(x[0] if case.model == "sage" else x)
    weight = weight.to(dtype)
    if "CSR" not in method:
        extra = (weight,) if case.model == "gcn" else ()
        return convs, lambda conv, x: conv(x, edges, *extra)
    a = csr_matrix(edges.flip(0), weight, size)
    if case.model != "gat":  # which takes only 64-bit indices
        a = with_short_indices(a)
    return convs, lambda conv, x: conv(x, a)


def dgl_layers(case: Case, edges: Any, sizes: list[int]) -> tuple[Any, Any]:
    import dgl

    g = dgl.graph((edges[0].int(), edges[1].int()), num_nodes=sizes[0])
    if case.model == "gcn":
        g = dgl.add_self_loop(g)
        convs = [dgl.nn.GraphConv(*pair) for pair in pairwise(sizes[1:])]
    elif case.model == "gat":
        g = dgl.add_self_loop(dgl.remove_self_loop(g))
        convs = [dgl.nn.GATConv(*shape) for shape in attention_shapes(case, sizes)]
    else:
        convs = [dgl.nn.SAGEConv(*pair, "mean") for pair in pairwise(sizes[1:])]
    g.create_formats_()
    return convs, lambda conv, x: conv(g, x).flatten(1)


def training_step(
    case: Case, method: str, device: str = "cpu", is_mixed: bool = False
) -> Callable[[], float]:
    """`method` is "DGL", "PyG CSR", "PyG CSR, sparse x", "PyG edge_index" or "PyG cached
    transpose". The last two may end in ", compiled". If `is_mixed`, PyG runs in bfloat16
    under autocast."""
    arrays = np.load(case.path)
    edges, x = torch.tensor(arrays["edge_index"]).long(), torch.from_numpy(arrays["x"])
    train = torch.tensor(arrays["train_mask"]).nonzero().flatten()
    labels = torch.tensor(arrays["y"])[train]
    edges, x, train, labels = (array.to(device) for array in (edges, x, train, labels))
    sizes = [*x.shape, *[case.hidden * case.heads] * (case.layers - 1), int(arrays["y"].max()) + 1]
    dtype = torch.bfloat16 if is_mixed else torch.float32
    x = x.to(dtype)
    if method == "DGL":
        convs, apply = dgl_layers(case, edges, sizes)
    else:
        convs, apply = pyg_layers(case, edges, sizes, method, dtype)
    parameters = torch.nn.ModuleList(convs).to(device).parameters()
    adam = torch.optim.Adam(parameters, lr=0.01, fused=x.is_cuda or None)
    if method.endswith("sparse x"):
        x = x.to_sparse_csr()

    def dropped_input() -> Any:
        if not x.is_sparse_csr:
            return functional.dropout(x, case.input_dropout)
        values = functional.dropout(x.values(), case.input_dropout)
        return torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape)

    def forward() -> Any:
        hidden = dropped_input()
        for conv in convs[:-1]:
            hidden = functional.dropout(apply(conv, hidden).relu_(), 0.5)
        return functional.cross_entropy(apply(convs[-1], hidden)[train], labels)

    loss_of = torch.compile(forward, dynamic=False) if method.endswith("compiled") else forward

    def step() -> float:
        adam.zero_grad()
        with torch.autocast(x.device.type, torch.bfloat16, enabled=is_mixed):
            loss = loss_of()
        torch.autograd.backward(loss)
        adam.step()
        return float(loss.item())

    return step
