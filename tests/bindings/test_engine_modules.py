import copy
import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearhop as nh

RNG = np.random.default_rng(0)
SRC, DST = RNG.integers(0, 11, (2, 40))
G = nh.Graph.from_edges(SRC, DST, 12)
X, EDGE = RNG.normal(size=(12, 4)).astype("f"), RNG.normal(size=(40, 4)).astype("f")
WEIGHT, TYPES = RNG.uniform(0.5, 1, 40).astype("f"), RNG.integers(0, 3, 40)
Y = RNG.integers(0, 3, 12)
COPIES = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]

# The arguments that both libraries take, and the third argument of a call.
CONVS = [
    ("GCNConv", (4, 3), {"improved": True, "bias": False}, WEIGHT),
    ("GCNConv", (4, 3), {"normalize": False, "add_self_loops": False}, None),
    ("SAGEConv", (4, 3, "max"), {"root_weight": False}, None),
    ("GraphConv", (4, 3, "mean"), {}, WEIGHT),
    ("GATConv", (4, 3, 2), {"edge_dim": 4, "fill_value": 1.0, "residual": True}, EDGE),
    ("GATv2Conv", (4, 3, 2), {"concat": False, "share_weights": True, "negative_slope": 0.5}, None),
    ("TransformerConv", (4, 3, 2), {"beta": True, "edge_dim": 4}, EDGE),
    ("RGCNConv", (4, 3, 3, 2), {"aggr": "add"}, TYPES),
    ("SGConv", (4, 3, 2), {}, None),
    ("APPNP", (3, 0.2), {}, None),
    ("GCN2Conv", (4, 0.1, 0.5, 2), {"shared_weights": False}, X[::-1].copy()),
    ("LGConv", (), {}, None),
    ("GINConv", ([4, 5, 3],), {"eps": 0.5, "train_eps": True}, None),
    ("GINEConv", ([4, 5, 3],), {"edge_dim": 4}, EDGE),
]


def call(name, layer, x, extra):
    if name == "RGCNConv":
        return layer(nh.Relations(G, extra, 3), x)
    return layer(G, x) if extra is None else layer(G, x, extra)


@pytest.mark.parametrize(("name", "args", "options", "extra"), CONVS)
def test_a_layer_takes_pygs_state_and_gives_its_results(name, args, options, extra):
    torch, gnn = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
    torch.manual_seed(0)
    theirs = getattr(gnn, name)(*[gnn.MLP(args[0])] if "GIN" in name else args, **options)
    ours = getattr(nh, name)(*args, **options)
    ours.load_state_dict(theirs.state_dict() if name != "GATv2Conv" else shared_once(theirs))
    inputs = [torch.tensor(X, requires_grad=True), torch.tensor(np.stack([SRC, DST]))]
    if extra is not None:
        inputs.insert(1 if name == "GCN2Conv" else 2, torch.tensor(extra))
    x = nh.Parameter(X)
    found, expected = call(name, ours, x, extra), theirs(*inputs)
    assert_allclose(found.numpy(), expected.detach(), 1e-4, 1e-5)
    for out in (found, expected):
        (out * out).sum().backward()
    assert_allclose(x.grad, inputs[0].grad, 1e-3, 1e-3)
    for key, parameter in ours.named_parameters():
        assert_allclose(parameter.grad, theirs.get_parameter(key).grad, 1e-3, 1e-3)


def shared_once(conv):
    return {name: x for name, x in conv.state_dict().items() if not name.startswith("lin_r")}


@pytest.mark.parametrize("duplicate", COPIES)
@pytest.mark.parametrize(("name", "args", "options", "extra"), CONVS)
def test_a_copy_of_a_layer_is_equal_and_apart(name, args, options, extra, duplicate):
    layer = getattr(nh, name)(*args, **options).to("float64").eval()
    twin = duplicate(layer)
    expected = call(name, layer, X, extra).numpy()
    for x in layer.state_dict().values():
        x.copy_from(np.zeros(x.shape))
    assert_array_equal(call(name, twin, X, extra).numpy(), expected)
    assert (repr(twin), twin.training) == (repr(layer), False)
    assert eval(repr(layer), vars(nh)).options == layer.options


def test_layers_take_pairs_and_epilogues_and_return_attention():
    block = nh.Graph.from_edges([0, 1, 2], [0, 0, 1], (12, 2))
    conv = nh.SAGEConv(4, 3, dst_channels=1)
    w = {name: x.numpy() for name, x in conv.state_dict().items()}
    expected = nh.spmm(block, X, reduce="mean") @ w["lin_l.weight"].T + w["lin_l.bias"]
    expected = np.maximum(expected + X[:2, :1] @ w["lin_r.weight"].T, 0)
    run = lambda: conv(block, (X, X[:2, :1]), activation="relu", dropout=1).numpy()  # noqa: E731
    assert not run().any()
    conv.eval()
    assert_allclose(run(), expected, atol=1e-6)
    _, (edges, weights) = nh.GATConv(4, 3, 2)(G, X, return_attention_weights=True)
    assert_allclose(nh.scatter(weights.numpy(), edges.edges()[1]), np.ones((12, 2)), 1e-6)


def test_the_layers_without_a_graph():
    norm = nh.BatchNorm(4, momentum=1)
    assert_allclose(norm(X).numpy(), (X - X.mean(0)) / X.std(0), atol=1e-4)
    assert_allclose(norm.state_dict()["module.running_mean"], X.mean(0), atol=1e-6)
    assert_allclose(nh.LayerNorm(4)(X, [0, 5, 12]).numpy(), nh.graph_layer_norm(X, [0, 5, 12]))
    assert_allclose(nh.LinkDecoder(4)(X, [0], [1]).numpy(), [X[0] @ X[1]], 1e-6)
    assert nh.JumpingKnowledge("max")([X, -X]).tolist() == abs(X).tolist()
    table = nh.Embedding(5, 2, sparse=True)
    before = table.weight.numpy().copy()
    optimizer = nh.SparseAdam(table.parameters(), lr=1)
    table([3]).sum().backward()
    optimizer.step()
    assert_allclose(before - table.weight.numpy(), np.eye(5)[:, [3, 3]], atol=1e-5)


class Net(nh.Module):
    def __init__(self):
        self.convs = [nh.GCNConv(4, 8), nh.SAGEConv(8, 3)]
        self.parts = {"norm": nh.BatchNorm(8), "gain": nh.Tensor([1.0], requires_grad=True)}
        self.tied = self.convs[0]
        self.calls = nh.Buffer([0])
        self.constant = nh.Tensor([2.0])
        self.convs[0].parent = self

    def forward(self, g, x):
        h = self.parts["norm"](self.tied(g, x), activation="relu", dropout=0.2)
        return self.convs[1](g, h) * self.parts["gain"]


def test_a_module_finds_its_state_among_its_attributes():
    net = Net()
    names = [name for name, _ in net.named_parameters()]
    assert names[:3] == ["convs.0.bias", "convs.0.lin.weight", "convs.1.lin_l.weight"]
    assert (names[-1], net.num_parameters()) == ("parts.gain", 40 + 51 + 16 + 1)
    buffers = {name.split(".")[-1] for name in set(net.state_dict()) - set(names)}
    assert buffers == {"calls", "running_mean", "running_var", "num_batches_tracked"}
    assert not any(module.training for module in net.eval().modules())
    assert not net.set_requires_grad(False)(G, X).requires_grad
    assert [name for name, _ in net.set_requires_grad().named_parameters()] == names
    assert net.to(np.float64)(G, X).dtype == net.parts["gain"].dtype == np.float64
    assert "  convs.1: SAGEConv(8, 3)\n" in repr(net)


def test_state_is_loaded_whole_or_not_at_all(tmp_path):
    net, other = Net().eval(), Net().eval()
    before = other(G, X).numpy()
    with pytest.raises(ValueError, match=r"parts.gain must be float32\[1\]"):
        other.load_state_dict(net.state_dict() | {"parts.gain": np.ones(2)})
    with pytest.raises(ValueError, match="unexpected extra"):
        other.load_state_dict(net.state_dict() | {"extra": [1.0]})
    assert_array_equal(other(G, X).numpy(), before)
    nh.save_weights(net, tmp_path / "weights")
    nh.load_weights(other, tmp_path / "weights")
    assert_array_equal(other(G, X).numpy(), net(G, X).numpy())
    with pytest.raises(TypeError, match="use save_weights"):
        nh.save_model(net, tmp_path / "model")


def steps(model, optimizer, count=3):
    nh.manual_seed(1)
    for _ in range(count):
        optimizer.zero_grad()
        loss = nh.cross_entropy(model(G, X), Y)
        loss.backward()
        optimizer.step()
    return loss.item()


@pytest.mark.parametrize("duplicate", COPIES)
@pytest.mark.parametrize("make", [Net, lambda: nh.GIN(4, 8, 2, 3, norm="batch", dropout=0.5)])
@pytest.mark.parametrize("order", [1, -1])
def test_a_model_and_its_optimizer_go_on_together_as_copies(duplicate, make, order):
    model = make()
    optimizer = nh.AdamW(model.parameters()[1:], lr=0.1)
    optimizer.add_param_group(model.parameters()[:2], lr_factor=0.5, weight_decay=0)
    first = steps(model, optimizer)
    optimizer.lr = 0.05
    twins = duplicate(duplicate((model, optimizer)[::order]))[::order]
    assert steps(*twins) == steps(model, optimizer) != first


@pytest.mark.parametrize(
    ("name", "options"),
    [("Adam", {"weight_decay": 0.1}), ("AdamW", {}), ("SGD", {"momentum": 0.9, "nesterov": True})],
)
def test_optimizers_and_clipping_are_torchs(name, options):
    torch = pytest.importorskip("torch")
    results = []
    for w, library, clip in [
        (nh.Parameter(X), nh, nh.clip_grad_norm),
        (torch.tensor(X, requires_grad=True), torch.optim, torch.nn.utils.clip_grad_norm_),
    ]:
        optimizer = getattr(library, name)([w], lr=0.1, **options)
        for _ in range(4):
            optimizer.zero_grad()
            (w * w * w).sum().backward()
            clip([w], 2.0)
            optimizer.step()
        results.append(w.detach().numpy())
    assert_allclose(*results, atol=1e-5)


def test_a_plan_repeats_the_eager_steps_exactly():
    model = Net()
    twin = copy.deepcopy(model)
    x, y = nh.Tensor(X), nh.Tensor(Y)
    optimizers = [nh.Adam(twin.parameters(), lr=0.1)]

    def step():
        optimizers[0].zero_grad()
        loss = nh.cross_entropy(twin(G, x), y)
        loss.backward()
        optimizers[0].step()
        return loss

    plan = nh.Plan(step)
    nh.manual_seed(1)
    plan()
    optimizers.clear()
    gc.collect()
    found = [plan().item() for _ in range(3)][-1]
    assert found == steps(model, nh.Adam(model.parameters(), lr=0.1), 4)
    assert "hoisted" in plan.explain()
    for function in (lambda: twin(G, X), lambda: x * twin(G, x).sum().item()):
        with pytest.raises(nh.CannotPlan):
            nh.Plan(function).run()


MODELS = {
    "GCN": {"norm": "layer", "jk": "cat"},
    "GraphSAGE": {"aggr": "max", "residual": True},
    "GAT": {"heads": 2, "edge_dim": 4},
    "GATv2": {"heads": 2, "links": {"decoder": "dot"}},
    "GIN": {"readout": {"out_channels": 2, "pooling": "mean"}},
    "GINE": {"edge_dim": 4},
    "GraphConvNet": {"act": None},
    "RGCN": {"num_relations": 3},
    "NodeMLP": {},
    "SGC": {"hidden_channels": None},
    "APPNPNet": {"K": 2},
    "GCNII": {"alpha": 0.5},
    "H2GCN": {},
    "LightGCN": {"in_channels": None, "out_channels": None, "num_nodes": 12},
}


@pytest.mark.parametrize("name", MODELS)
def test_a_built_a_copied_and_a_loaded_model_are_one_type(name, tmp_path):
    options = {"in_channels": 4, "hidden_channels": 8, "out_channels": 3} | MODELS[name]
    model = getattr(nh, name)(**options).eval()
    x = None if name == "LightGCN" else X
    if x is not None:
        model.set_scaler(nh.fit_scaler(X * 3, "columns"))
    model.set_task(notes={"by": "test"})
    expected = model(G, x, edge_attr=EDGE, edge_type=TYPES).numpy()
    nh.save_model(model, tmp_path / "model")
    loaded = nh.load_model(tmp_path / "model")
    for twin in (loaded, COPIES[1](loaded), COPIES[1](model).set_requires_grad(False)):
        assert (type(twin), twin.task, repr(twin)) == (type(model), model.task, repr(model))
        found = twin(G, x, edge_attr=EDGE, edge_type=TYPES)
        assert type(found) is np.ndarray
        assert_array_equal(found, expected)
    assert loaded.set_requires_grad()(G, x, edge_attr=EDGE, edge_type=TYPES).requires_grad
    assert nh.make_model(model.architecture).architecture == model.architecture


def test_a_model_on_blocks_with_all_neighbours_gives_the_whole_graphs_rows():
    model = nh.GCN(4, 8, 2, 3).eval()
    graph, options = model.sampling(G)
    blocks = nh.sample_neighbors(graph, [3, 1], [-1] * model.num_hops, **options)
    assert_allclose(model(blocks, X[blocks[0].ids]).numpy(), model(G, X).numpy()[[3, 1]], atol=1e-6)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda: nh.GCNConv(4, -1), ValueError, "positive"),
        (lambda: nh.GCNConv(4, 2.5), ValueError, "out_channels must be an integer"),
        (lambda: nh.SAGEConv(4, 2, "lstm"), ValueError, "lstm"),
        (lambda: nh.GINConv(nh.MLP([2, 2])), TypeError, "channel_list must be"),
        (lambda: nh.GCNConv(4, 2)(X, G), TypeError, r"g must be a nearhop\.Graph"),
        (lambda: nh.GCNConv(3, 2)(G, X), ValueError, "3"),
        (lambda: nh.GCNConv(4, 2)(G, (X, X)), TypeError, "one matrix"),
        (lambda: nh.RGCNConv(4, 2, 2)(nh.Relations(G, TYPES, 3), X), ValueError, "relations"),
        (lambda: nh.Relations(G, TYPES, 2), ValueError, "2"),
        (lambda: nh.Embedding(3, 2)([3]), ValueError, "3"),
        (lambda: nh.GCN(4, 8, 2, 3, heads=2), ValueError, "takes no 'heads'"),
        (lambda: nh.Model(4, 8), TypeError, "derive your own from Module"),
        (lambda: nh.Adam(Net()), TypeError, r"model\.parameters\(\)"),
        (lambda: nh.Adam([]), ValueError, "no parameters"),
        (lambda: nh.SGD(Net().parameters(), lr=-1), ValueError, "lr"),
    ],
)
def test_mistakes_are_named(function, error, message):
    with pytest.raises(error, match=message):
        function()


@pytest.mark.parametrize(("name", "args", "options", "extra"), CONVS)
def test_misshapen_arguments_raise(name, args, options, extra):
    layer = getattr(nh, name)(*args, **options)
    for x in (None, X[:5], X[:0], np.float32(1), np.ones((3, 4, 4, 4))):
        with pytest.raises((ValueError, TypeError)):
            call(name, layer, x, extra)
    for wrong in () if extra is None else (extra[:5], np.zeros((), extra.dtype)):
        with pytest.raises((ValueError, TypeError)):
            call(name, layer, X, wrong)


@pytest.mark.parametrize("width", [1, 3, 7])
def test_short_rows_get_their_own_bias_after_an_aggregation(width):
    rng = np.random.default_rng(0)
    g = nh.Graph.from_edges(*rng.integers(700, size=(2, 3000)), 700)
    x = rng.standard_normal((700, width), np.float32)
    layer = nh.GraphConv(width, width)
    state = {name: values.numpy() for name, values in layer.state_dict().items()}
    expected = g.to_scipy() @ x @ state["lin_rel.weight"].T + x @ state["lin_root.weight"].T
    expected = np.maximum(expected + state["lin_rel.bias"], 0)
    assert_allclose(layer(g, x, activation="relu").numpy(), expected, atol=1e-5)
