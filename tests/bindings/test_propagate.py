"""propagate() with torch functions that capture parameters, draw random numbers, or misbehave."""

import copy
import gc
import weakref

import numpy as np
import pytest
import torch
from torch import nn

import nearhop as nh

SRC, DST = torch.randint(20, (2, 300), generator=torch.Generator().manual_seed(0))
G = nh.Graph.from_edges(SRC, DST, 20)


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(20, 4, requires_grad=True)


def assert_same_gradients(make_message, x, parameters):
    """Beside the same function run on all edges at once."""
    expected = make_message()(x[SRC], x[DST], None)
    expected = expected.new_zeros(20, expected.shape[1]).index_add(0, DST, expected)
    theirs = torch.autograd.grad(expected.square().mean(), parameters)
    for block_edges in (32, None):
        out = nh.propagate(G, make_message(), x, x, block_edges=block_edges)
        torch.testing.assert_close(out, expected)
        ours = torch.autograd.grad(out.square().mean(), parameters)
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def test_an_mlps_parameters_get_gradients(x):
    mlp = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.ReLU(), nn.Linear(16, 3))

    def message(x_j, x_i, e):
        return mlp(torch.cat([x_i, x_j], dim=1))

    assert_same_gradients(lambda: message, x, [x, *mlp.parameters()])
    assert_same_gradients(lambda: message, x.detach(), list(mlp.parameters()))


def test_captured_tensors_may_derive_from_each_other_and_from_x(x):
    w = torch.randn(4, 4, requires_grad=True)

    def make_message():
        context = (x.mean(0) @ w).tanh()
        return lambda x_j, *_: torch.addmm(context, x_j, mat2=w.T) * context

    assert_same_gradients(make_message, x, [x, w])


def test_a_captured_tensor_gets_one_gradient_for_all_blocks(x):
    w = torch.ones(4, requires_grad=True)
    calls = []
    w.register_hook(calls.append)
    nh.propagate(G, lambda x_j, *_: x_j * w, x, block_edges=32).sum().backward()
    assert len(calls) == 1


def test_parameters_inside_compiled_code_or_another_operator_get_gradients(x):
    layer, w = nn.Linear(4, 4), torch.randn(1, 4, 3, requires_grad=True)

    def message(x_j, *_):
        with torch._C.DisableTorchFunction():
            hidden = layer(x_j)
        return nh.segment_matmul(hidden, w, [0, len(x_j)])

    assert_same_gradients(lambda: message, x, [x, w, *layer.parameters()])


def test_a_parameter_that_only_some_blocks_use_gets_its_gradient():
    g = nh.Graph.from_edges(np.zeros(500, int), np.arange(500))
    w = torch.tensor(2.0, requires_grad=True)
    edge = torch.zeros(500).index_fill(0, torch.tensor(499), 3)
    nh.propagate(
        g, lambda x_j, x_i, e: e * w if e.any() else e, None, edge=edge, block_edges=50
    ).sum().backward()
    assert w.grad == 3


def test_the_function_may_edit_its_arguments(x):
    before = x.detach().clone()
    assert_same_gradients(lambda: lambda x_j, x_i, e: x_j.add_(x_i).relu_(), x, [x])
    assert torch.equal(x, before)


def test_nothing_needs_a_gradient_if_nothing_given_or_captured_does(x):
    assert not nh.propagate(G, lambda x_j, *_: x_j, x.detach()).requires_grad


def test_dropout_is_replayed_without_disturbing_torchs_generator(x):
    def run(seed):
        torch.manual_seed(seed)
        return nh.propagate(G, lambda x_j, *_: nn.functional.dropout(x_j), x, block_edges=32)

    assert torch.equal(run(1), run(1))
    assert not torch.equal(run(1), run(2))
    out = run(1)
    state = torch.get_rng_state()
    out.sum().backward()
    assert torch.equal(torch.get_rng_state(), state)
    # The result is linear in x only for one mask.
    torch.testing.assert_close((x.grad * x).sum(), out.sum(), rtol=1e-4, atol=1e-3)


def test_a_graph_of_one_block_runs_the_function_once_after_its_first_trial(x):
    calls, edge = [], torch.rand(300, 1)
    before = edge.clone()

    def message(x_j, _, e):
        calls.append(len(e))
        return nn.functional.dropout(x_j) * e.add_(1)

    def run():
        torch.manual_seed(1)
        out = nh.propagate(G, message, x, edge=edge)
        return out, *torch.autograd.grad(out.square().sum(), x)

    first = run()
    calls.clear()
    assert all(map(torch.equal, run(), first))
    assert calls == [300]
    assert torch.equal(edge, before)


def test_batch_norm_is_refused_in_training_and_accepted_in_evaluation(x):
    norm = nn.BatchNorm1d(4)
    with pytest.raises(ValueError, match="depends on other edges"):
        nh.propagate(G, lambda x_j, *_: norm(x_j), x)
    assert not norm.running_mean.any()
    norm.eval()
    assert_same_gradients(lambda: lambda x_j, *_: norm(x_j), x, [x, norm.weight])


@pytest.mark.parametrize(
    "mix",
    [
        lambda x: x - x.mean(0),
        lambda x: x / abs(x).max(),
        lambda x: x.cumsum(0),
        lambda x: x / len(x),
        lambda x: x[list(reversed(range(len(x))))],
    ],
)
def test_any_function_that_mixes_edges_is_refused(x, mix):
    for given in (x, x.detach().numpy()):
        with pytest.raises(ValueError, match="depends on other edges"):
            nh.propagate(G, lambda x_j, *_: mix(x_j), given)


def test_randomness_that_cannot_be_replayed_has_a_result_but_no_gradient(x):
    generator = torch.Generator()
    out = nh.propagate(
        G, lambda x_j, *_: x_j * torch.rand(x_j.shape, generator=generator), x, block_edges=300
    )
    with pytest.raises(ValueError, match="other results now"):
        out.sum().backward()


def test_a_parameter_edited_before_the_backward_pass_is_torchs_usual_error(x):
    layer = nn.Linear(4, 4)
    out = nh.propagate(G, lambda x_j, *_: layer(x_j), x, block_edges=300)
    nn.init.zeros_(layer.bias)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_the_function_is_released_with_the_result(x):
    layer = nn.Linear(4, 4)
    alive = weakref.ref(layer)
    nh.propagate(G, lambda x_j, *_, layer=layer: layer(x_j), x, block_edges=300).sum().backward()
    del layer
    gc.collect()
    assert alive() is None


def test_a_closure_whose_variable_moved_on_is_an_error_even_if_the_values_are_equal(x):
    first = nn.Linear(4, 4)
    for layer in (first, copy.deepcopy(first)):
        x = nh.propagate(G, lambda x_j, *_: layer(x_j), x, block_edges=300)  # noqa: B023
    with pytest.raises(ValueError, match="bind one as a default argument"):
        x.sum().backward()


def test_a_weight_that_the_function_computes_once_and_keeps_is_an_error(x):
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))
    assert_same_gradients(lambda: lambda x_j, *_: layer(x_j), x, list(layer.parameters()))
    with nn.utils.parametrize.cached():
        out = nh.propagate(G, lambda x_j, *_: layer(x_j), x, block_edges=300)
        with pytest.raises(ValueError, match="uses fewer tensors now"):
            out.sum().backward()


def test_an_edit_that_changes_only_a_late_block_is_an_error(x):
    mask = torch.ones(20, 1)
    out = nh.propagate(G, lambda x_j, _, dst: x_j * mask[dst], x, edge=DST, block_edges=32)
    mask[19] = 0
    with pytest.raises(ValueError, match="other results now"):
        out.sum().backward()


def test_edges_may_carry_integer_types_for_an_embedding(x):
    types, table = SRC % 3, nn.Embedding(3, 4)
    out = nh.propagate(G, lambda x_j, _, e: x_j * table(e), x, edge=types)
    expected = nh.spmm(G, x, table(types))
    ours, theirs = (torch.autograd.grad(y.square().sum(), table.weight) for y in (out, expected))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-3)


def test_lazy_layers_vmap_and_autocast_work_inside(x):
    lazy, layer = nn.LazyLinear(4), nn.Linear(4, 4)
    with torch.autocast("cpu"):
        out = nh.propagate(
            G, lambda x_j, *_: torch.vmap(layer)(lazy(x_j)).float(), x, block_edges=32
        )
    out.sum().backward()
    assert layer.bias.grad.tolist() == [300] * 4
    assert lazy.weight.grad.any()


def test_a_function_that_draws_nothing_leaves_torchs_generator_alone(x):
    state = torch.get_rng_state()
    nh.propagate(G, lambda x_j, *_: x_j, x).sum().backward()
    assert torch.equal(torch.get_rng_state(), state)


def test_a_function_that_refers_to_its_own_result_is_collected(x):
    def layer(x):
        x = nh.propagate(G, lambda x_j, *_: x_j / x.shape[1], x, block_edges=300)
        return x

    out = layer(x)
    out.sum().backward()
    alive = weakref.ref(out)
    del out
    gc.collect()
    assert alive() is None


def test_errors_of_the_function_and_about_it_are_clear(x):
    with pytest.raises(ZeroDivisionError):
        nh.propagate(G, lambda *_: 1 / 0, x)
    with pytest.raises(TypeError, match="must return a torch tensor, found NoneType"):
        nh.propagate(G, lambda x_j, x_i, e: x_i, x)
    with pytest.raises(ValueError, match="a row for each"):
        nh.propagate(G, lambda x_j, *_: x_j[1:], x)
    with pytest.raises(TypeError, match="must be a function"):
        nh.propagate(G, "sum", x)


def test_code_that_was_accepted_is_tried_again_with_another_layer_or_mode(x):
    def run(layer):
        return nh.propagate(G, lambda x_j, *_: layer(x_j), x)

    norm = nn.BatchNorm1d(4)
    run(norm.eval())
    run(nn.Softmax(1))
    for layer in (norm.train(), nn.Softmax(0)):
        with pytest.raises(ValueError, match="depends on other edges"):
            run(layer)
    assert not norm.running_mean.any()
