"""Activations, norms, pooling and losses.

As with every operator, each takes Tensors, NumPy arrays or torch tensors, and returns that kind.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from .._arrays import as_real
from .._dispatch import ArrayT, Reduce, feature, features, indices, run, run_one, weights
from .._kinds import type_name
from .._precision import lowered, promoted
from .features import Features
from .tensor import Tensor

Activation: TypeAlias = Literal["none", "relu", "leaky_relu", "elu", "sigmoid", "tanh"] | None


def call(name: str, options: Sequence[Any], *inputs: Any) -> Any:
    return run_one(name, [], options, *inputs)


def activate(name: str, x: ArrayT) -> ArrayT:
    result: ArrayT = call("epilogue", [name, 0.0], feature(name, "x", x))
    return result


def relu(x: ArrayT) -> ArrayT:
    """``max(x, 0)``. NaN stays NaN."""
    return activate("relu", x)


def leaky_relu(x: ArrayT) -> ArrayT:
    """With a slope of 0.01 below zero."""
    return activate("leaky_relu", x)


def elu(x: ArrayT) -> ArrayT:
    """``exp(x) - 1`` below zero, and ``x`` above."""
    return activate("elu", x)


def sigmoid(x: ArrayT) -> ArrayT:
    """``1 / (1 + exp(-x))``."""
    return activate("sigmoid", x)


def tanh(x: ArrayT) -> ArrayT:
    """The hyperbolic tangent."""
    return activate("tanh", x)


def dropout(x: ArrayT, probability: float, training: bool = True) -> ArrayT:
    """Zeroes values at random, and scales the others up. Sparse Features stay sparse."""
    if not training:
        return x
    rows = x.values if isinstance(x, Features) else feature("dropout", "x", x)
    options = "none", as_real("dropout", "probability", probability)
    (result,) = run("epilogue", [], options, [rows], is_random=True)
    return x.with_values(result) if isinstance(x, Features) else result  # type: ignore[no-any-return]


def exp(x: ArrayT) -> ArrayT:
    """The exponential of each element."""
    result: ArrayT = call("exp", [], feature("exp", "x", x))
    return result


def sqrt(x: ArrayT) -> ArrayT:
    """The square root of each element."""
    result: ArrayT = call("sqrt", [], feature("sqrt", "x", x))
    return result


def clamp(x: ArrayT, low: float = -np.inf, high: float = np.inf) -> ArrayT:
    """Limits each element to a range."""
    bounds = as_real("clamp", "low", low), as_real("clamp", "high", high)
    result: ArrayT = call("clamp", bounds, feature("clamp", "x", x))
    return result


def maximum(a: ArrayT, b: ArrayT) -> ArrayT:
    """For two of one shape and type. In a tie, ``a`` gets the gradient."""
    result: ArrayT = call("maximum", [], *promoted(features("maximum", a=a, b=b)))
    return result


def concat(parts: Sequence[ArrayT], axis: int = 1) -> ArrayT:
    """Joins along the first or the second axis."""
    rows = [feature("concat", "a part", part) for part in parts]
    if axis < 0 and rows:
        axis += len(rows[0].shape)
    result: ArrayT = call("concat", [axis], *promoted(rows))
    return result


def linear(x: ArrayT, weight: ArrayT, bias: ArrayT | None = None) -> ArrayT:
    """``x @ weight.T + bias``, in one pass."""
    inputs = lowered(features("linear", x=x), features("linear", weight=weight, bias=bias))
    result: ArrayT = call("linear", [], *inputs)
    return result


def pair_dot(x_src: ArrayT, x_dst: ArrayT, src: Any, dst: Any) -> ArrayT:
    """The dot product of ``x_src[src[i]]`` and ``x_dst[dst[i]]``, without gathering the rows."""
    where = "pair_dot"
    ends = indices(where, "src", src), indices(where, "dst", dst)
    result: ArrayT = call(where, [], *lowered(features(where, x_src=x_src, x_dst=x_dst)), *ends)
    return result


def normalize(where: str, x: Any, weight: Any, bias: Any, eps: float, *more: Any) -> Any:
    inputs = features(where, x=x, weight=weight, bias=bias)
    return call(where, [as_real(where, "eps", eps)], *inputs, *more)


def batch_norm(
    x: ArrayT, weight: ArrayT | None = None, bias: ArrayT | None = None, eps: float = 1e-5
) -> ArrayT:
    """By the mean and variance of each column. The layer BatchNorm keeps running statistics."""
    result: ArrayT = normalize("batch_norm", x, weight, bias, eps)
    return result


def layer_norm(
    x: ArrayT, weight: ArrayT | None = None, bias: ArrayT | None = None, eps: float = 1e-5
) -> ArrayT:
    """By the mean and variance of each row."""
    result: ArrayT = normalize("layer_norm", x, weight, bias, eps)
    return result


def graph_layer_norm(
    x: ArrayT,
    offsets: Any = None,
    weight: ArrayT | None = None,
    bias: ArrayT | None = None,
    eps: float = 1e-5,
) -> ArrayT:
    """By the mean and variance of all values of each graph, whose rows begin at ``offsets``."""
    where = "graph_layer_norm"
    result: ArrayT = normalize(where, x, weight, bias, eps, optional_offsets(where, offsets))
    return result


def optional_offsets(where: str, offsets: Any) -> Any:
    return None if offsets is None else indices(where, "offsets", offsets)


def global_pool(x: ArrayT, offsets: Any = None, reduce: Reduce = "sum") -> ArrayT:
    """A row for each graph, from the rows ``offsets[i]`` up to ``offsets[i + 1]``, or from all."""
    where = "global_pool"
    rows = feature(where, "x", x)
    result: ArrayT = call(where, [str(reduce)], rows, optional_offsets(where, offsets))
    return result


def global_add_pool(x: ArrayT, offsets: Any = None) -> ArrayT:
    """``global_pool`` by the sum."""
    return global_pool(x, offsets, "sum")


def global_mean_pool(x: ArrayT, offsets: Any = None) -> ArrayT:
    """``global_pool`` by the mean."""
    return global_pool(x, offsets, "mean")


def global_max_pool(x: ArrayT, offsets: Any = None) -> ArrayT:
    """``global_pool`` by the maximum."""
    return global_pool(x, offsets, "max")


def as_mask(where: str, mask: Any) -> Any:
    if mask is not None and not hasattr(mask, "dtype"):
        mask = np.asarray(mask)
    if mask is not None and type_name(mask) != "bool":
        raise TypeError(f"{where}: mask must have a bool for each row, found {mask.dtype}")
    return mask


def cross_entropy(logits: ArrayT, labels: Any, mask: Any = None) -> ArrayT:
    """The mean of ``-log softmax(logits)[label]`` over the rows in ``mask``. -1 is no label."""
    where = "cross_entropy"
    inputs = feature(where, "logits", logits), indices(where, "labels", labels)
    result: ArrayT = call(where, [], *inputs, as_mask(where, mask))
    return result


def pointwise_loss(where: str, predictions: Any, targets: Any, mask: Any) -> Any:
    rows = feature(where, "the predictions", predictions)
    if getattr(targets, "requires_grad", False):
        raise ValueError(f"{where}: targets would get no gradient here; detach() them first")
    constants = targets if isinstance(targets, Tensor) else weights(where, targets, type_name(rows))
    return call(where, [], rows, constants, as_mask(where, mask))


def binary_cross_entropy_with_logits(logits: ArrayT, targets: Any, mask: Any = None) -> ArrayT:
    """The mean over the rows in ``mask``. Targets are probabilities, or NaN for no label."""
    result: ArrayT = pointwise_loss("binary_cross_entropy_with_logits", logits, targets, mask)
    return result


def mse_loss(predictions: ArrayT, targets: Any, mask: Any = None) -> ArrayT:
    """The mean squared error over the rows in ``mask``. A target of NaN does not count."""
    result: ArrayT = pointwise_loss("mse_loss", predictions, targets, mask)
    return result


def bpr_loss(
    positive: ArrayT, negative: ArrayT, parameters: ArrayT | None = None, lambda_reg: float = 0.0
) -> ArrayT:
    """The mean of ``-log sigmoid(positive - negative)``, and an L2 penalty, as PyG's BPRLoss."""
    where = "bpr_loss"
    inputs = promoted(features(where, positive=positive, negative=negative, parameters=parameters))
    result: ArrayT = call(where, [as_real(where, "lambda_reg", lambda_reg)], *inputs)
    return result
