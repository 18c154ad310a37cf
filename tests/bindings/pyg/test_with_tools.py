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
from accelerate_support import EDGES, Net, X, assert_native, results_of, twins
from torch.utils.checkpoint import checkpoint
from torch_geometric.explain import AttentionExplainer, Explainer, GNNExplainer

import nearhop.pyg as ours
from nearhop.pyg import accelerate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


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


def test_a_reversible_block_may_free_our_output():
    block = theirs.GroupAddRev(theirs.SAGEConv(2, 2), num_groups=2)
    steps = [(theirs.GCNConv(4, 4), "x, e -> x"), (block, "x, e -> x")]
    grads = []
    for model in twins(theirs.Sequential("x, e", steps)):
        model(X, EDGES).sin().sum().backward()
        grads.append([parameter.grad for parameter in model.parameters()])
    torch.testing.assert_close(*grads)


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


def test_under_autocast_a_model_compiles_and_checkpoints_with_pygs_types():
    reference, model = twins()
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    found = []
    for run in (model, compiled, lambda *given: checkpoint(model, *given, use_reentrant=False)):
        with torch.autocast("cpu"):
            out = run(X, EDGES)
        found.append((out, torch.autograd.grad(out.sin().sum(), list(model.parameters()))))
    torch.testing.assert_close(found[1:], [found[0]] * 2)
    with torch.autocast("cpu"):
        torch.testing.assert_close(found[0], results_of(reference), rtol=0.05, atol=0.1)
    assert_native(model)


def test_a_gradient_that_overflows_float16_makes_the_scaler_skip_its_step():
    _, model = twins()
    optimizer, scaler = torch.optim.SGD(model.parameters(), 1), torch.amp.GradScaler("cpu", 2.0**17)
    expected = results_of(model)[1]
    before = copy.deepcopy(model.state_dict())
    for _ in range(8):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = model(X, EDGES).sin().sum()
        scaler.scale(loss).backward()
        scale = scaler.get_scale()
        scaler.step(optimizer)
        scaler.update()
        if scaler.get_scale() == scale:
            break
        torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert scale < 2**17
    torch.testing.assert_close([x.grad for x in model.parameters()], expected, rtol=0.01, atol=0.02)


def test_gin_runs_a_first_linear_only_if_nothing_could_tell():
    def make(first):
        return theirs.GINConv(torch.nn.Sequential(first, torch.nn.ReLU(inplace=True)))

    reference, model = twins(make(torch.nn.Linear(4, 3)))
    torch.testing.assert_close(results_of(model), results_of(reference))
    calls = []
    for watched in (model.nn, model.nn[0]):
        with watched.register_forward_hook(lambda *_: calls.append(1)):
            torch.testing.assert_close(results_of(model), results_of(reference))
    assert (len(calls), model.fallback_reason) == (2, None)
    lazy = accelerate(make(torch.nn.LazyLinear(3)))
    checkpoint(lazy, X, EDGES, use_reentrant=False).sum().backward()
    assert lazy.nn[0].weight.grad.shape == (3, 4)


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


if __name__ == "__main__":
    torch.multiprocessing.start_processes(train_as_rank, (sys.argv[1],), 2, start_method="fork")
