"""16-bit, int8 and complex arrays, and both kinds of autocast.

test_operators.py and pyg/test_layers.py compare each operator and layer in 16 bits with float64.
"""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import nearhop as nh

NODES, EDGES = 30, 200
rng = np.random.default_rng(0)
SRC, DST = rng.integers(NODES, size=(2, EDGES))
G = nh.Graph.from_edges(SRC, DST, NODES)
X = rng.normal(size=(NODES, 6)).astype(np.float32)
WEIGHT = rng.uniform(0.5, 2, EDGES).astype(np.float32)
LABELS = np.arange(NODES) % 3
HALVES = [torch.float16, torch.bfloat16]
each_half = pytest.mark.parametrize("dtype", HALVES, ids=str)


def leaf(array, dtype=torch.float32):
    return torch.tensor(array).to(dtype).requires_grad_()


@each_half
def test_hubs_of_4096_ones_are_exact(dtype):
    ones, zeros = np.arange(4096), np.zeros(4096, int)
    into, out_of = nh.Graph.from_edges(ones, zeros), nh.Graph.from_edges(zeros, ones)
    x = torch.ones(4096, 3, dtype=dtype, requires_grad=True)
    for total in (
        lambda g: nh.spmm(g, x),
        lambda g: nh.spmm(g, x, torch.ones(4096, dtype=dtype)),
        lambda g: nh.spmm(g, None, nh.sddmm(g, x, None, "src"), message="edge"),
        lambda g: nh.scatter(nh.gather(x, g.edges()[0]), g.edges()[1]),
        lambda g: nh.propagate(g, lambda x_j, *_: x_j, x, block_edges=1000),
        lambda g: nh.propagate(g, lambda x_j, *_: x_j, x, block_edges=7),
    ):
        assert_close(total(into)[0], torch.full([3], 4096, dtype=dtype), rtol=0, atol=0)
        assert torch.autograd.grad(total(out_of).sum(), x)[0][0].tolist() == [4096] * 3


@each_half
def test_a_captured_16_bit_tensor_sums_its_gradient_in_float32(dtype):
    gain = torch.ones(1, dtype=dtype, requires_grad=True)
    g = nh.Graph.from_edges(np.arange(600), np.arange(600))
    x = torch.ones(600, 1, dtype=dtype)
    nh.propagate(g, lambda x_j, *_: x_j * gain, x, block_edges=1).sum().backward()
    assert (gain.grad.dtype, gain.grad.item()) == (dtype, 600)


@each_half
def test_weights_are_not_rounded_and_float32_can_be_asked_for(dtype):
    x, weight = leaf(X, dtype), leaf(WEIGHT)
    expected = nh.spmm(G, x.float(), weight)
    weighted = nh.Graph.from_edges(SRC, DST, NODES, WEIGHT)
    for g, given in ((G, weight), (G, WEIGHT.tolist()), (weighted, None)):
        assert_close(nh.spmm(g, x, given, out_dtype=torch.float32), expected)
    found = torch.autograd.grad(nh.spmm(G, x, weight, out_dtype="float32").sum(), (x, weight))
    assert_close(found, torch.autograd.grad(expected.sum(), (x, weight)))
    assert_close(nh.spmm(G, x.float(), weight, out_dtype=dtype), expected.to(dtype))
    assert_close(nh.sddmm(G, x, x, out_dtype=np.float32), nh.sddmm(G, x.float(), x.float()))
    wide = nh.attention(G, *[x.float()] * 3, return_weights=True)
    assert_close(nh.attention(G, x, x, x, return_weights=True, out_dtype="float32"), wide)


@pytest.mark.parametrize(
    ("kind", "dtype"), zip((np.float16, ml_dtypes.bfloat16), HALVES, strict=True)
)
def test_numpy_arrays_of_16_bits_give_torchs_bits(kind, dtype):
    x, tensor = X.astype(kind), torch.tensor(X).to(dtype)
    expected = nh.spmm(G, tensor, WEIGHT)
    for layout in (x, np.asfortranarray(x), nh.Tensor(x), nh.Tensor(tensor)):
        out = nh.spmm(G, layout, WEIGHT)
        assert (type(out), out.dtype) == (type(layout), np.dtype(kind))
        assert np.asarray(out, np.float32).tolist() == expected.tolist()
    assert torch.equal(nh.spmm(G, x, leaf(WEIGHT)), expected)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: nh.spmm(G, x, out_dtype=int), TypeError, "out_dtype must be a floating type"),
        (lambda x: nh.spmm(G, x.half(), out_dtype="float64"), ValueError, "spmm: .*float64"),
        (lambda x: nh.sddmm(G, x.half(), x.bfloat16()), ValueError, "sddmm: .*bfloat16"),
        (lambda x: nh.spmm(G, x.cfloat()), TypeError, "found torch.complex64"),
        (lambda x: nh.spmm(G, x.char()), TypeError, "found torch.int8"),
        (lambda x: nh.spmm(G, nh.Quantized(x, x[0])), TypeError, "values must be int8"),
        (lambda x: nh.spmm(G, nh.Quantized(x.char(), x[:, 0])), ValueError, "scale"),
        (nh.dequantize, TypeError, "must be a nearhop.Quantized"),
        (lambda x: nh.quantize(x / 0), ValueError, "quantize: "),
        (lambda x: nh.quantize(x.requires_grad_()), ValueError, "no gradient"),
        (lambda x: nh.autocast("int8").__enter__(), ValueError, "expected bfloat16"),
    ],
)
def test_other_types_are_refused_by_name(call, error, words):
    with pytest.raises(error, match=words):
        call(torch.tensor(X))


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor, nh.Tensor])
def test_quantised_features_stand_for_their_values(kind):
    q = nh.quantize(kind(X))
    assert type(q.values) is type(q.scale) is type(kind(X))
    values, scale = map(np.asarray, q)
    assert (values.dtype, scale.tolist()) == (np.int8, np.abs(X).max(0).tolist())
    meant = values * scale / 127
    assert (np.abs(meant - X) <= scale / 253.9).all()
    np.testing.assert_allclose(nh.dequantize(q), meant, rtol=1e-6)
    np.testing.assert_allclose(nh.dequantize(q.rows([3, 1]), "float16"), meant[[3, 1]], rtol=1e-3)
    for reduce in ("sum", "mean", "max"):
        out = nh.spmm(G, q, WEIGHT, reduce)
        assert type(out) is type(q.values)
        np.testing.assert_allclose(out, nh.spmm(G, meant, WEIGHT, reduce), rtol=1e-5, atol=1e-5)
    assert np.asarray(nh.quantize(kind(X), scale / 4).values).max() == 127
    assert np.array_equal(pickle.loads(pickle.dumps(q)).values, values)


def test_the_weights_of_quantised_features_get_gradients():
    q, weight = nh.quantize(torch.tensor(X)), leaf(WEIGHT)
    assert_close(
        *(torch.autograd.grad(nh.spmm(G, x, weight).sum(), weight) for x in (q, nh.dequantize(q)))
    )


def like(x, numbers):
    return numbers if isinstance(x, nh.Tensor) else torch.tensor(numbers)


def with_heads(x):
    return x.reshape(NODES, 2, 3)


# Functions of x and a weight for each edge, and whether autocast lowers their result.
UNDER_AUTOCAST = {
    "spmm": (lambda x, w: nh.spmm(G, x, w), True),
    "spmm as float32": (lambda x, w: nh.spmm(G, x, w, out_dtype=torch.float32), False),
    "quantised": (lambda x, w: nh.spmm(G, nh.quantize(x.detach()), w), True),
    "dequantize": (lambda x, w: nh.dequantize(nh.quantize(x.detach())) * x, False),
    "dot": (lambda x, w: nh.sddmm(G, x, x * 2), True),
    "difference": (lambda x, w: nh.sddmm(G, nh.spmm(G, x), x, "sub"), False),
    "softmax": (lambda x, w: nh.edge_softmax(G, w), False),
    "attention": (lambda x, w: nh.attention(G, x, nh.spmm(G, x, reduce="mean"), x), True),
    "gat": (
        lambda x, w: nh.gat_attention(G, x[:, 0], nh.spmm(G, x, reduce="mean")[:, 1], x, edge=w),
        True,
    ),
    "gatv2": (lambda x, w: nh.gatv2_attention(G, *[with_heads(x)] * 2, w[:6].reshape(2, 3)), True),
    "linear": (lambda x, w: nh.linear(x, w[:12].reshape(2, 6), w[:2]), True),
    "relations": (
        lambda x, w: nh.segment_matmul(x, w[:24].reshape(2, 6, 2), like(x, [0, 9, NODES])),
        True,
    ),
    "concat": (lambda x, w: nh.concat([x, nh.spmm(G, x)]), False),
    "loss": (lambda x, w: nh.cross_entropy(nh.spmm(G, x), like(x, [2, 0, 1] * 10)), False),
}


def assert_near(found, expected, share=0.03):
    found, expected = (torch.as_tensor(np.array(x.tolist())) for x in (found, expected))
    assert (found - expected).norm() <= share * expected.norm()


def results_of(function, dtype=None, kind=torch.float32):
    inputs = leaf(X, kind), leaf(WEIGHT, kind)
    with torch.autocast("cpu", dtype, enabled=dtype is not None):
        out = function(*inputs)
    direction = torch.arange(out.numel()).view_as(out).cos().to(out.dtype)
    return out, *torch.autograd.grad(out, inputs, direction, materialize_grads=True)


@each_half
@pytest.mark.parametrize("name", UNDER_AUTOCAST)
def test_products_follow_either_autocast_and_gradients_stay_float32(name, dtype):
    function, is_lowered = UNDER_AUTOCAST[name]
    found = results_of(function, dtype)
    assert [x.dtype for x in found] == [
        dtype if is_lowered else torch.float32,
        *[torch.float32] * 2,
    ]
    for pair in zip(found, results_of(function), strict=True):
        assert_near(*pair, 0.06)
    x, weight = nh.Tensor(X, requires_grad=True), nh.Tensor(WEIGHT, requires_grad=True)
    with nh.autocast(dtype):
        out = function(x, weight)
    assert_close(torch.from_dlpack(out.detach()), found[0])
    out.sum().backward()
    assert {given.grad.dtype.name for given in (x, weight) if given.grad is not None} == {"float32"}


def test_autocast_leaves_float64_and_numpy_alone():
    with torch.autocast("cpu"), nh.autocast():
        assert nh.spmm(G, torch.tensor(X).double()).dtype == torch.float64
        assert nh.spmm(G, nh.Tensor(X, np.float64)).dtype == np.float64
        assert nh.spmm(G, X).dtype == np.float32
        assert nh.sddmm(G, X, torch.tensor(X)).dtype == torch.bfloat16
        with nh.autocast("float32"):
            assert nh.spmm(G, nh.Tensor(X)).dtype == np.float32
    assert nh.spmm(G, nh.Tensor(X)).dtype == np.float32


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_compiler_knows_each_results_type():
    def all_of_them(x, w):
        outputs = [function(x, w) for function, _ in UNDER_AUTOCAST.values()]
        # These types come from the compiler's, and not from the results.
        sizes = x.new_tensor([out.element_size() for out in outputs])
        return torch.cat([sizes, *[out.float().flatten() for out in outputs]])

    compiled = torch.compile(all_of_them, backend="aot_eager", fullgraph=True)
    assert_close(results_of(compiled, torch.bfloat16), results_of(all_of_them, torch.bfloat16))


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_runs_again_under_autocast(use_reentrant):
    def function(x):
        return nh.attention(G, x, x, nh.spmm(G, x), dropout=0.3)

    grads = []
    for run in (function, lambda x: checkpoint(function, x, use_reentrant=use_reentrant)):
        torch.manual_seed(0)
        x = leaf(X)
        with torch.autocast("cpu"):
            out = run(x)
        out.sum().backward()
        grads.append(x.grad)
    assert torch.equal(*grads)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.int8, np.complex64, complex])
def test_a_tensor_holds_each_type(dtype):
    array = (np.arange(6).reshape(2, 3) * (1 + 2j if np.dtype(dtype).kind == "c" else 1)).astype(
        dtype
    )
    x = nh.Tensor(array, dtype)
    for held in (x, copy.deepcopy(x), nh.Tensor(x), nh.Tensor(torch.from_dlpack(x), dtype)):
        assert (held.dtype, held.tolist()) == (array.dtype, array.tolist())
        assert array.dtype.name in repr(held)
    # Labels and indices often come as int8.
    assert nh.Tensor(array.T).dtype == (np.int64 if dtype is np.int8 else dtype)


@pytest.mark.parametrize("dtype", ["float16", nh.bfloat16], ids=str)
def test_arithmetic_keeps_16_bits_unless_a_wider_tensor_joins(dtype):
    x = nh.Tensor([[0.5, 0.25]], dtype, requires_grad=True)
    for out in (x + x, 1 - x, x * np.ones(2), x @ x.T, abs(x), x**2, x.max(1), x[0], nh.relu(x)):
        assert out.dtype == dtype
    assert (x + nh.Tensor([1.0])).dtype == (x @ nh.zeros(2)).dtype == np.float32
    assert_near(x * 1e5, np.array([[5e4, 2.5e4]]), 0.005)  # a factor too large for float16
    (x * x).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (dtype, [[1, 0.5]])
    assert nh.full(2, 3, dtype).to("float64").tolist() == [3, 3]


class Own(nh.Module):
    def __init__(self):
        self.conv, self.weight = nh.GATConv(6, 4, heads=2), nh.Parameter(nh.glorot((8, 3)))
        self.types = set()

    def forward(self, g, x):
        out = nh.spmm(g, self.conv(g, x, activation="elu") @ self.weight, reduce="mean")
        self.types.add(str(out.dtype))
        return out


@pytest.mark.parametrize("make", [lambda: nh.GCN(6, 8, 2, 3), Own])
def test_the_engines_models_train_in_mixed_precision(make):
    data, losses = nh.Dataset(G, X, LABELS), {}
    for precision in ("fp32", "bf16"):
        nh.manual_seed(0)
        model = make()
        adam = nh.Adam(model.parameters(), lr=0.01)
        losses[precision] = (
            nh.train(model, adam, data, epochs=5, precision=precision).history[-1].loss
        )
        assert {x.dtype.name for x in model.parameters()} == {"float32"}
    assert losses["bf16"] != losses["fp32"]
    assert losses["bf16"] == pytest.approx(losses["fp32"], rel=0.03)
    assert "bfloat16" in getattr(model, "types", ["bfloat16"])
    expected = model(G, X)
    for dtype in ("float16", "bfloat16"):
        out = copy.deepcopy(model).to(dtype)(G, X)
        assert out.dtype == dtype
        assert_near(out, expected)


@pytest.mark.parametrize("scaling", ["none", "columns"])
@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
def test_a_loaded_model_takes_quantised_features(kind, scaling, tmp_path):
    model = nh.GraphSAGE(6, 8, 2, 3)
    model.set_scaler(nh.fit_scaler(X, scaling))
    nh.save_model(model, tmp_path / "model")
    model, q = nh.load_model(tmp_path / "model"), nh.quantize(kind(X))
    assert_close(model(G, q), model(G, nh.dequantize(q)))


def test_layers_and_datasets_take_narrow_features():
    q, layer = nh.quantize(X), nh.SAGEConv(6, 4)
    for given in (q, (q, q)):
        assert_near(layer(G, given), layer(G, nh.dequantize(q)), 1e-5)
    narrow = torch.tensor(X).bfloat16()
    assert nh.Dataset(G, narrow, LABELS).x.tolist() == narrow.tolist()
