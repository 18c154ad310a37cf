"""New Tensors. The random ones follow ``manual_seed``."""

import math
import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from .. import _core
from .._arrays import as_real
from .handles import parse_type
from .tensor import Tensor, wrap

Shape = int | Sequence[int]


def extents(shape: Shape) -> list[int]:
    return [operator.index(extent) for extent in np.atleast_1d(shape)]


def full(shape: Shape, value: float, dtype: DTypeLike = np.float32, device: str = "cpu") -> Tensor:
    """With ``value`` in every element."""
    number = as_real("full", "value", value)
    return wrap(_core.Tensor.full(extents(shape), parse_type("full", dtype), number, str(device)))


def zeros(shape: Shape, dtype: DTypeLike = np.float32, device: str = "cpu") -> Tensor:
    """With 0 in every element."""
    return full(shape, 0, dtype, device)


def random_uniform(shape: Shape, low: float = 0.0, high: float = 1.0) -> Tensor:
    """float32 values on the CPU."""
    return wrap(_core.random_uniform(extents(shape), low, high))


def random_normal(shape: Shape) -> Tensor:
    """float32 values on the CPU, of mean 0 and variance 1."""
    return wrap(_core.random_normal(extents(shape)))


def glorot(shape: Sequence[int]) -> Tensor:
    """Initial weights: uniform within ``sqrt(6 / the sum of the last two extents)``."""
    bound = math.sqrt(6 / max(sum(extents(shape)[-2:]), 1))
    return random_uniform(shape, -bound, bound)
