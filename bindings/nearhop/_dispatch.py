"""Runs an operator on NumPy arrays or on torch tensors, and returns the kind that it was given.

torch is imported only once the caller has passed one of its tensors.
"""

import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from . import _core
from ._arrays import Array, as_features, as_indices, as_weights
from ._graph import Graph

if TYPE_CHECKING:
    import torch

ArrayT = TypeVar("ArrayT", Array, "torch.Tensor")
Reduce: TypeAlias = Literal["sum", "mean", "max", "min"]


def is_torch(value: object) -> bool:
    module = sys.modules.get("torch")
    return module is not None and isinstance(value, module.Tensor)


@cache
def bridge() -> Any:
    from . import _torch  # noqa: PLC0415

    return _torch


def handle_of(where: str, g: Graph, name: str = "g") -> _core.Graph:
    if not isinstance(g, Graph):
        raise TypeError(f"{where}: {name} must be a nearhop.Graph, found {type(g).__name__}")
    return g._handle


def features(where: str, **named: Any) -> list[Any]:
    """Each as float32 or float64, in the kind of array that it is. None stays None."""
    checked = []
    for name, values in named.items():
        if values is not None:
            check = bridge().as_features if is_torch(values) else as_features
            values = check(where, name, values)  # noqa: PLW2901
        checked.append(values)
    return checked


def indices(where: str, name: str, values: Any) -> Any:
    return (bridge().as_indices if is_torch(values) else as_indices)(where, name, values)


def numbers(where: str, **named: Any) -> list[Any]:
    """As features(), but integers are accepted too."""

    def check(name: str, values: Any) -> Any:
        if "int" in str(getattr(values, "dtype", "")):
            return indices(where, name, values)
        return features(where, **{name: values})[0]

    return [check(name, values) for name, values in named.items()]


def weights(where: str, values: Any, like: Any = None) -> Any:
    """Real numbers, in the floating type of `like` if that is given."""
    dtype = None if like is None else str(like.dtype).removeprefix("torch.")
    return (bridge().as_weights if is_torch(values) else as_weights)(where, values, dtype)


def run(call: _core.Call, inputs: Sequence[Any], is_random: bool = False) -> list[Any]:
    if any(map(is_torch, inputs)):
        return list(bridge().run(call, inputs, is_random))
    return call.run(inputs, (None, 0))


def run_one(call: _core.Call, *inputs: Any) -> Any:
    return run(call, inputs)[0]
