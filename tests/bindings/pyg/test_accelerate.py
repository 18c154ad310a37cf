"""An accelerated model goes on working with all that torch and PyG do to models."""

import copy
import io
import os
import pickle
import subprocess
import sys

import pytest
import torch
import torch_geometric.nn as theirs
from torch.nn import functional
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint
from torch_geometric.data import Data
from torch_geometric.explain import AttentionExplainer, Explainer, GNNExplainer

import nearhop.pyg as ours
from nearhop.pyg import _between_layers, accelerate, report

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

X = torch.randn(12, 4, generator=torch.Generator().manual_seed(0))
EDGES = torch.randint(12, (2, 40), generator=torch.Generator().manual_seed(0))


class Net(torch.nn.Module):
    def __init__(self, library=theirs, width=4):
        super().__init__()
        self.first = library.SAGEConv(width, 6)
        self.second = library.GATConv(6, 3, heads=2, add_self_loops=False)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


class Doubling(theirs.GCNConv):
    def message(self, x_j, edge_weight):
        return 2 * super().message(x_j, edge_weight)


class OurDoubling(ours.SAGEConv):
    def message(self, x_j: torch.Tensor) -> torch.Tensor:
        return 2 * x_j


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


def test_layers_are_swapped_in_place_and_keep_their_parameters():
    model = Net()
    before = repr(model), model.first, dict(model.named_parameters()), model(X, EDGES)
    assert accelerate(accelerate(model)) is model
    assert isinstance(model, Net)
    assert type(model.first) is ours.SAGEConv
    assert (repr(model), model.first) == before[:2]
    assert all(parameter is before[2][name] for name, parameter in model.named_parameters())
    torch.testing.assert_close(model(X, EDGES), before[3])
    assert_native(model)
    assert type(accelerate(model, dropout=False)) is Net


def test_what_is_left_alone_is_reported_with_the_reason(caplog):
    layers = (
        theirs.GCNConv(4, 4),
        Doubling(4, 4),
        theirs.ChebConv(4, 4, 2),
        theirs.SAGEConv(4, 4, "std"),
    )
    model = accelerate(torch.nn.ModuleList(layers))
    assert type(model[1]) is Doubling
    assert report(model).accelerated == ["0"]
    assert caplog.messages == [
        "nearhop runs 1 of 4 layers.\n"
        "  1: Doubling is a subclass, which may compute something else\n"
        "  2: nearhop has no ChebConv\n"
        "  3: its aggr is not one of sum, mean, max and min"
    ]
    model[0](X.expand(2, 12, 4), EDGES)
    assert report(model).left_alone["0"] == "x is not a plain, dense matrix"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m: m.register_message_forward_hook(lambda _, __, out: 2 * out), "has a hook"),
        (lambda m: m.register_propagate_forward_hook(lambda _, __, out: out + 1), "has a hook"),
        (lambda m: m.lin_l.register_forward_hook(lambda _, __, out: -out), "layers has a hook"),
        (lambda m: m.aggr_module.register_forward_hook(lambda _, __, out: -out), "aggregation"),
        (lambda m: prune.l1_unstructured(m.lin_l, "weight", 0.5), "layers has a hook"),
        (lambda m: parametrizations.weight_norm(m.lin_r), "parametrized"),
        (lambda m: setattr(m, "lin_r", torch.nn.Linear(4, 3)), "given a bias"),
        (
            lambda m: setattr(m.lin_r, "forward", lambda x: x[:, :3] * m.lin_r.weight[:, 0]),
            "replaced",
        ),
        (lambda m: setattr(m, "message", lambda x_j: x_j.sin()), "replaced"),
        (lambda m: setattr(m, "propagate", lambda *_, x, **__: x[0]), "replaced"),
    ],
)
def test_a_layer_that_is_observed_or_altered_takes_pygs_path(change, reason):
    reference, layer = twins(theirs.SAGEConv(4, 3))
    for model in (reference, layer):
        torch.manual_seed(0)
        change(model)
    torch.testing.assert_close(results_of(layer), results_of(reference))
    assert reason in layer.fallback_reason


def test_a_subclass_of_ours_keeps_its_own_message():
    layer = OurDoubling(4, 3, root_weight=False, bias=False)
    plain = ours.SAGEConv(4, 3, root_weight=False, bias=False)
    plain.load_state_dict(layer.state_dict())
    torch.testing.assert_close(layer(X, EDGES), 2 * plain(X, EDGES))
    assert (plain.fallback_reason, "replaced" in layer.fallback_reason) == (None, True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GCNConv", {}),
        ("SGConv", {}),
        ("SAGEConv", {}),
        ("GraphConv", {}),
        ("GATConv", {"residual": True, "edge_dim": -1}),
        ("GATv2Conv", {"residual": True, "edge_dim": -1}),
        ("TransformerConv", {"beta": True, "edge_dim": -1}),
    ],
)
def test_lazy_sizes_get_pygs_weights_even_inside_a_checkpoint(name, options):
    arguments, results = (X, EDGES, X[EDGES[0], :2])[: 2 + bool(options)], []
    size = -1 if name in ("GCNConv", "SGConv") else (-1, -1)
    for library in (theirs, ours):
        torch.manual_seed(0)
        layer = getattr(library, name)(size, 4, **options)
        out = checkpoint(layer, *arguments, use_reentrant=False)
        results.append((out, torch.autograd.grad(out.sin().sum(), list(layer.parameters()))))
    torch.testing.assert_close(*results)
    loaded = getattr(ours, name)(size, 4, **options)
    loaded.load_state_dict(layer.state_dict())
    torch.testing.assert_close(loaded(*arguments), out)
    assert (layer.fallback_reason, loaded.fallback_reason) == (None, None)


@pytest.mark.parametrize("step", ["message", "forward"])
def test_a_patch_to_pygs_class_is_noticed(step, monkeypatch):
    def message(self, x_j, edge_weight):
        return 2 * x_j

    reference, layer = twins(theirs.LGConv())
    patches = {"message": message, "forward": lambda self, x, *_: -x}
    monkeypatch.setattr(theirs.LGConv, step, patches[step])
    torch.testing.assert_close(layer(X, EDGES), reference(X, EDGES))


def test_copies_of_different_sequentials_stay_different():
    for depth in (1, 2):
        steps = [(theirs.GCNConv(4, 4), "x, e -> x") for _ in range(depth)]
        reference, model = twins(theirs.Sequential("x, e", steps))
        torch.testing.assert_close(pickle.loads(pickle.dumps(model))(X, EDGES), reference(X, EDGES))


def test_an_exported_model_has_only_torchs_operators():
    reference, model = twins()
    program = torch.export.export(model, (X, EDGES))
    assert "nearhop.forward" not in program.graph_module.code
    torch.testing.assert_close(program.module()(X + 1, EDGES), reference(X + 1, EDGES))


def test_a_decelerated_model_has_second_derivatives():
    def curvature(model):
        x = X.clone().requires_grad_()
        (force,) = torch.autograd.grad(model(x, EDGES).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(force.square().sum(), x)

    reference, model = twins()
    with pytest.raises(RuntimeError, match=r"no second derivative.*decelerate"):
        curvature(model)
    torch.testing.assert_close(curvature(ours.decelerate(model)), curvature(reference))
    accelerate(model)(X, EDGES)
    assert_native(model)


def test_a_reversible_block_may_free_our_output():
    block = theirs.GroupAddRev(theirs.SAGEConv(2, 2), num_groups=2)
    steps = [(theirs.GCNConv(4, 4), "x, e -> x"), (block, "x, e -> x")]
    grads = []
    for model in twins(theirs.Sequential("x, e", steps)):
        model(X, EDGES).sin().sum().backward()
        grads.append([parameter.grad for parameter in model.parameters()])
    torch.testing.assert_close(*grads)


def test_a_residual_may_be_added_in_place_wherever_pyg_allows():
    def grad(layer, *arguments):
        x = X.clone().requires_grad_()
        hidden = x + 1
        hidden += layer(hidden, EDGES, *arguments)[:, :1]
        return torch.autograd.grad(hidden.sin().sum(), x)

    gine, sg = twins(theirs.GINEConv(torch.nn.Linear(4, 4))), twins(theirs.SGConv(4, 1))
    torch.testing.assert_close(*(grad(layer, X[EDGES[0]]) for layer in gine))
    torch.testing.assert_close(*map(grad, sg))


def test_to_hetero():
    kinds = [("a", "to", "b"), ("b", "to", "a"), ("a", "to", "a")]
    x = {"a": X, "b": X[:7] + 1}
    edges = {kind: EDGES % torch.tensor([[len(x[kind[0]])], [len(x[kind[2]])]]) for kind in kinds}
    reference = theirs.to_hetero(Net(), (list(x), kinds))
    after = accelerate(copy.deepcopy(reference))
    for model in (after, theirs.to_hetero(accelerate(Net()), (list(x), kinds))):
        model.load_state_dict(reference.state_dict())
        torch.testing.assert_close(copy.deepcopy(model)(x, edges), reference(x, edges))
        torch.testing.assert_close(model(x, edges), reference(x, edges))
        assert_native(model)


@pytest.mark.parametrize("algorithm", [lambda: GNNExplainer(epochs=3), AttentionExplainer])
def test_the_explainers(algorithm):
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    masks, models = [], twins()
    for model in models:
        torch.manual_seed(0)
        explainer = Explainer(model, algorithm(), "model", config, edge_mask_type="object")
        masks.append(explainer(X, EDGES, index=1).edge_mask)
    torch.testing.assert_close(*masks)
    assert masks[0].count_nonzero() > 0
    models[1](X, EDGES)
    assert_native(models[1])


@pytest.mark.parametrize(
    "make",
    [
        lambda: theirs.GCN(4, 8, 2, 3, jk="cat"),
        lambda: theirs.GAT(4, 8, 2, 3, heads=2, v2=True),
        lambda: theirs.GIN(4, 8, 2, 3, norm="layer_norm"),
        lambda: theirs.Sequential("x, e", [(theirs.GCNConv(4, 3), "x, e -> x"), torch.nn.ReLU()]),
        Net,
    ],
)
def test_a_model_survives_pickling_and_copying(make):
    reference, model = twins(make())
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    for twin in (
        model,
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        torch.load(file, weights_only=False),
    ):
        assert hasattr(twin, "_plain_class")
        torch.testing.assert_close(results_of(twin), results_of(reference))
        assert_native(twin)


def test_torchscript_and_tracing_get_pygs_layers():
    reference, model = twins(theirs.GraphSAGE(4, 4, 2))
    other = EDGES.flip(0)
    for frozen in (torch.jit.trace(model, (X, EDGES)), torch.jit.script(model)):
        torch.testing.assert_close(frozen(X + 1, other), reference(X + 1, other))


def test_torch_func_takes_pygs_path():
    reference, model = twins()
    grads = [torch.func.grad(lambda x, m=m: m(x, EDGES).sin().sum())(X) for m in (model, reference)]
    torch.testing.assert_close(*grads)


class Everything(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.plain = torch.nn.ModuleList(
            [
                theirs.SAGEConv(4, 4),
                theirs.GATv2Conv(4, 2, 2),
                theirs.GINConv(torch.nn.Linear(4, 4)),
            ]
        )
        self.weighted = torch.nn.ModuleList(
            [
                theirs.GCNConv(4, 4),
                theirs.GraphConv(4, 4),
                theirs.SGConv(4, 4, 2),
                theirs.APPNP(2, 0.1),
                theirs.LGConv(),
            ]
        )
        self.with_attr = torch.nn.ModuleList(
            [
                theirs.GATConv(4, 4, 2, False, edge_dim=4),
                theirs.TransformerConv(4, 2, 2, beta=True, edge_dim=4),
                theirs.GINEConv(torch.nn.Linear(4, 4), train_eps=True),
            ]
        )
        self.deep, self.typed = theirs.GCN2Conv(4, 0.1, 0.5, 1), theirs.RGCNConv(4, 5, 2)
        self.scale = torch.nn.Parameter(torch.ones(1))

    def forward(self, x, edge_index):
        weight, attr, start = edge_index[0].double() + 1, x[edge_index[1]], x
        for layer in self.plain:
            x = layer(x, edge_index).tanh()
        for layer in self.weighted:
            x = layer(layer(x, edge_index, weight), edge_index, weight * self.scale).tanh()
        for layer in self.with_attr:
            x = layer(x, edge_index, attr).tanh()
        return self.typed(self.deep(x, start, edge_index), edge_index, edge_index[0] % 2)


def test_every_layer_compiles_whole_and_once_for_graphs_of_any_size():
    torch.compiler.reset()
    reference, model = twins(Everything().double())
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    for nodes, edges in ((12, 40), (9, 31)):
        earlier = len(graphs)
        arguments = X[:nodes].double(), EDGES[:, :edges] % nodes
        torch.testing.assert_close(
            results_of(compiled, *arguments), results_of(reference, *arguments)
        )
    assert len(graphs) == earlier
    assert sum("nearhop.forward" in str(node.target) for node in graphs[-1].graph.nodes) == 18


def test_under_autocast_layers_compute_in_float32():
    reference, model = twins()
    with torch.autocast("cpu", torch.bfloat16):
        found = results_of(model, X.bfloat16(), EDGES)
    torch.testing.assert_close(found, results_of(reference, X.bfloat16().float(), EDGES))
    assert_native(model)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_a_layer_repeats_its_dropout(use_reentrant):
    layer, grads = ours.GATConv(4, 3, dropout=0.5), []
    for run in (
        layer,
        lambda *arguments: checkpoint(layer, *arguments, use_reentrant=use_reentrant),
    ):
        torch.manual_seed(0)
        layer.zero_grad()
        run(X.clone().requires_grad_(), EDGES).square().sum().backward()
        grads.append([parameter.grad for parameter in layer.parameters()])
    torch.testing.assert_close(*grads)


def train_as_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/group", world_size=2, rank=rank)
    reference, model = twins()
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    graphs = EDGES[:, :25], EDGES[:, 25:]
    sum(reference(X, edges).sin().sum() / 2 for edges in graphs).backward()
    for _ in range(2):
        model.zero_grad()
        parallel(X, graphs[rank]).sin().sum().backward()
    torch.testing.assert_close(*([p.grad for p in m.parameters()] for m in (model, reference)))
    assert_native(model)


def test_distributed_data_parallel_averages_the_gradients(tmp_path):
    # torch cannot fork a process that has run a backward pass.
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([sys.executable, __file__, tmp_path], env=environment, check=True, timeout=300)


class Dropping(torch.nn.Module):
    def __init__(self, run=lambda function, x: function(x)):
        super().__init__()
        self.conv, self.drop, self.run = theirs.LGConv(), torch.nn.Dropout(0.25), run

    def forward(self, data):
        return self.run(self.drop, data.x)


def large_data():
    return Data(x=torch.ones(_between_layers.MIN_ELEMENTS // 8, 8, requires_grad=True))


def seeded(model, data):
    torch.manual_seed(0)
    return model(data)


def test_a_large_dropout_runs_in_the_engine_and_is_its_own_gradient():
    (reference, model), data = twins(Dropping()), large_data()
    out = seeded(model, data)
    assert torch.equal(out, seeded(model, data))
    assert not torch.equal(out, seeded(reference, data))
    assert not torch.equal(out, model(data))
    assert out.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (out == 0).float().mean() == pytest.approx(0.25, abs=0.005)
    (grad,) = torch.autograd.grad(out.square().sum() / 2, data.x, create_graph=True)
    torch.testing.assert_close((grad, *torch.autograd.grad(grad.sum(), data.x)), (out * out,) * 2)
    assert model.eval()(data) is data.x


@pytest.mark.parametrize("relu", [functional.relu, torch.relu, torch.Tensor.relu, torch.nn.ReLU()])
def test_a_large_relu_is_torchs_in_the_engines_memory(relu):
    x = torch.randn_like(large_data().x)
    x[0, :3] = torch.tensor([0, torch.nan, -torch.inf])
    x.requires_grad_()

    def results(model):
        out = model(Data(x=x))
        (first,) = torch.autograd.grad(out, x, x.detach().cos(), retain_graph=True)
        (grad,) = torch.autograd.grad(out.pow(3).sum(), x, create_graph=True)
        return out, first, grad, *torch.autograd.grad(grad.sum(), x)

    expected, found = map(results, twins(Dropping(lambda _, x: relu(x))))
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
    assert not any(tensor.untyped_storage().resizable() for tensor in found[:2])


def test_small_dropouts_and_those_turned_off_keep_torchs_masks():
    (reference, model), small, large = twins(Dropping()), Data(x=torch.ones(9000, 2)), large_data()
    assert torch.equal(seeded(model, small), seeded(reference, small))
    assert torch.equal(seeded(accelerate(model, dropout=False), large), seeded(reference, large))


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("part", ["inside", "whole", "both"])
def test_a_checkpointed_dropout_has_one_mask_in_both_passes(part, use_reentrant):
    def checkpointed(function, x):
        return checkpoint(function, x, use_reentrant=use_reentrant)

    model, x = accelerate(Dropping() if part == "whole" else Dropping(checkpointed)), large_data().x
    out = model(Data(x=x)) if part == "inside" else checkpointed(lambda x: model(Data(x=x)), x)
    out.sum().backward()
    assert torch.equal(x.grad, out)


def test_an_interrupted_model_leaves_torch_as_it_was():
    def interrupt(*_):
        raise KeyboardInterrupt

    data = large_data()
    expected = seeded(functional.dropout, data.x)
    with pytest.raises(KeyboardInterrupt):
        accelerate(Dropping(interrupt))(data)
    assert torch.equal(seeded(functional.dropout, data.x), expected)
    assert not torch.overrides.has_torch_function((data.x,))


if __name__ == "__main__":
    torch.multiprocessing.start_processes(train_as_rank, (sys.argv[1],), 2, start_method="fork")
