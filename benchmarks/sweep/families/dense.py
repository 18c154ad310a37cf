"""The operators that read no graph, on a row for each node."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sweep.calls import GRADIENT, through_numpy, through_torch
from sweep.feature import Case, Cost, Feature, Methods, sample

LIBRARIES = ("nearhop", "torch", "scipy")
MAX_OUT_CHANNELS = 256
LOSSES = ("cross_entropy", "binary_cross_entropy_with_logits", "mse_loss")
LEARNING_RATE = 0.1
# Of a result with dropout, so many values are checked.
CHECKED_VALUES = 4096


def operands(name: str, case: Case) -> tuple[list[Any], tuple[int, ...]]:
    """Those that get gradients, and the shape of the result."""
    rows, width = case.inputs.num_nodes, case.width
    out = min(width, MAX_OUT_CHANNELS) if name == "linear" else width
    shapes: list[tuple[int, ...]] = [(rows, width)]
    if name == "linear" or name.endswith("norm"):
        shapes += [(out, width) if name == "linear" else (width,), (out,)]
    arrays = [case.inputs.values(number, *shape) for number, shape in enumerate(shapes)]
    return arrays, () if name in LOSSES else (rows, out)


def constants(name: str, case: Case) -> list[Any]:
    """A loss's labels or targets."""
    if name == "cross_entropy":
        return [np.arange(case.inputs.num_nodes) % case.width]
    shape = case.inputs.num_nodes, case.width
    return [np.abs(case.inputs.values(1, *shape))] if name in LOSSES else []


def method(caller: Any, function: Callable[..., Any], given: list[Any]) -> Any:
    return partial(caller, (lambda x: function(x, *given)) if given else function)


def for_nearhop(name: str, case: Case) -> Methods:
    import torch

    import nearhop as nh

    function = getattr(nh, name, lambda x: nh.dropout(nh.relu(x), 0.5))
    arguments, given = operands(name, case), constants(name, case)
    in_numpy = [nh.Tensor(array) for array in given] if case.backward else given
    return {
        "NumPy": method(through_numpy(case, *arguments), function, in_numpy),
        "torch": method(through_torch(case, *arguments), function, [*map(torch.tensor, given)]),
    }


def for_torch(name: str, case: Case) -> Methods:
    import torch
    from torch.nn import functional

    def batch_norm(x: Any, weight: Any, bias: Any) -> Any:
        return functional.batch_norm(x, None, None, weight, bias, training=True)

    functions: dict[str, Any] = {
        "batch_norm": batch_norm,
        "layer_norm": lambda x, *affine: functional.layer_norm(x, [case.width], *affine),
        "relu and dropout": lambda x: functional.dropout(x.relu(), 0.5),
    }
    function = functions.get(name) or getattr(functional, name)
    given = [*map(torch.tensor, constants(name, case))]
    return {"PyTorch": method(through_torch(case, *operands(name, case)), function, given)}


def linear_for_numpy(case: Case) -> Methods:
    """OpenBLAS, which on some processors is ahead of torch's MKL."""
    (x, weight, bias), shape = operands("linear", case)
    grad = case.inputs.values(GRADIENT, *shape)

    def step() -> Any:
        out = x @ weight.T
        out += bias
        return (out, grad @ weight, grad.T @ x, grad.sum(0)) if case.backward else out

    return {"OpenBLAS": lambda: step}


def adam_for_nearhop(case: Case) -> Methods:
    import nearhop as nh

    (values,), shape = operands("Adam", case)
    parameter = nh.Parameter(values)
    parameter.backward(case.inputs.values(GRADIENT, *shape))
    return {"NumPy": partial(stepping, nh.Adam([parameter], LEARNING_RATE), parameter.detach())}


def adam_for_torch(case: Case) -> Methods:
    import torch

    (values,), shape = operands("Adam", case)
    parameter = torch.tensor(values, requires_grad=True)
    parameter.grad = torch.tensor(case.inputs.values(GRADIENT, *shape))
    adam = torch.optim.Adam([parameter], LEARNING_RATE, fused=True)
    return {"PyTorch, fused": partial(stepping, adam, parameter.detach())}


def stepping(optimizer: Any, result: Any) -> Callable[[], Any]:
    def step() -> Any:
        optimizer.step()
        return result

    return step


def loss_digest(result: Any) -> list[float]:
    """The loss stands beside a 1, since a sample is scaled by its largest value."""
    loss, *grads = result if isinstance(result, tuple) else [result]
    return sample((np.array([float(loss), 1]), *grads))


def norm_digest(result: Any) -> list[float]:
    """Of rows of one value, only the bias has a gradient; torch gives the others its rounding."""
    is_degenerate = isinstance(result, tuple) and result[0].shape[1] == 1
    return sample(result[::3] if is_degenerate else result)


def dropout_digest(result: Any) -> list[float]:
    """Masks differ. Whether about a quarter is kept, all positive, and only that has a gradient."""
    parts = result if isinstance(result, tuple) else [result]
    out, *grads = (np.asarray(part).reshape(-1)[:CHECKED_VALUES] for part in parts)
    is_quarter = abs(np.count_nonzero(out) - len(out) / 4) < 2.5 * len(out) ** 0.5
    is_gated = all(((grad != 0) == (out != 0)).all() for grad in grads)
    return [float(is_quarter), float(out.min() >= 0), float(is_gated)]


def cost(name: str, case: Case) -> Cost:
    values, passes = case.inputs.num_nodes * case.width, 1 + 2 * case.backward
    if name == "linear":
        out = min(case.width, MAX_OUT_CHANNELS)
        return Cost(passes * 4 * (values + case.inputs.num_nodes * out), passes * 2 * values * out)
    arrays = {"Adam": 7, "cross_entropy": 1 + 2 * case.backward}.get(name, 2 + 3 * case.backward)
    return Cost(4 * values * arrays)


def feature(name: str, digest: Callable[[Any], list[float]] = sample) -> Feature:
    methods: dict[str, Callable[[Case], Methods]] = {
        "nearhop": partial(for_nearhop, name),
        "torch": partial(for_torch, name),
    }
    if name == "linear":
        methods["scipy"] = linear_for_numpy
    return Feature(name, methods, partial(cost, name), digest, prepares=False)


FEATURES = [
    *map(feature, ("linear", "batch_norm", "elu")),
    feature("layer_norm", norm_digest),
    feature("relu and dropout", dropout_digest),
    *(feature(name, loss_digest) for name in LOSSES),
    Feature(
        "Adam",
        {"nearhop": adam_for_nearhop, "torch": adam_for_torch},
        partial(cost, "Adam"),
        has_gradient=False,
        prepares=False,
    ),
]
