"""Our operators behave on torch's tape as torch's own do."""

import gc
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import nearhop as nh

G = nh.Graph.from_edges([1, 0, 0, 2, 2], [2, 1, 2, 2, 0])


def leaf(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), requires_grad=True)


def grad_of(out, x, **options):
    return torch.autograd.grad(out.square().sum(), x, **options)[0]


@pytest.mark.parametrize(("rows", "axis"), [(4, 1), (1, 1), (4, 0)])
def test_nothing_is_added_to_the_gradient_that_concat_was_given(rows, axis):
    x, y = leaf(rows, 3), leaf(rows, 3)
    out = nh.concat([x, y, x], axis)
    grad = torch.arange(out.numel(), dtype=out.dtype).view(out.shape)
    first, second, third = grad.clone().chunk(3, axis)
    (of_y,) = torch.autograd.grad(out, y, grad, retain_graph=True)
    assert (of_y.data_ptr() == grad[0, 3:].data_ptr()) == (rows > 1 and axis == 1)
    out.backward(grad, retain_graph=True)
    out.backward(grad)
    assert x.grad.equal(2 * (first + third))
    assert y.grad.equal(2 * second)
    assert grad.equal(torch.cat([first, second, third], axis))


def test_the_weight_gradient_is_in_the_callers_edge_order():
    w = torch.tensor([2.0, 3, 5], requires_grad=True)
    out = nh.spmm(nh.Graph.from_edges([1, 0, 0], [2, 1, 2]), torch.tensor([1.0, 10, 100]), w)
    out.sum().backward()
    assert (out.tolist(), w.grad.tolist()) == ([0, 3, 25], [10, 1, 1])


def test_an_output_that_is_not_saved_may_be_edited_in_place():
    x = leaf(3, 2, 4)
    expected = grad_of(nh.attention(G, x, x, x).relu(), x)
    torch.testing.assert_close(grad_of(nh.attention(G, x, x, x).relu_(), x), expected)


def test_editing_a_saved_output_or_input_is_torchs_usual_error():
    out = nh.edge_softmax(G, leaf(5))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.mul_(2).sum().backward()
    x = torch.ones(3, 2)
    out = nh.spmm(G, x, leaf(5))
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_a_numpy_argument_may_be_edited_before_the_backward_pass():
    x, index = leaf(3), np.array([0, 0])
    out = nh.gather(x, index)
    index[:] = 2
    out.sum().backward()
    assert x.grad.tolist() == [2, 0, 0]


def test_backward_runs_twice_only_with_retain_graph():
    x = leaf(3, 2)
    out = nh.spmm(G, x, reduce="max")
    torch.testing.assert_close(grad_of(out, x, retain_graph=True), grad_of(out, x))
    with pytest.raises(RuntimeError, match="a second time"):
        out.backward(out)


def test_a_second_derivative_raises():
    x = leaf(3, 2)
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(nh.spmm(G, x).sum(), x, create_graph=True)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_forward_mode_tangent_is_refused_not_dropped():
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        nh.spmm(G, forward_ad.make_dual(torch.ones(3), torch.ones(3)))


def test_nothing_is_recorded_without_grad_mode():
    x = leaf(3, 2)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not nh.spmm(G, x).requires_grad
            assert not nh.propagate(G, lambda x_j, *_: x_j * x[0], x).requires_grad


def test_dropout_follows_torchs_seed_and_passes_gradcheck():
    def attend(x, seed=0):
        torch.manual_seed(seed)
        return nh.attention(G, x, x, x, dropout=0.5, return_weights=True)

    x = leaf(3, 4, 2).double()
    assert not torch.equal(attend(x)[1], attend(x, seed=1)[1])
    assert torch.autograd.gradcheck(attend, [x])


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_repeats_the_same_dropout(use_reentrant):
    mlp = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Dropout(0.5))

    def layer(x):
        hidden = nh.attention(G, x, x, 2 * x, dropout=0.5)
        return nh.propagate(G, lambda x_j, *_: mlp(x_j), hidden)

    def grads(function):
        x = leaf(3, 8, 2)
        mlp.zero_grad()
        torch.manual_seed(0)
        function(x).square().sum().backward()
        return x.grad, mlp[0].weight.grad

    expected = grads(layer)
    torch.testing.assert_close(
        grads(lambda x: checkpoint(layer, x, use_reentrant=use_reentrant)), expected
    )


def test_only_torch_holds_what_is_saved():
    array = np.ones((3, 2), np.float32)
    alive = weakref.ref(array)
    x = torch.from_numpy(array).add_(leaf(3, 2))
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t):
        out = nh.sddmm(G, x, x)
    del array, x
    gc.collect()
    assert alive() is None
    out.sum().backward()


def test_a_loss_that_is_kept_after_backward_keeps_no_tape():
    out = nh.spmm(G, leaf(3, 2))
    tape = weakref.ref(out.grad_fn.tape)
    out.sum().backward(retain_graph=True)
    assert tape() is not None
    out.sum().backward()
    assert tape() is None


LARGE_PROGRAM = """
import os, nearhop as nh, numpy as np, torch
torch.set_num_threads(3)
nh.set_num_threads(int(os.environ["OUR_THREADS"]))
g = nh.Graph.from_edges(*torch.randint(3000, (2, 100_000)))
x = torch.randn(3000, 2, 32).tanh()
out = nh.attention(g, x, x, x)
assert np.array_equal(out, nh.attention(g, *[x.numpy()] * 3))
if os.fork() == 0:
    os._exit(0 if np.array_equal(out, nh.attention(g, x, x, x)) else 1)
assert os.wait()[1] == 0
"""


@pytest.mark.parametrize("our_threads", ["2", "7"])
def test_torchs_threads_give_the_same_bits_as_ours_and_a_fork_does_not_wait_for_them(our_threads):
    environment = os.environ | {"OUR_THREADS": our_threads}
    subprocess.run([sys.executable, "-c", LARGE_PROGRAM], env=environment, check=True, timeout=120)
