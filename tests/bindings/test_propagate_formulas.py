"""propagate() runs a torch formula of each element as one kernel, and nothing else that way."""

import pytest
import torch
from torch.nn import functional

import nearhop as nh
from nearhop._torch_formula import Formula

NODES, EDGES, WIDTH = 50, 9000, 5
SRC, DST = torch.randint(NODES - 1, (2, EDGES), generator=torch.Generator().manual_seed(0))
G = nh.Graph.from_edges(SRC, DST, NODES, weight=torch.full((EDGES,), 3.0))


def random(*shape):
    return torch.rand(shape, dtype=torch.float64).add_(0.5).requires_grad_()


GAIN, SQUARE = random(WIDTH), random(WIDTH, WIDTH)
COMPILED = torch.compile(lambda a, b: (a * b).exp(), backend="eager")


@pytest.fixture
def kernels(monkeypatch):
    calls, aggregate = [], Formula.aggregate
    monkeypatch.setattr(Formula, "aggregate", lambda *a: calls.append(1) or aggregate(*a))
    return calls


def assert_as_gathered(message, edge_shape=(), reduce="sum"):
    x, y, e = random(WIDTH, NODES).T, random(NODES, WIDTH), random(EDGES, *edge_shape)
    sent = message(x[SRC], y[DST], e.clone())
    expected = sent.new_zeros(NODES, *sent.shape[1:]).index_add(0, DST, sent)
    if reduce == "mean":
        expected = expected / DST.bincount(minlength=NODES).clamp(min=1)[:, None]
    results = nh.propagate(G, message, x, y, e, reduce), expected
    torch.testing.assert_close(*results)
    leaves = x, y, e, GAIN, SQUARE
    grads = (torch.autograd.grad(r.square().sum(), leaves, materialize_grads=True) for r in results)
    torch.testing.assert_close(*grads)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize(
    ("message", "edge_shape"),
    [
        (lambda x_j, x_i, e: x_j * x_i, ()),
        (lambda x_j, x_i, e: x_i, ()),
        (lambda x_j, x_i, e: e.view(-1, 1) * x_j, ()),
        (lambda x_j, x_i, e: x_j / e[:, None] - e.unsqueeze(-1), ()),
        (lambda x_j, x_i, e: (1 - e).square() * x_j * GAIN, (1,)),
        (lambda x_j, x_i, e: 2 * e, (1,)),
        (lambda x_j, x_i, e: (x_i - x_j).sigmoid() * functional.relu(e - 1), (WIDTH,)),
    ],
)
def test_a_formula_is_one_kernel(kernels, message, edge_shape, reduce):
    assert_as_gathered(message, edge_shape, reduce)
    assert kernels


@pytest.mark.parametrize(
    "message",
    [
        lambda x_j, x_i, e: e * 2,
        lambda x_j, x_i, e: e[:, None] * GAIN,
        lambda x_j, x_i, e: (x_j * 2, e[:, None].tanh())[1],
        lambda x_j, x_i, e: COMPILED(x_j, x_i),
        lambda x_j, x_i, e: x_j @ SQUARE,
        lambda x_j, x_i, e: x_j.mul_(x_i),
        lambda x_j, x_i, e: x_j * x_i.detach(),
        lambda x_j, x_i, e: x_j * x_i[:, :1],
        lambda x_j, x_i, e: torch.add(x_j, x_i, alpha=2),
        lambda x_j, x_i, e: x_j * torch.no_grad()(torch.tanh)(x_i),
        lambda x_j, x_i, e: torch.vmap(torch.mul)(x_j, x_i),
        lambda x_j, x_i, e: nh.segment_matmul(x_j, SQUARE[None], [0, len(x_j)]),
        lambda x_j, x_i, e: x_j * nh.linear(x_i, SQUARE),
    ],
)
def test_another_function_gets_real_tensors(kernels, message):
    assert_as_gathered(message)
    assert not kernels


def test_a_function_that_keeps_its_result_is_left_with_a_real_one(kernels):
    kept = {}

    def message(x_j, x_i, _):
        kept["last"] = x_j * x_i
        return kept["last"]

    assert_as_gathered(message)
    assert type(kept["last"]) is torch.Tensor


@pytest.mark.parametrize(
    "message",
    [
        lambda x_j, _, e: x_j / len(x_j),
        lambda x_j, _, e: x_j / x_j.shape[0],
        lambda x_j, _, e: x_j * (e / e.sum())[:, None],
    ],
)
def test_a_function_that_mixes_edges_is_still_refused(message):
    with pytest.raises(ValueError, match="depends on other edges"):
        nh.propagate(G, message, random(NODES, WIDTH), edge=random(EDGES))


def test_a_captured_column_is_not_taken_for_the_edges():
    column = random(EDGES, 1)
    with pytest.raises(RuntimeError, match="must match"):
        nh.propagate(G, lambda x_j, *_: x_j * column, random(NODES, WIDTH))
