import copy
import itertools

import numpy as np
import pytest

import nearhop as nh

torch = pytest.importorskip("torch")
gnn = pytest.importorskip("torch_geometric.nn")
pyg = pytest.importorskip("nearhop.pyg")
Data = pytest.importorskip("torch_geometric.data").Data
nn, F = torch.nn, torch.nn.functional


def example():
    random = torch.Generator().manual_seed(1)
    edge_index = torch.randint(9, (2, 80), generator=random) + 10 * (torch.arange(80) % 2)
    data = Data(torch.randn(20, 4, generator=random), edge_index, batch=torch.arange(20) // 10)
    data.edge_weight = torch.rand(80, generator=random)
    data.edge_attr = torch.randn(80, 2, generator=random)
    data.edge_type = torch.randint(3, (80,), generator=random)
    return data


class Net(nn.Module):
    """A hand-written model: `function(layers, data)`."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, data):
        return self.function(self.layers, data)


def stack(*layers, edge=None, act=F.relu, end=lambda x, data: x):
    def function(layers, data):
        x = F.dropout(data.x, 0.2, training=layers.training)
        for layer in layers:
            edges = [data.edge_index] + ([data[edge]] if edge else [])
            x = layer(x, *edges) if isinstance(layer, gnn.MessagePassing) else layer(x)
            if layer is not layers[-1]:
                x = F.dropout(act(x), 0.5, layers.training)
        return end(x, data)

    return Net(function, *layers)


def pooled(layers, data):
    x = layers[1](layers[0](data.x, data.edge_index).relu(), data.edge_index)
    return layers[3](layers[2](gnn.global_mean_pool(x, data.batch)).relu_()).squeeze(-1)


def residual(layers, data):
    x = layers[0](data.x, data.edge_index).relu()
    x = (layers[1](x, data.edge_index) + x).relu()
    return layers[2](x, data.edge_index)


def joined(layers, data):
    first = layers[0](data.x, data.edge_index).tanh()
    return layers[2](torch.cat([first, layers[1](first, data.edge_index).tanh()], dim=-1))


def mlp(*widths, end=()):
    first, second = nn.Linear(*widths[:2]), nn.Linear(*widths[1:])
    return nn.Sequential(first, nn.BatchNorm1d(widths[1], eps=0.1), nn.ReLU(), second, *end)


def sequential(*layers):
    edges = "x, edge_index -> x"
    layers = [(one, edges) if isinstance(one, gnn.MessagePassing) else one for one in layers]
    return gnn.Sequential("x, edge_index", layers)


def gcn(*widths, **options):
    return [gnn.GCNConv(a, b, **options) for a, b in itertools.pairwise(widths)]


NODE = {"norm": "layer_norm", "norm_kwargs": {"mode": "node"}}
# The model, and what it reads besides x and edge_index.
MODELS = {
    "gcn": (lambda: gnn.GCN(4, 8, 3, 3, dropout=0.5, cached=True), "edge_weight"),
    "gcn_options": (
        lambda: gnn.GCN(4, 8, 2, 3, norm="batch_norm", jk="cat", act="elu"),
        "edge_weight",
    ),
    "sage": (lambda: gnn.GraphSAGE(4, 8, 2, aggr="max", bias=False, act="sigmoid"), None),
    "sage_options": (lambda: gnn.GraphSAGE(4, 8, 3, 3, jk="max", root_weight=False, **NODE), None),
    "gat": (lambda: gnn.GAT(4, 8, 2, 3, heads=2, edge_dim=2, act="leaky_relu"), "edge_attr"),
    "gat_joined_output": (lambda: gnn.GAT(4, 8, 2, heads=4, edge_dim=2), "edge_attr"),
    "gatv2": (lambda: gnn.GAT(4, 8, 2, heads=2, v2=True, edge_dim=2), "edge_attr"),
    "gatv2_shared": (lambda: gnn.GAT(4, 8, 2, 3, v2=True, share_weights=True, jk="last"), None),
    "gin": (lambda: gnn.GIN(4, 8, 2, 3, norm="batch_norm", train_eps=True), None),
    "gin_options": (lambda: gnn.GIN(4, 8, 1, 3, jk="last", eps=0.3, act="tanh", **NODE), None),
    "double": (lambda: gnn.GIN(4, 8, 1, 3).double(), None),
    "sequential": (lambda: sequential(*gcn(4, 8), nn.ReLU(True), *gcn(8, 5), nn.ReLU()), None),
    "widths": (lambda: stack(*gcn(4, 9, 5, 3), end=lambda x, _: F.log_softmax(x, dim=1)), None),
    "linear_end": (lambda: stack(*gcn(4, 9), nn.Linear(9, 2), end=lambda x, _: x.sigmoid()), None),
    "heads": (
        lambda: stack(gnn.GATConv(4, 2, 4), gnn.GATConv(8, 3, 2), gnn.GATConv(6, 3), act=F.elu),
        None,
    ),
    "gin_by_hand": (
        lambda: stack(gnn.GINConv(mlp(4, 6, 5, end=[nn.ReLU()])), gnn.GINConv(mlp(5, 7, 3))),
        None,
    ),
    "gine": (
        lambda: stack(*(gnn.GINEConv(mlp(4, 4, 4), edge_dim=2) for _ in "ab"), edge="edge_attr"),
        "edge_attr",
    ),
    "graphconv": (
        lambda: stack(gnn.GraphConv(4, 6), gnn.GraphConv(6, 3), edge="edge_weight"),
        "edge_weight",
    ),
    "rgcn": (
        lambda: stack(gnn.RGCNConv(4, 6, 3, 2), gnn.RGCNConv(6, 3, 3, 2), edge="edge_type"),
        "edge_type",
    ),
    "sgc": (lambda: sequential(gnn.SGConv(4, 3, K=2, cached=True)), None),
    "appnp": (
        lambda: sequential((gnn.MLP([4, 8, 3], norm=None), "x -> x"), gnn.APPNP(3, 0.2)),
        None,
    ),
    "pooled": (lambda: Net(pooled, *gcn(4, 6, 5), nn.Linear(5, 9), nn.Linear(9, 1)), None),
    "max_pooled": (
        lambda: stack(*gcn(4, 3), end=lambda x, d: gnn.global_max_pool(x, d.batch)),
        None,
    ),
    "head_first": (
        lambda: Net(lambda c, d: c[0](c[1](d.x, d.edge_index).relu()), nn.Linear(6, 3), *gcn(4, 6)),
        None,
    ),
    "residual": (lambda: Net(residual, *gcn(4, 6, 6, 3)), None),
    "joined": (lambda: Net(joined, *gcn(4, 6, 5), nn.Linear(11, 3)), None),
}


def run(model, data, edge):
    x = data.x.to(next(model.parameters()).dtype)
    extras = {edge: data[edge]} if edge else {}
    return model(data) if isinstance(model, Net) else model(x, data.edge_index, **extras)


@pytest.mark.parametrize("name", MODELS)
def test_the_file_gives_the_models_output_on_another_graph(name, tmp_path):
    torch.manual_seed(0)
    make, edge = MODELS[name]
    model, data = make(), example()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) / 4)
    run(model, data, edge)  # which moves the running statistics, and fills any cache
    before = copy.deepcopy(model.state_dict())
    pyg.export(model, tmp_path / "model")
    assert model.training
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)

    loaded = nh.load_model(tmp_path / "model")
    g = nh.Graph.from_edges(*data.edge_index, 20, data[edge] if edge == "edge_weight" else None)
    found = loaded(
        g, data.x, edge_attr=data.edge_attr, edge_type=data.edge_type, offsets=[0, 10, 20]
    )
    ending = {"classes": lambda x: x.log_softmax(1), "multilabel": torch.sigmoid}
    found = ending.get(loaded.task["outputs"], lambda x: x)(found)
    expected = run(model.eval(), data, edge).detach()
    torch.testing.assert_close(found.view(expected.shape), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["gcn", "gat", "gin", "pooled", "rgcn", "sequential", "widths"])
def test_an_accelerated_model_gives_the_same_file(name, tmp_path):
    model = MODELS[name][0]()
    data = example()
    data.edge_weight = data.edge_weight if name == "gcn" else None
    pyg.export(model, tmp_path / "plain")
    pyg.export(pyg.accelerate(model), tmp_path / "accelerated", data)
    assert (tmp_path / "plain").read_bytes() == (tmp_path / "accelerated").read_bytes()


class Custom(gnn.GCNConv):
    pass


def hooked():
    model = gnn.GCN(4, 8, 2, 3)
    model.convs[0].register_message_forward_hook(lambda module, inputs, out: out * 2)
    return model


REFUSALS = {
    r"convs.0 \(GCNConv\) has improved=True": lambda: gnn.GCN(4, 8, 2, 3, improved=True),
    "flow='target_to_source'": lambda: gnn.GCN(4, 8, 2, 3, flow="target_to_source"),
    "aggr='std'": lambda: gnn.GraphSAGE(4, 8, 2, 3, aggr="std"),
    "no place for gelu": lambda: gnn.GCN(4, 8, 2, 3, act="gelu"),
    "negative_slope=0.2": lambda: stack(*gcn(4, 4, 4), act=nn.LeakyReLU(0.2)),
    "comes too late": lambda: gnn.GCN(4, 8, 2, 3, norm="batch_norm", act_first=True),
    "mode='node'": lambda: gnn.GCN(4, 8, 2, 3, norm="layer_norm"),
    r"no place for norms.0 \(GraphNorm\)": lambda: gnn.GCN(4, 8, 2, 3, norm="graph_norm"),
    "mode='lstm'": lambda: gnn.GCN(4, 8, 2, 3, jk="lstm"),
    "concat=False": lambda: gnn.GAT(4, 8, 2, 3, heads=2, concat=False),
    "lazy size": lambda: gnn.GCN(-1, 8, 2, 3),
    r"call model.float\(\)": lambda: gnn.GCN(4, 8, 2, 3).half(),
    r"no place for layers.0 \(Custom\)": lambda: stack(Custom(4, 3)),
    "layers of one kind": lambda: stack(*gcn(4, 4), gnn.SAGEConv(4, 3)),
    "dropout stays on": lambda: stack(*gcn(4, 4, 4), act=F.dropout),
    "not the model's own input": lambda: Net(
        lambda c, d: c[0](d.x, d.edge_index.flip(0)), *gcn(4, 3)
    ),
    "does not run on a generated graph; pass data": lambda: Net(lambda c, d: d.z, *gcn(4, 3)),
    "must return one tensor": lambda: stack(*gcn(4, 3), end=lambda x, _: (x, x)),
    "would differ from the model's": hooked,
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause_and_keeps_the_old_file(cause, tmp_path):
    (tmp_path / "model").write_text("old")
    model = REFUSALS[cause]()
    with pytest.raises(ValueError, match=f"^export: .*{cause}"):
        pyg.export(model, tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    assert model.training
    assert not any(module._forward_hooks for module in model.modules())


def test_the_command_predicts_with_an_exported_model_on_saved_data(cli, tmp_path):
    model, data = MODELS["widths"][0]().eval(), example()
    with pytest.warns(UserWarning, match="ignores edge_weight"):
        pyg.export(model, tmp_path / "model", data)
    data.edge_weight = None
    pyg.save_dataset(data, tmp_path / "data.npz")
    cli.json("predict", tmp_path / "model", tmp_path / "data.npz", "-o", tmp_path / "out.npz")
    found = np.load(tmp_path / "out.npz")["probability"]
    np.testing.assert_allclose(found, model(data).exp().detach(), atol=1e-5)
