"""Every operator through NumPy and through torch, beside the same formula in plain torch."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn.functional import leaky_relu

import nearhop as nh

NUM_SRC, NUM_DST, NUM_EDGES = 6, 5, 17
rng = np.random.default_rng(0)
SRC = torch.tensor(rng.integers(NUM_SRC, size=NUM_EDGES))
DST = torch.tensor(rng.integers(NUM_DST - 1, size=NUM_EDGES))  # the last node has no edges
G = nh.Graph.from_edges(SRC, DST, (NUM_SRC, NUM_DST))
SQUARE = nh.Graph.from_edges(SRC, DST, NUM_SRC)
TWO_HOPS = nh.spgemm(G, SQUARE, top_k=3)
SORTED = DST.sort().values
OFFSETS = np.searchsorted(SORTED.numpy(), np.arange(NUM_DST + 1))
AT_SRC, AT_DST, AT_EDGE = ((rows, 2, 3) for rows in (NUM_SRC, NUM_DST, NUM_EDGES))
REDUCERS = ("sum", "mean", "max", "min")


def scatter(x, reduce="sum", index=DST):
    name = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    spread = index.view(-1, *[1] * (x.ndim - 1)).expand_as(x)
    return x.new_zeros(NUM_DST, *x.shape[1:]).scatter_reduce(0, spread, x, name, include_self=False)


def softmax(x, index=DST):
    return x.exp() / scatter(x.exp(), index=index)[index]


def attend(scores, values):
    return scatter(softmax(scores)[..., None] * values), softmax(scores)


def gcn_weights(w):
    scale = torch.zeros(NUM_SRC, dtype=w.dtype).index_add(0, DST, w)
    scale = torch.where(scale > 0, scale, torch.inf).rsqrt()
    return w * scale[SRC] * scale[DST]


def with_three_axes(w):
    return w.view(*w.shape, *[1] * (3 - w.ndim))


def spgemm_values(a_weight, b_weight):
    def dense(w):
        return w.new_zeros(NUM_SRC, NUM_SRC).index_put((DST, SRC), w, accumulate=True)

    src, dst = TWO_HOPS.edges()
    return (dense(a_weight) @ dense(b_weight))[dst, src]


def scaled_gap(x_j, x_i, e):
    return (x_j - x_i) ** 2 * e


# By name: the inputs' shapes, our function, and the formula.
CASES = {
    "edge_softmax": ([AT_EDGE], lambda s: nh.edge_softmax(G, s), softmax),
    "gather": ([AT_SRC], lambda x: nh.gather(x, SRC.numpy()), lambda x: x[SRC]),
    "scatter_softmax": ([AT_EDGE], lambda x: nh.scatter_softmax(x, DST.tolist()), softmax),
    "segment_softmax": (
        [AT_EDGE],
        lambda x: nh.segment_softmax(x, OFFSETS),
        lambda x: softmax(x, SORTED),
    ),
    "relation_matmul": (
        [(NUM_EDGES, 2), AT_DST],
        lambda x, w: nh.relation_matmul(x, w, DST.numpy().astype(np.uint8)),
        lambda x, w: torch.einsum("ni,nio->no", x, w[DST]),
    ),
    "segment_matmul": (
        [(NUM_EDGES, 2), AT_DST],
        lambda x, w: nh.segment_matmul(x, w, OFFSETS),
        lambda x, w: torch.einsum("ni,nio->no", x, w[SORTED]),
    ),
    "spgemm_values": (
        [(NUM_EDGES,)] * 2,
        lambda a, b: nh.spgemm_values(G, SQUARE, TWO_HOPS, a, b),
        spgemm_values,
    ),
    "gcn_weights": (
        [(NUM_EDGES,)],
        lambda w: nh.gcn_weights(SQUARE, w * w, add_self_loops=False)[1],
        lambda w: gcn_weights(w * w),
    ),
    "sddmm dot": (
        [AT_SRC, AT_DST],
        lambda a, b: nh.sddmm(G, a, b),
        lambda a, b: (a[SRC] * b[DST]).sum(-1),
    ),
    "sddmm src": ([AT_SRC], lambda a: nh.sddmm(G, a, None, "src"), lambda a: a[SRC]),
    "sddmm dst": ([AT_DST], lambda b: nh.sddmm(G, None, b, "dst"), lambda b: b[DST]),
    "attention": (
        [AT_DST, AT_SRC, (NUM_SRC, 2, 4)],
        lambda q, k, v: nh.attention(G, q, k, v),
        lambda q, k, v: attend((q[DST] * k[SRC]).sum(-1) / 3**0.5, v[SRC])[0],
    ),
    "attention with edges": (
        [AT_DST, AT_SRC, AT_SRC, AT_EDGE],
        lambda q, k, v, e: nh.attention(G, q, k, v, 0.7, edge=e, return_weights=True),
        lambda q, k, v, e: attend((q[DST] * (k[SRC] + e)).sum(-1) * 0.7, v[SRC] + e),
    ),
    "gat_attention": (
        [AT_SRC[:2], AT_DST[:2], AT_SRC, AT_EDGE[:2]],
        lambda a, b, v, e: nh.gat_attention(G, a, b, v, edge=e, return_weights=True),
        lambda a, b, v, e: attend(leaky_relu(a[SRC] + b[DST] + e, 0.2), v[SRC]),
    ),
    "gatv2_attention": (
        [AT_SRC, AT_DST, (2, 3), AT_EDGE],
        lambda a, b, att, e: nh.gatv2_attention(
            G, a, b, att, edge=e, negative_slope=0.1, return_weights=True
        ),
        lambda a, b, att, e: attend((leaky_relu(a[SRC] + b[DST] + e, 0.1) * att).sum(-1), a[SRC]),
    ),
}
for op in ("add", "sub", "mul", "div"):
    CASES[f"sddmm {op}"] = (
        [AT_SRC, AT_DST],
        lambda a, b, op=op: nh.sddmm(G, a, b, op),
        lambda a, b, op=op: getattr(torch, op)(a[SRC], b[DST]),
    )
for r in REDUCERS:
    CASES[f"spmm {r}"] = (
        [AT_SRC],
        lambda x, r=r: nh.spmm(G, x, reduce=r),
        lambda x, r=r: scatter(x[SRC], r),
    )
    CASES[f"spmm edge {r}"] = (
        [AT_EDGE],
        lambda w, r=r: nh.spmm(G, None, w, r, message="edge"),
        lambda w, r=r: scatter(w, r),
    )
    CASES[f"scatter {r}"] = (
        [AT_EDGE],
        lambda x, r=r: nh.scatter(x, DST.numpy(), NUM_DST, r),
        lambda x, r=r: scatter(x, r),
    )
    CASES[f"segment_reduce {r}"] = (
        [AT_EDGE],
        lambda x, r=r: nh.segment_reduce(x, OFFSETS, r),
        lambda x, r=r: scatter(x, r, SORTED),
    )
    CASES[f"propagate {r}"] = (
        [AT_SRC, AT_DST, AT_EDGE],
        lambda a, b, e, r=r: nh.propagate(G, scaled_gap, a, b, e, r, block_edges=4),
        lambda a, b, e, r=r: scatter(scaled_gap(a[SRC], b[DST], e), r),
    )
    for op in ("mul", "add"):
        for axes in (1, 2, 3):
            CASES[f"spmm {op} {r} by {axes} axes"] = (
                [AT_SRC, AT_EDGE[:axes]],
                lambda x, w, op=op, r=r: nh.spmm(G, x, w, r, message=op),
                lambda x, w, op=op, r=r: scatter(getattr(torch, op)(x[SRC], with_three_axes(w)), r),
            )


def draw(shapes, dtype=torch.float64, seed=1):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(s, dtype=dtype, generator=generator, requires_grad=True) for s in shapes]


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


@pytest.mark.parametrize("name", CASES)
def test_torch_gets_the_formula_and_passes_gradcheck(name):
    shapes, ours, formula = CASES[name]
    inputs = draw(shapes)
    results = as_tuple(ours(*inputs))
    torch.testing.assert_close(results, as_tuple(formula(*inputs)))
    assert all(result._base is None for result in results)
    assert torch.autograd.gradcheck(ours, inputs)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_16_bits_give_the_formula_in_float64_to_rounding(name, dtype):
    shapes, ours, formula = CASES[name]
    inputs = draw(shapes, dtype, seed=2)  # which makes no ties, whose gradients torch shares out

    def results_of(function, inputs):
        outputs = as_tuple(function(*inputs))
        directions = [
            torch.arange(x.numel()).view_as(x).cos().to(dtype).to(x.dtype) for x in outputs
        ]
        return *outputs, *torch.autograd.grad(outputs, inputs, directions)

    exact = results_of(formula, [x.detach().double().requires_grad_() for x in inputs])
    for found, expected in zip(results_of(ours, inputs), exact, strict=True):
        assert found.dtype == dtype
        assert (found - expected).abs().max() <= 2 * torch.finfo(dtype).eps * expected.abs().max()


@pytest.mark.parametrize("name", CASES)
def test_numpy_gets_the_same_in_any_layout(name):
    shapes, ours, _ = CASES[name]
    inputs = draw(shapes, torch.float32)
    expected = [result.detach().numpy() for result in as_tuple(ours(*inputs))]
    arrays = [tensor.detach().numpy() for tensor in inputs]
    for layout in (np.asarray, np.asfortranarray, lambda a: np.repeat(a, 2, axis=0)[::2]):
        for result, wanted in zip(as_tuple(ours(*map(layout, arrays))), expected, strict=True):
            assert type(result) is np.ndarray
            np.testing.assert_array_equal(result, wanted, strict=True)


def test_gcn_weights_returns_the_graph_that_they_belong_to():
    g, w = nh.gcn_weights(nh.Graph.from_edges([0, 0, 1], [0, 1, 0]), [3, 1, 1])
    np.testing.assert_allclose(nh.spmm(g, np.array([1.0, 0]), w), [0.75, 0.353553], rtol=1e-5)


def test_attention_dropout_on_numpy_follows_our_seed():
    q, k = (tensor.detach().numpy() for tensor in draw([AT_DST, AT_SRC]))

    def weights(seed):
        nh.manual_seed(seed)
        return nh.attention(G, q, k, k, dropout=0.5, return_weights=True)[1]

    np.testing.assert_array_equal(weights(1), weights(1))
    assert ((weights(1) == 0) != (weights(2) == 0)).any()


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: nh.spmm(G, x.long()), TypeError, "spmm: x must be float16, bfloat16, float32"),
        (lambda x: nh.spmm(G, x.to("meta")), ValueError, "a tensor is on meta"),
        (lambda x: nh.spmm(G, x.to_sparse()), ValueError, "x must be a dense tensor"),
        (lambda x: nh.spmm(G, x, message="sub"), ValueError, "mul, add, src, edge"),
        (lambda x: nh.sddmm(G, x, x), ValueError, "5 destinations"),
        (lambda x: nh.sddmm(G, x, None), ValueError, "x_dst is"),
        (lambda x: nh.edge_softmax(None, x), TypeError, "g must be a nearhop.Graph"),
        (lambda x: nh.gather(x, torch.tensor([0.5])), TypeError, "index must hold integers"),
        (lambda x: nh.gather(x, torch.tensor([6])), ValueError, r"index\[0\] is 6"),
        (lambda x: nh.Graph.from_edges([0], [0], weight=x[0, 0, :1]), ValueError, "no gradient"),
    ],
)
def test_bad_arguments_are_named(call, error, text):
    with pytest.raises(error, match=text):
        call(*draw([AT_SRC]))


def test_numpy_users_never_import_torch():
    program = (
        "import sys, nearhop as nh\n"
        "nh.propagate(nh.Graph.from_edges([0], [0]), lambda x_j, x_i, e: x_j, [1.0])\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("call", ["nh.spmm(g, x)", "nh.propagate(g, lambda x_j, *_: 2 * x_j, x)"])
def test_python_exits_cleanly_while_a_daemon_thread_is_in_an_operator(call):
    program = (
        "import threading, time, nearhop as nh, numpy as np\n"
        "g, x = nh.Graph.from_edges(*np.arange(20_000).reshape(2, -1) % 999), np.ones((999, 64))\n"
        f"def work():\n    while True: {call}\n"
        "threading.Thread(target=work, daemon=True).start()\n"
        "time.sleep(0.1)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
