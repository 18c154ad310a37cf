"""Layers written for PyG, forward and backward, on nearhop's base class and on PyG's."""

from typing import Any

import numpy as np
import torch
from torch_geometric import nn
from torch_geometric.utils import softmax

from edge_contenders import digest, ends
from spmm_contenders import Inputs, Methods

__all__ = ["digest", "methods"]

HEADS = 4


class Weighted(nn.MessagePassing):  # type: ignore[misc]
    """The message of the GCN in PyG's tutorial."""

    def forward(self, x: Any, edge_index: Any, weight: Any) -> Any:
        return self.propagate(edge_index, x=x, weight=weight)

    def message(self, x_j: Any, weight: Any) -> Any:
        return weight.view(-1, 1) * x_j


class Attention(nn.MessagePassing):  # type: ignore[misc]
    """With its softmax inside the message."""

    def __init__(self, width: int) -> None:
        super().__init__(node_dim=0)
        self.score = torch.nn.Linear(width, HEADS)

    def forward(self, x: Any, edge_index: Any) -> Any:
        return self.propagate(edge_index, x=x.view(len(x), HEADS, -1), a=self.score(x)).flatten(1)

    def message(self, x_j: Any, a_j: Any, a_i: Any, index: Any, size_i: int) -> Any:
        return softmax((a_j + a_i).tanh(), index, num_nodes=size_i).unsqueeze(-1) * x_j


def mlp(width: int) -> Any:
    layers = torch.nn.Linear(2 * width, width), torch.nn.ReLU(True), torch.nn.Linear(width, width)
    return torch.nn.Sequential(*layers)


# A class, and its arguments for a width.
LAYERS: dict[str, tuple[Any, Any]] = {
    "weight x source": (Weighted, lambda width: ()),
    "attention": (Attention, lambda width: (width,)),
    "EdgeConv": (nn.EdgeConv, lambda width: (mlp(width), "mean")),
    "ResGatedGraphConv": (nn.ResGatedGraphConv, lambda width: (width, width)),
    "CGConv": (nn.CGConv, lambda width: (width, 0, "mean")),
}


def make_layer(library: str, layer: str, width: int) -> Any:
    """With the same parameters in every library."""
    cls, arguments = LAYERS[layer]
    if library == "nearhop":
        from nearhop.pyg import MessagePassing

        cls = type(f"Our{cls.__name__}", (MessagePassing, cls), {"__module__": __name__})
    module = cls(*arguments(width))
    rng = np.random.default_rng(5)
    for parameter in module.parameters():
        parameter.data = torch.tensor(rng.normal(0, width**-0.5, parameter.shape)).float()
    return module


def methods(library: str, path: str, width: int, layer: str) -> Methods:
    inputs, module = Inputs(path), make_layer(library, layer, width)
    x = torch.tensor(inputs.features(width), requires_grad=True)
    edge_index = torch.tensor(np.stack(ends(inputs, shuffled=False))).long()
    weight = [torch.tensor(inputs.weight)] if layer == "weight x source" else []

    def step() -> Any:
        out = module(x, edge_index, *weight)
        return out.detach(), *torch.autograd.grad(out, [x, *module.parameters()], out)

    return {"nearhop" if library == "nearhop" else "PyG": step}
