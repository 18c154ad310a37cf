import copy
import operator
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import nearhop as nh

RNG = np.random.default_rng(0)
G = nh.Graph.from_edges([0, 0, 1, 2, 2, 3, 3], [1, 1, 2, 2, 0, 0, 1], 5)


def check(ours, reference, *shapes):
    """Values against NumPy, and gradients against its finite differences."""
    rng = np.random.default_rng(1)
    arrays = [np.asarray(rng.uniform(0.5, 2, shape)) for shape in shapes]
    tensors = [nh.Tensor(array, requires_grad=True) for array in arrays]
    out, expected = ours(*tensors), reference(*arrays)
    assert (type(out), out.shape) == (nh.Tensor, np.shape(expected))
    assert_allclose(out.numpy(), expected, 1e-9, 1e-12)
    weight = np.asarray(rng.normal(size=out.shape))
    out.backward(weight)
    for i, tensor in enumerate(tensors):
        step = rng.normal(size=arrays[i].shape) * 1e-6
        above, below = (
            (reference(*arrays[:i], arrays[i] + s, *arrays[i + 1 :]) * weight).sum()
            for s in (step, -step)
        )
        assert_allclose((tensor.grad.numpy() * step).sum(), (above - below) / 2, 1e-4, 1e-11)


@pytest.mark.parametrize("op", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_broadcasts_as_numpy_does(op):
    rng = np.random.default_rng(2)
    for _ in range(60):
        whole = rng.choice([2, 3], rng.integers(0, 5))
        shapes = [
            tuple(np.where(rng.random(len(whole)) < 0.4, 1, whole)[rng.integers(0, 2) :])
            for _ in range(2)
        ]
        check(op, op, *shapes)
    for other in (2, 0.5, np.float32(3), np.arange(1, 4), [[1.0], [2.0]]):
        for function in (lambda x, y=other: op(x, y), lambda x, y=other: op(y, x)):
            check(function, function, (2, 3))
    assert op(nh.zeros((0, 3)), nh.full(3, 1)).shape == (0, 3)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: -x,
        lambda x: abs(x - 1),
        lambda x: x**2 + x**-0.5 + x**1.5,
        lambda x: x.reshape(-1, 4).T,
        lambda x: x[1],
        lambda x: x[-1, 1:, None],
        lambda x: x[..., 1:3],
        lambda x: x[:, :, 2],
        lambda x: x[[1, -2, 1], :2],
        lambda x: x[np.array([False, True])],
        lambda x: x[::-1],
        lambda x: x[:, 1:].reshape(16),
        lambda x: x @ x[0, 0],
        lambda x: x[0, 0] @ x[1].T,
        lambda x: np.ones((5, 3)) @ x[0],
        lambda x: x @ x[0].T,
    ],
)
def test_expressions_are_numpys(function):
    check(function, function, (2, 3, 4))


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
def test_reductions_are_numpys(name):
    for axis in (None, 0, 1, -1):
        for keepdims in (False, True):
            function = operator.methodcaller(name, axis=axis, keepdims=keepdims)
            check(function, function, (2, 3, 4))


LABELS, MASK = np.array([0, 2, 1, -1, 1]), np.array([True, True, False, True, True])
OPERATORS = {
    "spmm": (lambda x, w: nh.spmm(G, x, w, "max"), (5, 3), (7,)),
    "sddmm": (lambda a, b: nh.sddmm(G, a, b), (5, 3), (5, 3)),
    "edge_softmax": (lambda s: nh.edge_softmax(G, s), (7, 2)),
    "attention": (lambda q, k, v: nh.attention(G, q, k, v), (5, 2, 3), (5, 2, 3), (5, 2, 3)),
    "gcn_weights": (lambda w: nh.gcn_weights(G, w)[1], (7,)),
    "scatter": (lambda x: nh.scatter(x, [0, 2, 2], 3), (3, 2)),
    "activations": (lambda x: nh.tanh(nh.sigmoid(nh.elu(nh.leaky_relu(x - 1)))), (5, 3)),
    "functions": (
        lambda a, b: nh.maximum(nh.sqrt(a), nh.clamp(nh.exp(b - 1), 0, 2)),
        (5, 3),
        (5, 3),
    ),
    "concat": (lambda a, b: nh.concat([a, nh.relu(b - 1)], -1), (5, 3), (5, 2)),
    "linear": (nh.linear, (5, 3), (2, 3), (2,)),
    "pair_dot": (lambda z: nh.pair_dot(z, z, [0, 1], [1, 4]), (5, 3)),
    "batch_norm": (nh.batch_norm, (5, 3), (3,), (3,)),
    "layer_norm": (nh.layer_norm, (5, 3), (3,), (3,)),
    "graph_layer_norm": (lambda x: nh.graph_layer_norm(x, [0, 2, 5]), (5, 3)),
    "pool": (lambda x: nh.global_mean_pool(x, [0, 2, 5]) + nh.global_max_pool(x), (5, 3)),
    "cross_entropy": (lambda x: nh.cross_entropy(x, LABELS, MASK), (5, 3)),
    "bce": (lambda x: nh.binary_cross_entropy_with_logits(x, LABELS > 0, MASK), (5,)),
    "mse": (lambda x: nh.mse_loss(x, LABELS), (5,)),
    "bpr": (lambda a, b, w: nh.bpr_loss(a, b, w, 0.1), (5,), (5,), (5, 2)),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_given_tensors_records_on_the_engines_tape(name):
    function, *shapes = OPERATORS[name]
    check(function, function, *shapes)


@pytest.mark.parametrize("name", OPERATORS)
def test_the_same_operator_takes_torch_tensors(name):
    torch = pytest.importorskip("torch")
    function, *shapes = OPERATORS[name]
    arrays = [RNG.uniform(0.5, 2, shape) for shape in shapes]
    theirs = [torch.tensor(array, requires_grad=True) for array in arrays]
    ours = [nh.Tensor(array, requires_grad=True) for array in arrays]
    for inputs in (theirs, ours):
        (function(*inputs) ** 2).sum().backward()
    for a, b in zip(theirs, ours, strict=True):
        assert_allclose(a.grad.numpy(), b.grad.numpy(), 1e-9, 1e-12)


def test_losses_and_metrics_have_known_values():
    logits = np.log([[1.0, 3], [1, 1], [4, 1]])
    assert nh.cross_entropy(logits, [1, -1, 1]) == pytest.approx(-np.log(0.75 * 0.2) / 2)
    assert nh.accuracy(nh.Parameter(logits), [1, 0, 1], [True, False, True]) == 0.5
    assert nh.f1_score(logits, [1, 0, 1], "macro") == pytest.approx(2 / 3)
    assert nh.multilabel_f1_score([[1.0, -1], [1, 1]], [[1, 1], [0, 1]], "micro") == 2 / 3
    assert nh.roc_auc([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1]) == 0.75
    assert nh.mean_absolute_error([1.0, 2, 3], [2, np.nan, 6]) == 2
    assert nh.root_mean_squared_error([0.0, 0], [1, 7]) == 5
    assert nh.mean_reciprocal_rank([2.0, 0], [1.0]) == 0.75
    held_out = nh.Graph.from_edges([1], [0], (2, 1))
    assert nh.recall_at_k([[1.0]], [[2.0], [1]], held_out, None, 1) == 0
    assert nh.recall_at_k([[1.0]], [[2.0], [1]], held_out, None, 2) == 1


@pytest.mark.parametrize("kind", [np.asarray, nh.Tensor])
def test_a_message_function_may_capture_parameters(kind):
    src, dst = G.edges()
    x = RNG.normal(size=(5, 3))

    def ours(w):
        return nh.propagate(G, lambda x_j, x_i, _: nh.tanh((x_j - x_i) @ w), kind(x), kind(x))

    check(ours, lambda w: nh.scatter(np.tanh((x[src] - x[dst]) @ w), dst, 5), (3, 2))


def test_a_message_function_cannot_disturb_the_pass_that_runs_it():
    w = nh.Parameter([1.0])
    x = nh.Tensor(np.ones((5, 1), np.float32))
    with pytest.raises(ValueError, match="must not run a backward pass"):
        nh.propagate(G, lambda x_j, *_: (w.sum().backward(), x_j)[1], x)
    later = []
    loss = nh.propagate(G, lambda x_j, *_: ([f() for f in later], x_j * w)[1], x).sum()
    later.append(loss.backward)
    with pytest.raises(ValueError, match="must not run a backward pass"):
        loss.backward()
    with pytest.raises(TypeError, match=r"message must return a nearhop\.Tensor, found ndarray"):
        nh.propagate(G, lambda x_j, *_: x_j.numpy(), x)


def test_no_gradient_is_silently_wrong():
    w, x = nh.Parameter([1.0, 2.0]), np.array([3, 4], np.float32)
    loss = (w * x).sum()
    x[:] = 0
    loss.backward()
    assert w.grad.tolist() == [3, 4]
    with pytest.raises(ValueError, match="retain_graph"):
        loss.backward()
    loss = (w * w).sum()
    with pytest.raises(ValueError, match="only under no_grad"):
        w -= 1
    with nh.no_grad():
        same = w
        w -= 1
        assert not (w * 2).requires_grad
    assert (same.tolist(), same is w) == ([0, 1], True)
    with pytest.raises(ValueError, match="has been changed"):
        loss.backward()
    with pytest.raises(TypeError):
        np.tanh(w)
    for consumer in (np.asarray, np.from_dlpack):
        with pytest.raises(ValueError, match="would lose this tensor's gradient"):
            consumer(w)


def test_arrays_share_a_tensors_memory_and_keep_it_alive():
    x = nh.Tensor(np.arange(6.0).reshape(2, 3))
    view, other = x[:, 1:].numpy(), np.from_dlpack(x)
    assert np.shares_memory(view, other)
    assert not np.shares_memory(np.array(x), other)
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 0
    del x, other
    nh.release_cached_memory()
    assert view.tolist() == [[1, 2], [4, 5]]


def test_types_conversions_and_the_printed_form():
    kinds = [[1.5], [1], [True], np.zeros(1), np.zeros(1, np.float16), np.zeros(1, np.uint8)]
    names = [nh.Tensor(values).dtype.name for values in kinds]
    assert names == ["float32", "int64", "bool", "float64", "float16", "int64"]
    x = nh.Tensor([[1, 2]], np.float32, requires_grad=True)
    assert repr(x) == "Tensor([[1., 2.]], dtype=float32, requires_grad=True)"
    assert (f"{x.sum():.1f}", float(x[0, 1]), len(x), x.to("float64").dtype) == ("3.0", 2, 1, "f8")
    assert (np.array([[1, 3]]) == x).tolist() == [[True, False]]
    for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert (twin.tolist(), twin.requires_grad) == ([[1, 2]], True)
        assert not np.shares_memory(twin.numpy(), x.numpy())


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x + np.ones(2), ValueError, r"\[2, 3\] and \[2\] do not fit"),
        (lambda x: x @ x, ValueError, "matmul"),
        (lambda x: x[2], IndexError, "out of range"),
        (lambda x: x[[0, 5]], ValueError, "5"),
        (lambda x: x[0, 0, 0], IndexError, "too many"),
        (lambda x: x[:, [0]], IndexError, "only the first axis"),
        (lambda x: x.reshape(4, -1), ValueError, "-1"),
        (lambda x: x.sum(2), ValueError, "no axis 2"),
        (lambda x: x.to("uint8"), ValueError, "expected a device or one of"),
        (lambda x: x.backward(), ValueError, "needs a gradient"),
        (lambda x: x.copy_from([1]), ValueError, "shape"),
        (lambda x: x + "1", TypeError, "real numbers"),
        (lambda x: x + None, TypeError, "real numbers"),
        (lambda x: nh.zeros((2**20, 2**30)), MemoryError, None),
        (lambda x: nh.cross_entropy(x, [0, 1], [0, 1]), TypeError, "mask must have a bool"),
        (lambda x: nh.concat([]), ValueError, "concat"),
    ],
)
def test_mistakes_are_named(function, error, message):
    with pytest.raises(error, match=message):
        function(nh.zeros((2, 3)))


def test_sparse_features_stay_sparse_where_that_is_possible():
    matrix = scipy.sparse.random(5, 4, 0.5, "coo", np.float32, 0)
    x, dense = nh.Features(matrix), matrix.toarray()
    w = nh.Parameter(RNG.normal(size=(4, 2)))
    (x @ w).sum().backward()
    assert_allclose(w.grad.numpy(), dense.T @ np.ones((5, 2)), 1e-6)
    assert_allclose(nh.spmm(G, x), nh.spmm(G, dense))
    assert_array_equal(pickle.loads(pickle.dumps(x)), dense)
    scaled, dropped = nh.scale_features(x, "rows"), nh.dropout(x, 0.5)
    assert (type(scaled), type(dropped)) == (nh.Features, nh.Features)
    assert_allclose(np.asarray(scaled).sum(1), dense.any(1), 1e-6)
    assert set((dropped.values.numpy() / x.values.numpy()).tolist()) == {0, 2}


def test_threads_that_share_a_parameter_lose_no_gradient():
    w = nh.Parameter(np.ones(2000))
    layer = nh.Linear(3, 3)

    def work(number):
        for _ in range(40):
            (w * 2).sum().backward()
            layer.to("float64" if number % 2 else "float32").state_dict()["weight"].numpy().sum()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert set(w.grad.tolist()) == {4 * 40 * 2}


def test_training_needs_no_torch():
    script = """
import sys, nearhop as nh
data = nh.Dataset(nh.Graph.from_edges([0, 1], [1, 2]), [[0.], [1], [2]], [0, 1, 1], train=[0, 1])
nh.train(data, epochs=2)
assert not {"torch", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_functions_compile_into_one_graph():
    torch = pytest.importorskip("torch")
    labels, mask, offsets = map(torch.from_numpy, (LABELS, MASK, np.array([0, 2, 5])))

    def function(x):
        h = nh.maximum(nh.sqrt(nh.exp(x)), nh.clamp(nh.layer_norm(nh.batch_norm(x)), 0, 2))
        h = nh.graph_layer_norm(nh.concat([h, nh.tanh(x)]), offsets)
        pairs = nh.pair_dot(h, h, offsets[:2], offsets[:2] + 1)
        losses = nh.cross_entropy(h, labels, mask) + nh.bpr_loss(pairs, -pairs)
        losses = losses + nh.mse_loss(h[:, 0], labels) + nh.global_max_pool(h, offsets).sum()
        return losses + nh.binary_cross_entropy_with_logits(h[:, 1], mask)

    x = torch.tensor(RNG.normal(size=(5, 3)), requires_grad=True)
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(*(torch.autograd.grad(f(x), x) for f in (compiled, function)))
