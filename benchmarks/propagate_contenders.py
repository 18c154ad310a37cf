"""A two-layer MLP as the message, forward and backward, in nearhop and in PyG."""

from typing import Any

import numpy as np
import torch

from edge_contenders import digest, ends
from spmm_contenders import Inputs, Methods

__all__ = ["digest", "methods"]


def methods(library: str, path: str, width: int, stride: int) -> Methods:
    """On one in `stride` of the graph's edges."""
    inputs = Inputs(path)
    src, dst = (np.ascontiguousarray(end[::stride]) for end in ends(inputs, shuffled=False))
    rng = np.random.default_rng(5)
    mlp = torch.nn.Sequential(
        torch.nn.Linear(2 * width, width),
        torch.nn.ReLU(inplace=True),
        torch.nn.Linear(width, width),
    )
    for parameter in mlp.parameters():
        parameter.data = torch.tensor(rng.normal(0, width**-0.5, parameter.shape)).float()
    x = torch.tensor(inputs.features(width), requires_grad=True)

    def message(x_j: Any, x_i: Any, _: Any = None) -> Any:
        return mlp(torch.cat([x_i, x_j], dim=1))

    def step(out: Any) -> Any:
        return out.detach(), *torch.autograd.grad(out, [x, *mlp.parameters()], out)

    if library == "nearhop":
        import nearhop as nh

        g = nh.Graph.from_edges(src, dst, inputs.size)
        return {"nearhop": lambda: step(nh.propagate(g, message, x, x))}

    from torch_geometric.nn import MessagePassing

    class Layer(MessagePassing):  # type: ignore[misc]
        def forward(self, x: Any, edge_index: Any) -> Any:
            return self.propagate(edge_index, x=x)

        def message(self, x_j: Any, x_i: Any) -> Any:
            return message(x_j, x_i)

    layer, edge_index = Layer(), torch.tensor(np.stack([src, dst])).long()
    return {"PyG": lambda: step(layer(x, edge_index))}
