"""PyG programs as people write them, as they are and after accelerate()."""

import copy
from collections.abc import Callable
from functools import partial
from itertools import cycle, pairwise
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch_geometric import nn

import graphs_contenders
from epoch_contenders import Case, attention_shapes
from nearhop.pyg import NeighborLoader, accelerate, report

Methods = dict[str, Callable[[], Any]]
VARIANTS: dict[str, Callable[[Any], Any]] = {
    "nearhop": accelerate,
    "nearhop, torch's dropout": partial(accelerate, dropout=False),
    "PyG": lambda model: model,
}


def gin(width: int, out: int) -> Any:
    layers = torch.nn.Linear(width, out), torch.nn.ReLU(), torch.nn.Linear(out, out)
    return nn.GINConv(torch.nn.Sequential(*layers))


class Net(torch.nn.Module):
    def __init__(self, case: Case, width: int, classes: int) -> None:
        super().__init__()
        sizes = [width, *[case.hidden * case.heads] * (case.layers - 1), classes]
        if case.model == "gat":
            convs = [nn.GATConv(*shape) for shape in attention_shapes(case, [0, *sizes])]
        else:
            make = {"gcn": nn.GCNConv, "sage": nn.SAGEConv, "gin": gin}[case.model]
            convs = [make(*pair) for pair in pairwise(sizes)]
        self.convs, self.input_dropout = torch.nn.ModuleList(convs), case.input_dropout

    def forward(self, x: Any, edge_index: Any) -> Any:
        x = functional.dropout(x, self.input_dropout, self.training)
        for conv in list(self.convs)[:-1]:
            x = functional.dropout(conv(x, edge_index).relu(), 0.5, self.training)
        return self.convs[-1](x, edge_index)


def trainers(net: Net, losses: list[Callable[[Any], Any]], names: list[str]) -> Methods:
    """Each takes a step for each loss, which is a function of the model."""

    def trainer(name: str) -> Callable[[], float]:
        model = VARIANTS[name](copy.deepcopy(net))
        adam = torch.optim.Adam(model.parameters(), lr=0.01)

        def steps() -> float:
            for loss_of in losses:
                adam.zero_grad()
                loss = loss_of(model)
                loss.backward()
                adam.step()
            assert name == "PyG" or not report(model).left_alone
            return float(loss.item())

        return steps

    return {name: trainer(name) for name in names}


def read_nodes(path: str) -> Any:
    from torch_geometric.data import Data

    arrays = np.load(path)
    data = Data(**{key: torch.tensor(arrays[key]) for key in ("x", "y", "train_mask")})
    data.edge_index, data.y = torch.tensor(arrays["edge_index"]).long().contiguous(), data.y.long()
    return data


def full_batch(case: Case, names: list[str]) -> Methods:
    """A name that ends in ", bfloat16" runs under autocast."""
    data = read_nodes(case.path)

    def loss_of(model: Any) -> Any:
        out = model(data.x, data.edge_index)
        return functional.cross_entropy(out[data.train_mask], data.y[data.train_mask])

    net, methods = Net(case, data.num_features, int(data.y.max()) + 1), {}
    for name in names:
        variant = name.removesuffix(", bfloat16")
        loss = loss_of if name == variant else torch.autocast("cpu", torch.bfloat16)(loss_of)
        methods[name] = trainers(net, [loss], [variant])[variant]
    return methods


# In both kinds of batch the graphs are drawn beforehand, since that would take both sides equally
# long. Each step has a new tensor, and more graphs take turns than nearhop remembers.
def sampled_batches(case: Case, names: list[str]) -> Methods:
    data = read_nodes(case.path)
    torch.manual_seed(0)
    loader = NeighborLoader(data, [15, 10, 5][: case.layers], batch_size=256, shuffle=True)

    def loss_of(batch: Any, model: Any) -> Any:
        out = model(batch.x, batch.edge_index.clone())
        return functional.cross_entropy(out[: batch.batch_size], batch.y[: batch.batch_size])

    losses = [partial(loss_of, batch) for _, batch in zip(range(4), loader, strict=False)]
    return trainers(Net(case, data.num_features, int(data.y.max()) + 1), [*losses], names)


def batches_of_graphs(case: Case, names: list[str]) -> Methods:
    data = graphs_contenders.read_graphs(case.path)
    torch.manual_seed(0)

    def loss_of(batch: Any, model: Any) -> Any:
        out = model(batch.x, batch.edges.clone())
        pooled = nn.global_mean_pool(out, torch.repeat_interleave(batch.nodes_of), len(batch.y))
        return functional.cross_entropy(pooled, batch.y)

    losses = [partial(loss_of, batch) for batch in data.shuffled(32)]
    return trainers(Net(case, data.x.shape[1], 2), [*losses], names)


def ten_nodes(name: str, is_new: bool, trains: bool) -> Methods:
    """One call of a layer, 16 wide, on 30 edges."""
    torch.manual_seed(0)
    x, graphs = torch.randn(10, 16, requires_grad=trains), torch.randint(10, (8, 2, 30)).unbind()
    extra = {"GINEConv": [torch.randn(30, 16)], "RGCNConv": [torch.randint(3, (30,))]}.get(name, [])
    arguments: dict[str, list[Any]] = {
        "APPNP": [2, 0.1],
        "GCN2Conv": [16, 0.1],
        "LGConv": [],
        "RGCNConv": [16, 16, 3],
        **{kind: [16, 4, 4] for kind in ("GATConv", "GATv2Conv", "TransformerConv")},
        **{kind: [torch.nn.Linear(16, 16)] for kind in ("GINConv", "GINEConv")},
    }
    reference = getattr(nn, name)(*arguments.get(name, [16, 16]))
    features, grad = [x] * (2 if name == "GCN2Conv" else 1), torch.ones(10, 16)
    torch.set_grad_enabled(trains)

    def caller(layer: Any) -> Callable[[], Any]:
        turns = cycle(graphs)

        def call() -> Any:
            out = layer(*features, next(turns).clone() if is_new else graphs[0], *extra)
            if trains:
                out.backward(grad)
            return out

        return call

    return {name: caller(VARIANTS[name](copy.deepcopy(reference))) for name in ("nearhop", "PyG")}


def methods(_: str, kind: str, **case: Any) -> Methods:
    if kind == "ten_nodes":
        return ten_nodes(**case)
    make = {f.__name__: f for f in (full_batch, sampled_batches, batches_of_graphs)}[kind]
    names = case.pop("names")
    return make(Case(**case), names)


def digest(result: Any, **_: Any) -> list[float]:
    return [float(value) for value in torch.as_tensor(result).detach().flatten()]
