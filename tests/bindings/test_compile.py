"""Under torch.compile every operator stays in the graph, and gives its eager results."""

import gc

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import nearhop as nh
from nearhop import _keys

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

NODES, EDGES = 7, 20


def random_graph(nodes=NODES, edges=EDGES, seed=0):
    return nh.Graph.from_edges(*np.random.default_rng(seed).integers(nodes, size=(2, edges)), nodes)


G = random_graph()
SQUARE = nh.spgemm(G, G)
INDEX, OFFSETS = torch.tensor([2, 0, 2, 1, 0, 2, 2]), torch.tensor([0, 3, 3, 7])
MLP = torch.nn.Sequential(torch.nn.Linear(6, 5), torch.nn.Tanh())
X, HEADS, PER_EDGE = (NODES, 3), (NODES, 2, 3), (EDGES,)


def gcn(x, weight, add_self_loops=True):
    g, scaled = nh.gcn_weights(G, weight.abs(), add_self_loops=add_self_loops)
    return nh.spmm(g, x, scaled)


OPERATORS = {
    "spmm": (lambda x, w: nh.spmm(G, x, w, "max"), HEADS, PER_EDGE),
    "spmm of edges": (lambda w: nh.spmm(G, None, w, message="edge"), (EDGES, 2)),
    "sddmm": (lambda a, b: (nh.sddmm(G, a, b), nh.sddmm(G, None, b, "dst")), HEADS, HEADS),
    "edge_softmax": (lambda s: nh.edge_softmax(G, s), (EDGES, 2)),
    "attention": (
        lambda q, k, v: nh.attention(G, q, k, v, 0.3, return_weights=True),
        HEADS,
        HEADS,
        (NODES, 2, 5),
    ),
    "dropout": (lambda x: nh.attention(G, x, x, x, dropout=0.5), X),
    "gat": (lambda a, v: nh.gat_attention(G, a, a, v, return_weights=True), (NODES, 2), HEADS),
    "gatv2": (lambda x, att: nh.gatv2_attention(G, x, x, att, return_weights=True), HEADS, (2, 3)),
    "gcn_weights": (lambda x, w: gcn(x, w) + gcn(x, w, False), X, PER_EDGE),
    "gather": (lambda x: nh.gather(x, INDEX[:4]), X),
    "scatter": (lambda x: (nh.scatter(x, INDEX, 5, "mean"), nh.scatter(x, INDEX)), X),
    "softmaxes": (lambda x: (nh.scatter_softmax(x, INDEX), nh.segment_softmax(x, OFFSETS)), X),
    "segment_reduce": (lambda x: nh.segment_reduce(x, OFFSETS, "max"), X),
    "matmuls": (
        lambda x, w: (nh.relation_matmul(x, w, INDEX), nh.segment_matmul(x, w, OFFSETS)),
        X,
        (3, 3, 4),
    ),
    "spgemm_values": (lambda a, b: nh.spgemm_values(G, G, SQUARE, a, b), PER_EDGE, PER_EDGE),
    "propagate": (
        lambda x, e: nh.propagate(
            G, lambda j, i, e: MLP(torch.cat([j, i], 1)) * e, x, x, e, "mean"
        ),
        X,
        (EDGES, 1),
    ),
}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def results_of(function, *shapes):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    result = function(*inputs)
    outputs = result if isinstance(result, tuple) else (result,)
    loss = sum(out.sin().sum() for out in outputs)
    return outputs, torch.autograd.grad(loss, [*inputs, *MLP.parameters()], allow_unused=True)


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_compiles_whole_with_the_right_shapes(name):
    function, *shapes = OPERATORS[name]

    def with_shapes(*inputs):
        result = function(*inputs)
        outputs = result if isinstance(result, tuple) else (result,)
        # These shapes come from the compiler's, and not from the results.
        return *outputs, *[out.new_ones(out.shape) for out in outputs]

    compiled = torch.compile(with_shapes, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(results_of(compiled, *shapes), results_of(with_shapes, *shapes))


def block(g, x):
    hidden = nh.attention(g, x.tanh(), x.relu(), x * 2).relu_()
    return nh.spmm(g, hidden + 1, nh.edge_softmax(g, nh.sddmm(g, hidden, x)), "max")


def test_the_default_compiler_may_reuse_memory_around_operators():
    compiled = torch.compile(block, fullgraph=True)
    torch.testing.assert_close(
        results_of(lambda x: compiled(G, x), X), results_of(lambda x: block(G, x), X)
    )


@pytest.mark.parametrize("dynamic", [None, True])
def test_new_graphs_of_any_size_are_not_compiled_again(dynamic):
    counter = CompileCounterWithBackend("aot_eager")

    def layer(g, x):
        return nh.gat_attention(g, x[:, 0], x[:, 1], x, negative_slope=0.1)

    compiled = torch.compile(layer, backend=counter, fullgraph=True, dynamic=dynamic)
    for seed, nodes in enumerate([5, 5, 9, 12, 30]):
        # Each graph is gone before its backward pass.
        def on(function, seed=seed, nodes=nodes):
            return results_of(
                lambda x: function(random_graph(nodes, 4 * nodes, seed), x), (nodes, 3)
            )

        torch.testing.assert_close(on(compiled), on(layer))
    assert counter.frame_count <= 2


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_compiled_inference(mode):
    x = torch.randn(X, requires_grad=True)
    with mode():
        out = torch.compile(block, backend="aot_eager", fullgraph=True)(G, x)
        torch.testing.assert_close(out, block(G, x))
    assert not out.requires_grad


def test_compiled_calls_survive_checkpoints_and_hooks_that_copy():
    attend, expected = OPERATORS["dropout"][0], results_of(*OPERATORS["dropout"])
    compiled = torch.compile(attend, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(
        results_of(lambda x: checkpoint(compiled, x, use_reentrant=False), X), expected
    )
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t):
        torch.testing.assert_close(results_of(compiled, X), expected)


def test_a_graph_may_be_built_inside_a_compiled_function():
    def layer(edge_index, x):
        return nh.spmm(nh.Graph.from_edge_index(edge_index, NODES), x)

    compiled, x = torch.compile(layer, backend="eager"), torch.randn(X)
    held = []
    for seed in range(6):
        edge_index = random_graph(seed=seed).to_edge_index()
        torch.testing.assert_close(compiled(edge_index, x), layer(edge_index, x))
        gc.collect()
        held.append(len(_keys._held))
    assert held[-1] <= held[2]  # each graph is freed


def test_a_traced_program_differentiates_whatever_needs_it_later():
    def function(x):
        return nh.attention(G, x, x, x)

    torch.testing.assert_close(
        results_of(make_fx(function)(torch.ones(X)), X), results_of(function, X)
    )


def test_tracing_never_takes_a_result_for_a_constant():
    x, other = torch.randn(X), torch.randn(X)
    torch.testing.assert_close(make_fx(lambda x: nh.spmm(G, x))(x)(other), nh.spmm(G, other))
    with pytest.raises(RuntimeError, match=r"torch\.jit\.trace cannot record"):
        torch.jit.trace(lambda x: nh.spmm(G, x), x)
