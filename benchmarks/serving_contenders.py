"""Each library answers the same requests with the same weights, from arrays of its own kind.

The peers add loops and scale the edges once for both layers, and never look for loops to remove.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spmm_contenders import Methods

Answer = Callable[[Any, Any], Any]
HEADS = 4


def digest(result: Any, **_: Any) -> list[float]:
    """Of the answer to the last request."""
    return [float(total) for total in np.square(np.asarray(result), dtype=float).mean(axis=0)]


def nearhop_answers(folder: Path) -> dict[str, Answer]:
    import nearhop as nh

    model = nh.load_model(folder / "model.safetensors")
    return {"Python": lambda e, x: model(nh.Graph.from_edges(e[0], e[1], len(x)), x)}


def pyg_answers(model: str, weights: dict[str, Any], size: int) -> dict[str, Answer]:
    import torch
    from torch_geometric.nn import GATConv, GCNConv, SAGEConv
    from torch_geometric.utils import index_sort

    layers = {
        "gcn": lambda: [GCNConv(64, width, normalize=False) for width in (64, 16)],
        "sage": lambda: [SAGEConv(64, width) for width in (64, 16)],
        "gat": lambda: [GATConv(64, 16, heads, add_self_loops=False) for heads in (HEADS, 1)],
    }
    convs = torch.nn.ModuleList(layers[model]()).eval().requires_grad_(False)
    torch.nn.ModuleDict({"convs": convs}).load_state_dict(weights)
    loops = torch.arange(size).repeat(2, 1)
    ones = torch.ones(1)

    def prepared(edges: Any) -> tuple[Any, ...]:
        if model == "sage":
            return (edges,)
        edges = torch.cat([edges, loops], dim=1)
        if model == "gat":
            return (edges,)
        scale = torch.zeros(size).index_add_(0, edges[1], ones.expand(edges.shape[1])).rsqrt_()
        return edges, scale.index_select(0, edges[0]) * scale.index_select(0, edges[1])

    class Plain(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.first, self.second = convs

        def forward(self, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
            out: torch.Tensor = self.second(self.first(x, edges).relu_(), edges)
            return out

    class Weighted(Plain):
        def forward(  # type: ignore[override]
            self, x: torch.Tensor, edges: torch.Tensor, weight: torch.Tensor
        ) -> torch.Tensor:
            out: torch.Tensor = self.second(self.first(x, edges, weight).relu_(), edges, weight)
            return out

    stack = (Weighted if model == "gcn" else Plain)().eval()

    def by_edges(module: Any, edges: Any, x: Any) -> Any:
        return module(x, *prepared(edges))

    def by_csr(edges: Any, x: Any) -> Any:
        edges, *weight = prepared(edges)
        dst, order = index_sort(edges[1], size)
        offsets = torch._convert_indices_from_coo_to_csr(dst, size, out_int32=True)
        values = weight[0].index_select(0, order) if weight else torch.ones(len(order))
        src = edges[0].index_select(0, order).int()
        a = torch.sparse_csr_tensor(offsets, src, values, (size, size))
        return Plain.forward(stack, x, a)

    scripted = torch.jit.script(stack)
    torch.compiler.reset()
    answers: dict[str, Answer] = {
        "PyG": partial(by_edges, stack),
        "PyG, TorchScript": partial(by_edges, scripted),
        "PyG, compiled": torch.compile(lambda e, x: by_edges(stack, e, x), dynamic=False),
    }
    # GATConv would turn the matrix back into a list.
    return answers if model == "gat" else answers | {"PyG CSR": by_csr}


def dgl_answers(model: str, weights: dict[str, Any], size: int) -> dict[str, Answer]:
    import dgl
    import torch

    def layer(index: int, width: int) -> Any:
        own = {k.split(".", 2)[2]: v for k, v in weights.items() if k.startswith(f"convs.{index}.")}
        if model == "gcn":
            conv = dgl.nn.GraphConv(64, width, allow_zero_in_degree=True)
            state = {"weight": own["lin.weight"].T, "bias": own["bias"]}
        elif model == "sage":
            conv = dgl.nn.SAGEConv(64, width, "mean")
            state = {"fc_neigh.weight": own["lin_l.weight"], "fc_self.weight": own["lin_r.weight"]}
            state["fc_self.bias"] = own["lin_l.bias"]
        else:
            conv = dgl.nn.GATConv(64, 16, width // 16, allow_zero_in_degree=True)
            state = {"fc.weight": own["lin.weight"], "bias": own["bias"]}
            state |= {"attn_l": own["att_src"], "attn_r": own["att_dst"]}
        conv.load_state_dict(state)
        return conv.eval().requires_grad_(False)

    first, second = layer(0, 64), layer(1, 16)
    loops = torch.arange(size, dtype=torch.int32).repeat(2, 1)

    def answer(edges: Any, x: Any) -> Any:
        if model != "sage":
            edges = torch.cat([edges, loops], dim=1)
        g = dgl.graph((edges[0], edges[1]), num_nodes=size)
        return second(g, first(g, x).flatten(1).relu_()).flatten(1)

    return {"DGL": answer}


def methods(library: str, folder: str, model: str) -> Methods:
    arrays = np.load(Path(folder, "requests.npz"))
    edges, x = arrays["edges"], arrays["x"]

    def serve(answer: Answer, requests: list[tuple[Any, Any]]) -> Any:
        for request in requests:
            result = answer(*request)
        return result

    if library == "nearhop":
        answers, requests = nearhop_answers(Path(folder)), list(zip(edges, x, strict=True))
        return {name: partial(serve, answer, requests) for name, answer in answers.items()}

    import torch

    weights = {k: torch.tensor(v) for k, v in np.load(Path(folder, "weights.npz")).items()}
    answers = (dgl_answers if library == "dgl" else pyg_answers)(model, weights, x.shape[1])
    index = torch.int32 if library == "dgl" else torch.int64
    tensors = [
        (torch.tensor(e, dtype=index), torch.tensor(f)) for e, f in zip(edges, x, strict=True)
    ]
    return {
        name: torch.inference_mode()(partial(serve, answer, tensors))
        for name, answer in answers.items()
    }
