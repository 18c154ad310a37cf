"""A small model and graph, for comparing PyG with its accelerated twin."""

import copy

import torch
import torch_geometric.nn as theirs

from nearhop.pyg import accelerate

X = torch.randn(12, 4, generator=torch.Generator().manual_seed(0))
EDGES = torch.randint(12, (2, 40), generator=torch.Generator().manual_seed(0))


class Net(torch.nn.Module):
    def __init__(self, library=theirs, width=4):
        super().__init__()
        self.first = library.SAGEConv(width, 6)
        self.second = library.GATConv(6, 3, heads=2, add_self_loops=False)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


def twins(model=None):
    torch.manual_seed(0)
    model = model or Net()
    return model, accelerate(copy.deepcopy(model))


def results_of(model, *arguments):
    out = model(*(arguments or (X, EDGES)))
    return out, torch.autograd.grad(
        out.float().sin().sum(), list(model.parameters()), allow_unused=True
    )


def assert_native(model):
    layers = [m for m in model.modules() if isinstance(m, theirs.MessagePassing)]
    assert [layer.fallback_reason for layer in layers] == [None] * len(layers) != []
