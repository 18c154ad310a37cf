"""What accelerate() swaps, and when a layer takes our path or PyG's."""

import pytest
import torch
import torch_geometric.nn as theirs
from accelerate_support import EDGES, Net, X, assert_native, results_of, twins
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

import nearhop.pyg as ours
from nearhop.pyg import accelerate, report

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


class Doubling(theirs.GCNConv):
    def message(self, x_j, edge_weight):
        return 2 * super().message(x_j, edge_weight)


class OurDoubling(ours.SAGEConv):
    def message(self, x_j: torch.Tensor) -> torch.Tensor:
        return 2 * x_j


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


def test_a_residual_may_be_added_in_place_wherever_pyg_allows():
    def grad(layer, *arguments):
        x = X.clone().requires_grad_()
        hidden = x + 1
        hidden += layer(hidden, EDGES, *arguments)[:, :1]
        return torch.autograd.grad(hidden.sin().sum(), x)

    gine, sg = twins(theirs.GINEConv(torch.nn.Linear(4, 4))), twins(theirs.SGConv(4, 1))
    torch.testing.assert_close(*(grad(layer, X[EDGES[0]]) for layer in gine))
    torch.testing.assert_close(*map(grad, sg))
