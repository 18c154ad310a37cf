"""PyG's own layers, and awkward ones of users, on our MessagePassing beside PyG's."""

import copy
import pickle

import pytest
import torch
import torch_geometric as pyg
from message_support import (
    EDGES,
    NODES,
    WIDTH,
    Anything,
    anything,
    check,
    gate,
    noted_paths,
    plain,
    random_edges,
    rebased,
    results,
    values,
    weighted,
)
from torch import Tensor
from torch.nn import BatchNorm1d, Dropout, LayerNorm, Linear, ReLU, Sequential, Tanh
from torch.nn import functional as F
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint
from torch_geometric import nn
from torch_geometric.utils import softmax

from nearhop.pyg import (
    MessagePassing,
    NeighborLoader,
    _between_layers,
    _message_passing,
    accelerate,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
paths = pytest.fixture(noted_paths, autouse=True, name="paths")


def mlp(inputs, outputs=WIDTH, *middle):
    return Sequential(Linear(inputs, 6), *middle, Tanh(), Linear(6, outputs))


def with_features():
    return *plain(), values(EDGES, 3)


def bipartite():
    return (values(NODES, WIDTH), values(20, WIDTH)), random_edges(NODES, 20)


def placed():
    return values(NODES, WIDTH), values(NODES, 3), random_edges()


def batched():
    return values(3, NODES, WIDTH), *weighted()[1:]


W = WIDTH
PYGS_LAYERS = {
    "GCNConv": (lambda: nn.GCNConv(W, 4), weighted, "spmm"),
    "GCNConv, a batch of features": (lambda: nn.GCNConv(W, 4), batched, "spmm"),
    "GCNConv, flipped": (lambda: nn.GCNConv(W, 4, flow="target_to_source"), weighted, "spmm"),
    "SAGEConv": (lambda: nn.SAGEConv(W, 4), bipartite, "spmm"),
    "GraphConv, min": (lambda: nn.GraphConv(W, 4, aggr="min"), weighted, "spmm"),
    "GatedGraphConv": (lambda: nn.GatedGraphConv(W, 2), weighted, "spmm"),
    "ChebConv": (lambda: nn.ChebConv(W, 4, 3), weighted, "spmm"),
    "GATConv": (lambda: nn.GATConv(W, 4, heads=3, dropout=0.5), plain, "spmm"),
    "GATv2Conv": (lambda: nn.GATv2Conv(W, 4, heads=2), bipartite, "spmm"),
    "FAConv": (lambda: nn.FAConv(W), lambda: (values(NODES, W), *plain()), "spmm"),
    "GeneralConv": (lambda: nn.GeneralConv(W, 4, heads=2), plain, "spmm"),
    "EdgeConv": (lambda: nn.EdgeConv(mlp(2 * W)), plain, "linears"),
    "EdgeConv, mean": (lambda: nn.EdgeConv(mlp(2 * W), aggr="mean"), bipartite, "linears"),
    "EdgeConv, flipped": (
        lambda: nn.EdgeConv(mlp(2 * W), flow="target_to_source"),
        plain,
        "linears",
    ),
    "EdgeConv, LayerNorm": (lambda: nn.EdgeConv(mlp(2 * W, 4, LayerNorm(6))), plain, "linears"),
    "EdgeConv, BatchNorm at rest": (
        lambda: nn.EdgeConv(mlp(2 * W, 4, BatchNorm1d(6), ReLU(inplace=True)), "add").eval(),
        plain,
        "linears",
    ),
    "EdgeConv, a batch of features": (
        lambda: nn.EdgeConv(mlp(2 * W)),
        lambda: batched()[:2],
        "blocks",
    ),
    "CGConv": (lambda: nn.CGConv(W, 3, batch_norm=True), with_features, "linears"),
    "NNConv": (lambda: nn.NNConv(W, 4, mlp(3, W * 4)), with_features, "blocks"),
    "GINEConv": (lambda: nn.GINEConv(mlp(W), edge_dim=3), with_features, "blocks"),
    "GMMConv": (lambda: nn.GMMConv(W, 4, 3, 2), with_features, "blocks"),
    "PointNetConv": (lambda: nn.PointNetConv(mlp(W + 3), mlp(W)), placed, "linears"),
    "PointGNNConv": (lambda: nn.PointGNNConv(mlp(W, 3), mlp(W + 3), mlp(W)), placed, "linears"),
    "ResGatedGraphConv": (lambda: nn.ResGatedGraphConv(W, 4), bipartite, "blocks"),
    "ResGatedGraphConv, edge_dim": (
        lambda: nn.ResGatedGraphConv(W, 4, edge_dim=3),
        with_features,
        "linears",
    ),
    "FeaStConv": (lambda: nn.FeaStConv(W, 4, heads=2), plain, "linears"),
    "FiLMConv": (lambda: nn.FiLMConv(W, 4), plain, "blocks"),
    "LEConv": (lambda: nn.LEConv(W, 4), weighted, "blocks"),
    "EdgeConv, BatchNorm": (
        lambda: nn.EdgeConv(mlp(2 * W, 4, BatchNorm1d(6))),
        plain,
        "batch norm",
    ),
    "AGNNConv": (nn.AGNNConv, plain, "may mix edges"),
    "TransformerConv": (lambda: nn.TransformerConv(W, 4, 2), plain, "may mix edges"),
    "GENConv": (lambda: nn.GENConv(W, W), plain, "its aggr"),
    "SAGEConv, two aggregators": (lambda: nn.SAGEConv(W, 4, ["mean", "max"]), plain, "its aggr"),
    "EGConv": (lambda: nn.EGConv(W, 8), plain, "aggregate() is overridden"),
    "GCNConv, decomposed": (
        lambda: nn.GCNConv(W, 4, decomposed_layers=2),
        plain,
        "decomposed_layers",
    ),
    "SAGEConv, a flipped pair": (
        lambda: nn.SAGEConv(W, 4, flow="target_to_source"),
        lambda: ((values(NODES, W), values(NODES, W)), random_edges()),
        "a pair",
    ),
    "SAGEConv, a sparse matrix": (
        lambda: nn.SAGEConv(W, 4),
        lambda: (values(NODES, W), torch.eye(NODES).roll(1, 0).double().to_sparse()),
        "sparse matrix",
    ),
    "EdgeConv, an EdgeIndex": (
        lambda: nn.EdgeConv(mlp(2 * W)),
        lambda: (values(NODES, W), pyg.EdgeIndex(random_edges(), sparse_size=(NODES, NODES))),
        "linears",
    ),
}


@pytest.mark.parametrize("name", PYGS_LAYERS)
def test_pygs_layers_give_their_own_results_on_our_base_class(name, paths):
    make, arguments, expected = PYGS_LAYERS[name]
    check(make(), arguments(), expected, paths)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        return x if scale is None else x * scale

    @staticmethod
    def backward(ctx, grad):
        return -grad, None


def in_place(layer, a):
    a.x_j += a.x_i
    a.x_j[:, :2] = a.s_j
    return a.x_j.relu_()


def stores_attention(layer, a):
    layer.alpha = softmax(a.s_j + a.s_i, a.index, num_nodes=a.size_i)
    return F.dropout(layer.alpha, 0.5) * a.x_j


def stores_rows(layer, a):
    layer.rows = a.x_j
    return a.x_j


def anneals(layer, a):
    layer.step += 1
    return (a.x_j - a.x_i) / layer.step


def swallows_errors(layer, a):
    try:
        return a.x_j.exp()
    except Exception:
        return a.x_j


def heads(a):
    return a.x_j.view(-1, 2, 4)


def two(a):
    return torch.cat([a.s_j, a.w[:, None]], dim=1)


MIXES = "may mix edges"
MESSAGES = {
    "a copy": (lambda m, a: a.x_j, "spmm"),
    "degrees at both ends": (lambda m, a: a.s_i * a.x_j * a.s_j, "spmm"),
    "a quotient": (lambda m, a: 0.5 * a.x_j / (a.w.view(-1, 1) + a.power), "spmm"),
    "a mask": (lambda m, a: a.x_j * a.flag_j, "spmm"),
    "heads": (lambda m, a: (heads(a) * two(a).unsqueeze(-1)).flatten(1) * a.s_i, "spmm"),
    "a linear layer": (lambda m, a: m.lin(a.x_j).tanh() * m.gain * a.w.unsqueeze(1), "spmm"),
    "stored attention": (stores_attention, "spmm"),
    "a weight normalised over all": (lambda m, a: a.x_j * (a.w / a.w.sum())[:, None], "spmm"),
    "a wide weight": (lambda m, a: a.x_j * m.table(a.kind), "blocks"),
    "a weight on the last axis": (
        lambda m, a: (a.x_j.view(-1, 4, 2) * two(a).unsqueeze(1)).view(-1, W),
        "blocks",
    ),
    "a weight before a bias": (lambda m, a: m.lin(a.x_j * a.s_j), "blocks"),
    "the destination": (lambda m, a: a.x_i * a.s_j, "blocks"),
    "every type": (
        lambda m, a: torch.where(a.flag_j, a.x_j**a.power, m.table(a.kind) * a.s_j * a.w[:, None]),
        "blocks",
    ),
    "a look-up": (lambda m, a: a.all[a.index] - a.x_j, "blocks"),
    "a cosine": (lambda m, a: F.cosine_similarity(a.x_i, a.x_j)[:, None] * a.x_j, "blocks"),
    "a softmax over heads": (lambda m, a: heads(a).softmax(1).reshape(-1, W), "blocks"),
    "ones": (lambda m, a: a.x_j + torch.ones(len(a.x_j), 1) + m.gain.expand_as(a.x_j), "blocks"),
    "edits in place": (in_place, "blocks"),
    "a custom gradient": (lambda m, a: Reversed.apply(a.x_j, 2.0), "blocks"),
    "a custom gradient alone": (lambda m, a: Reversed.apply(a.x_j, None), "blocks"),
    "no gradient": (lambda m, a: torch.no_grad()(torch.mul)(a.x_j, 2) * m.gain, "blocks"),
    "swallowed errors": (swallows_errors, "blocks"),
    "a joined sum": (
        lambda m, a: m.wide(torch.cat([a.x_i, a.s_j, a.x_j - (a.x_i + a.x_i), two(a)], 1)).relu_(),
        "linears",
    ),
    "a gate": (lambda m, a: m.lin(a.x_i + a.x_j).sigmoid() * a.x_j + m.lin(a.x_i), "linears"),
    "a sum used twice": (lambda m, a: m.lin(d := a.x_j - a.x_i) * d, "linears"),
    "a computed weight": (lambda m, a: F.linear(a.x_j - a.x_i, m.lin.weight.tanh()), "blocks"),
    "an edit after a sum": (
        lambda m, a: m.lin([a.x_j - a.x_i, a.x_j.mul_(2)][0]) + a.x_j,
        "blocks",
    ),
    "an edit before a layer": (lambda m, a: m.lin([a.x_j, a.x_j.mul_(a.s_i)][0]), "blocks"),
    "a frozen layer": (lambda m, a: torch.no_grad()(m.lin)(a.x_j - a.x_i) * a.x_j, "blocks"),
    "a reversed sum": (lambda m, a: m.lin(Reversed.apply(a.x_j - a.x_i, None)), "blocks"),
    "a faint mean": (lambda m, a: a.x_j + 1e-4 * a.x_j.mean(0), MIXES),
    "a rare clamp": (lambda m, a: a.x_j / a.x_j.abs().max().clamp(min=3), MIXES),
    "a branch": (lambda m, a: a.x_j if a.x_j.max() < 3 else a.x_i, MIXES),
    "a softmax over all": (lambda m, a: a.x_j.softmax(0), MIXES),
    "a running sum": (lambda m, a: a.x_j.cumsum(0), MIXES),
    "the position": (lambda m, a: a.x_j + torch.arange(len(a.x_j))[:, None], MIXES),
    "a scrambling view": (lambda m, a: a.x_j.view(W, -1).t(), MIXES),
    "a covariance": (lambda m, a: a.x_j @ (a.x_j.t() @ a.x_i), MIXES),
    "an index of all nodes": (lambda m, a: a.x_j[a.index % 5], MIXES),
    "NumPy": (lambda m, a: a.x_j - torch.tensor(a.x_j.detach().numpy()[::-1].copy()), MIXES),
    "the count": (lambda m, a: a.x_j + 1e-3 / a.x_j.size(0), "number of edges"),
    "a hidden tensor of edges": (lambda m, a: a.x_j + m.per_edge[:, None], "fails on a part"),
    "stored rows": (stores_rows, "stores something"),
    "a counter": (anneals, "stores something"),
    "a buffer": (lambda m, a: a.x_j * m.seen.add_(1), "in place"),
}


@pytest.mark.parametrize("name", MESSAGES)
def test_any_message_gives_pygs_result(name, paths):
    function, expected = MESSAGES[name]
    check(Anything(function, aggr="mean"), anything(), expected, paths)


def test_looking_for_a_formula_changes_no_result(paths, monkeypatch):
    monkeypatch.setattr(_message_passing, "FEWEST_FOR_FORMULAS", 0)
    cases = [(Anything(function, aggr="mean"), anything) for function, _ in MESSAGES.values()]
    cases += [(Anything(gate, aggr="max"), anything)]
    for layer, make_arguments in cases:
        ours, arguments = rebased(layer.double()), make_arguments()
        torch.testing.assert_close(results(ours, arguments), results(layer, arguments))
    assert paths.count("formula") == 1  # "the destination"


def test_what_a_message_stores_is_of_all_the_edges(paths):
    layer = Anything(stores_attention)
    torch.testing.assert_close(check(layer, anything(), "spmm", paths).alpha, layer.alpha)


def test_a_message_may_change_its_form_between_calls(paths):
    theirs, arguments = Anything(None).double(), anything()
    ours = rebased(theirs)
    for name in ("a copy", "a cosine", "a faint mean", "heads"):
        ours.function = theirs.function = MESSAGES[name][0]
        torch.testing.assert_close(results(ours, arguments), results(theirs, arguments))
    assert paths == ["spmm", "blocks", "spmm"]


def test_a_nan_at_a_node_that_sends_nothing_reaches_no_gradient(paths):
    arguments = anything()
    arguments[0].data[-1] = torch.nan
    check(Anything(lambda m, a: m.lin(a.x_j)), arguments, "blocks", paths)


def test_a_call_that_turns_out_to_be_no_product_has_its_effects_once(paths):
    def counts(layer, a):
        layer.step += 1
        return F.dropout(a.s_j, 0.5) * layer.lin(a.x_j) / layer.step

    arguments = anything()
    arguments[0].data[-1] = torch.nan
    assert check(Anything(counts), arguments, "stores something", paths).step == 3


class Tutorial(MessagePassing):
    def __init__(self, **options):
        super().__init__(**options)
        self.mlp = mlp(2 * W, W, Dropout(0.0))

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.propagate(edge_index, x=x)

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return self.mlp(torch.cat([x_i, x_j], dim=-1))


def by_hand(layer, x, edge_index):
    src, dst = edge_index
    return torch.zeros_like(x).index_add(0, dst, layer.message(x[dst], x[src]))


def floats():
    return torch.randn(NODES, W, requires_grad=True), random_edges()


def assert_close(a, b):
    torch.testing.assert_close(a, b, rtol=1e-4, atol=1e-4)


def test_no_call_of_message_sees_more_than_a_block():
    sizes = []

    class Watched(Tutorial):
        def message(self, x_i, x_j):
            sizes.append(len(x_j))
            return super().message(x_i, x_j)

    Watched()(*floats()).sum().backward()
    assert max(sizes) == 256


def test_dropout_has_one_mask_in_both_passes_even_if_the_layer_changes_in_between():
    layer = rebased(Anything(lambda m, a: F.dropout(a.x_j, 0.5, m.training)))
    x, edge_index, s, w = anything()
    out = layer(x, edge_index, 0 * s, w)
    layer.eval()
    (grad,) = torch.autograd.grad(out.sum(), x)
    assert layer.fallback_reason is None
    torch.testing.assert_close((grad * x).sum(), out.sum())
    assert not torch.allclose(out, layer(x, edge_index, 0 * s, w))


def test_dropout_has_one_mask_in_an_accelerated_model(monkeypatch):
    monkeypatch.setattr(_between_layers, "MIN_ELEMENTS", 0)

    class Model(torch.nn.Sequential):
        def forward(self, *arguments):
            return self[0](*arguments)

    model = accelerate(Model(rebased(Anything(lambda m, a: F.dropout(a.x_j, 0.5)))))
    x, edge_index, s, w = anything()
    out = model(x, edge_index, 0 * s, w)
    assert model[0].fallback_reason is None
    torch.testing.assert_close((torch.autograd.grad(out.sum(), x)[0] * x).sum(), out.sum())


def test_a_heterogeneous_model_trains_on_our_loaders_batches(paths):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.SAGEConv(-1, 4)

        def forward(self, x, edge_index):
            return self.conv(x, edge_index)

    data = pyg.data.HeteroData()
    data["a"].x, data["b"].x = torch.randn(NODES, W), torch.randn(20, 5)
    data["a", "to", "b"].edge_index = random_edges(NODES, 20)
    data["b", "to", "a"].edge_index = random_edges(20, NODES)
    (batch,) = NeighborLoader(data, [-1, -1], "a", batch_size=NODES)
    outputs = []
    for convert in (copy.deepcopy, rebased):
        torch.manual_seed(0)
        model = Model()
        model.conv = convert(model.conv)
        model = nn.to_hetero(model, data.metadata())
        outputs.append([model(batch.x_dict, batch.edge_index_dict) for _ in range(2)])
    assert_close(*outputs)
    assert paths == ["spmm"] * 2


def test_parameters_that_are_swapped_for_one_call_get_its_gradients():
    layer, other, arguments = Tutorial(), Tutorial(), floats()
    out = torch.func.functional_call(layer, dict(other.named_parameters()), arguments)
    assert layer.fallback_reason is None
    assert_close(
        torch.autograd.grad(out.sum(), other.parameters()),
        torch.autograd.grad(by_hand(other, *arguments).sum(), other.parameters()),
    )


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("name", ["stored attention", "a cosine", "a gate"])
def test_checkpointing_changes_no_gradient(name, use_reentrant):
    def gradient(run):
        torch.manual_seed(2)
        layer, arguments = rebased(Anything(MESSAGES[name][0]).double()), anything()
        run(layer, *arguments).square().sum().backward()
        assert layer.fallback_reason is None
        return arguments[0].grad

    torch.testing.assert_close(
        gradient(lambda *call: checkpoint(*call, use_reentrant=use_reentrant)),
        gradient(lambda layer, *arguments: layer(*arguments)),
    )


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", ["heads", "every type", "a joined sum"])
def test_inference_takes_our_paths(name, mode):
    theirs = Anything(MESSAGES[name][0]).double()
    ours = rebased(theirs)
    with mode():
        arguments = anything()
        torch.testing.assert_close(ours(*arguments), theirs(*arguments))
    assert ours.fallback_reason is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_takes_our_path(duplicate, paths):
    layer, arguments = Tutorial(), floats()
    assert_close(layer(*arguments), duplicate(layer)(*arguments))
    assert paths == ["linears"] * 2


def test_hooks_and_explanations_see_every_edge_once(paths):
    layer, arguments, sizes = Tutorial(), floats(), []
    for register in (layer.register_message_forward_hook, layer.mlp[0].register_forward_hook):
        with register(lambda module, inputs, out: sizes.append(len(out))):
            layer(*arguments)
    assert sizes == [EDGES] * 2
    pyg.explain.algorithm.utils.set_masks(layer, torch.zeros(EDGES), arguments[1])
    assert_close(layer(*arguments), by_hand(layer, *arguments) / 2)
    assert not paths
    pyg.explain.algorithm.utils.clear_masks(layer)
    layer(*arguments)
    assert paths == ["linears"]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("how", ["compile", "script", "trace", "vmap"])
def test_transformed_layers_give_pygs_result(how):
    layer, (x, edge_index) = Tutorial(), floats()
    transformed = {
        "compile": lambda: torch.compile(layer, backend="eager", fullgraph=True),
        "script": lambda: torch.jit.script(layer),
        "trace": lambda: torch.jit.trace(layer, floats()),
        "vmap": lambda: lambda x, edges: torch.vmap(layer, (0, None))(x[None], edges)[0],
    }[how]()
    assert_close(transformed(x, edge_index), by_hand(layer, x, edge_index))


@pytest.mark.parametrize("name", ["GCNConv", "GATConv", "ResGatedGraphConv", "NNConv"])
@pytest.mark.parametrize("is_autocast", [False, True])
def test_16_bit_messages_have_pygs_types(name, is_autocast, paths, monkeypatch):
    monkeypatch.setattr(_message_passing, "FEWEST_FOR_FORMULAS", 0)
    monkeypatch.setattr(_message_passing, "FEWEST_TO_SAVE_MEMORY", 0)
    make, make_arguments, _ = PYGS_LAYERS[name]
    layer, given = make().double().eval(), make_arguments()
    exact, dtype = results(layer, given), torch.float32 if is_autocast else torch.bfloat16
    lowered = tree_map_only(Tensor, lambda x: x.to(dtype) if x.requires_grad else x, given)
    with torch.autocast("cpu", enabled=is_autocast):
        found = results(rebased(layer.to(dtype)), lowered)
        assert found[0].dtype == layer(*lowered).dtype
    assert paths == [{"ResGatedGraphConv": "formula", "NNConv": "blocks"}.get(name, "spmm")]
    for ours, expected in zip((found[0], *found[1]), (exact[0], *exact[1]), strict=True):
        assert (ours - expected).norm() <= 0.08 * expected.norm()


def test_other_types_take_pygs_path():
    bare, (_, edge_index) = MessagePassing(), floats()
    counts = bare.propagate(edge_index, x=torch.ones(NODES, 1, dtype=torch.long))
    assert torch.equal(counts[:, 0], edge_index[1].bincount(minlength=NODES))


def test_an_overridden_propagate_and_a_size_are_kept(paths):
    class Doubled(MessagePassing):
        def propagate(self, edge_index, size=None, **given):
            return 2 * super().propagate(edge_index, size, **given)

    class Child(Doubled):
        pass

    x, edge_index = floats()
    expected = torch.zeros(60, W).index_add(0, edge_index[1], 2 * x[edge_index[0]])
    for cls in (Doubled, Child):
        assert_close(cls().propagate(edge_index, (NODES, 60), x=x), expected)
    assert paths == ["spmm"] * 2


def test_bad_input_gets_pygs_errors():
    layer, (x, edge_index) = Tutorial(), floats()
    with pytest.raises(IndexError, match="larger than 9"):
        layer(x[:10], edge_index)
    edge_index[0, 1] = -1
    with pytest.raises(IndexError, match="negative"):
        layer(x, edge_index)
    with pytest.raises(ValueError, match="expected size 7"):
        layer.propagate(edge_index, size=(7, 7), x=x)


def test_a_call_that_was_too_small_does_not_decide_for_wider_rows(monkeypatch):
    monkeypatch.setattr(_message_passing, "FEWEST_FOR_SPMM", 4 * EDGES)
    layer, edge_index = MessagePassing(), random_edges()
    for width in (2, 2, 8, 2):
        layer.propagate(edge_index, x=torch.ones(NODES, width))
        assert (layer.fallback_reason is None) == (width == 8)


def test_a_small_graph_takes_pygs_path(monkeypatch):
    monkeypatch.undo()
    layer, (x, edge_index) = Tutorial(), floats()
    for edges in (edge_index, edge_index[:, :0]):
        assert_close(layer(x, edges), by_hand(layer, x, edges))
        assert "too small" in layer.fallback_reason
