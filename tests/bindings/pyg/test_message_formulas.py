"""Messages that are formulas of each element, and so run as one kernel."""

import pytest
import torch
from message_support import (
    EDGES,
    WIDTH,
    Anything,
    anything,
    check,
    gate,
    noted_paths,
    rebased,
    results,
    values,
)
from torch.nn import Linear
from torch.nn import functional as F
from torch_geometric import nn

import nearhop as nh
from nearhop.pyg import (
    MessagePassing,
    _message_passing,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
paths = pytest.fixture(noted_paths, autouse=True, name="paths")


FORMULAS = {
    "a gate": gate,
    "every operation": lambda m, a: (
        (1 - F.silu(a.x_j - a.x_i)).tanh() / (a.x_i**2 + 2) - 3 / (1 + (-a.x_j).square())
    ),
    "kinks": lambda m, a: F.leaky_relu(a.x_j + m.gain, 0.3) * F.relu(a.x_i) + a.x_j.relu(),
    "narrow operands": lambda m, a: (a.s_i - a.x_j * a.flag_j) * a.w.exp()[:, None] + m.gain[0],
    "dead steps": lambda m, a: [a.x_j * a.s_j, a.x_i + a.x_i, a.x_j.tanh()][1],
    "the destination alone": lambda m, a: a.x_i,
}


@pytest.mark.parametrize("aggr", ["sum", "mean"])
@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_of_each_element_is_one_kernel(name, aggr, paths, monkeypatch):
    monkeypatch.setattr(_message_passing, "FEWEST_FOR_FORMULAS", 0)
    check(Anything(FORMULAS[name], aggr=aggr), anything(), "formula", paths)


@pytest.mark.parametrize("target", nh.simd_targets())
def test_a_formulas_sigmoid_is_accurate_over_all_of_float32(target, paths, monkeypatch):
    class Squashed(MessagePassing):
        def message(self, x_i):
            return x_i.sigmoid()

    monkeypatch.setattr(_message_passing, "FEWEST_FOR_FORMULAS", 0)
    x = torch.linspace(-120, 120, EDGES * 7).view(EDGES, 7)
    x[0, :5] = torch.tensor([torch.nan, torch.inf, -torch.inf, 3e38, -3e38])
    usual = nh.simd_target()
    nh.set_simd_target(target)
    try:
        found = Squashed().propagate(torch.arange(EDGES).repeat(2, 1), x=x)
    finally:
        nh.set_simd_target(usual)
    assert (paths, found[0, 1:5].tolist()) == (["formula"], [1, 0, 1, 0])
    torch.testing.assert_close(
        found, x.double().sigmoid().float(), rtol=4e-7, atol=1e-38, equal_nan=True
    )


def test_the_input_of_a_formula_may_be_edited_afterwards(paths, monkeypatch):
    monkeypatch.setattr(_message_passing, "FEWEST_FOR_FORMULAS", 0)
    theirs, (x, *rest) = Anything(FORMULAS["a gate"]).double(), anything()
    grads = []
    for layer in (theirs, rebased(theirs)):
        hidden = x * 2
        hidden += layer(hidden, *rest)
        grads.append(torch.autograd.grad(hidden.sum(), x))
    torch.testing.assert_close(*grads)
    assert paths == ["formula"]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("first", [torch.mul, torch.add])
@pytest.mark.parametrize("is_used_again", [False, True])
def test_a_message_may_edit_a_tensor_that_it_has_used(first, is_used_again, mode, monkeypatch):
    def message(_, a):
        factor = a.w.exp()[:, None]
        result = first(a.x_j, factor)
        factor += 1
        return result * factor if is_used_again else result

    monkeypatch.setattr(_message_passing, "FEWEST_FOR_FORMULAS", 0)
    theirs, arguments = Anything(message).double(), anything()
    with mode():
        torch.testing.assert_close(rebased(theirs)(*arguments), theirs(*arguments))


@pytest.mark.parametrize("first", [torch.mul, torch.add])
def test_an_edit_that_the_trial_did_not_see_is_safe_in_inference_mode(first, monkeypatch):
    def message(_, a):
        factor = a.w.exp()[:, None]
        result = first(a.x_j, factor)
        if torch.is_inference_mode_enabled():
            factor += 1
        return result

    monkeypatch.setattr(_message_passing, "FEWEST_FOR_FORMULAS", 0)
    theirs, arguments = Anything(message).double(), anything()
    with torch.inference_mode():
        torch.testing.assert_close(rebased(theirs)(*arguments), theirs(*arguments))


@pytest.mark.parametrize(("weight", "second"), [(512, "per edge"), (2**-12, 4096)])
def test_float16_factors_are_not_regrouped_into_an_overflow(weight, second):
    class Scaled(MessagePassing):
        def forward(self, x, edge_index, w):
            return self.propagate(edge_index, x=x, w=w)

        def message(self, x_j, w):
            return x_j * w * (w if second == "per edge" else second)

    x = torch.full((EDGES, WIDTH), 32 if weight < 1 else 2**-10, dtype=torch.float16)
    w = torch.full((EDGES, 1), weight, dtype=torch.float16)
    found = Scaled()(x, torch.arange(EDGES).repeat(2, 1), w)
    torch.testing.assert_close(found, Scaled().message(x, w))


@pytest.mark.parametrize("width", [2, 19])
def test_a_formula_on_hubs_and_wide_edge_features_has_the_same_bits_on_any_threads(
    width, paths, monkeypatch
):
    monkeypatch.setattr(_message_passing, "FEWEST_FOR_FORMULAS", 0)
    count = 20_000
    edges = torch.stack([torch.randint(n, (count,)) for n in (900, 700)])
    edges[0, :5000], edges[1, 3000:9000] = 1, 2
    arguments = (values(900, width), values(700, width)), edges, values(count, width)
    ours = check(nn.GINEConv(Linear(width, 1), train_eps=True), arguments, "formula", paths)
    expected = results(ours, arguments)
    nh.set_num_threads(3)
    try:
        torch.testing.assert_close(results(ours, arguments), expected, rtol=0, atol=0)
    finally:
        nh.set_num_threads(0)
