"""The types in which operators work: under torch's autocast or the engine's, and on request."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _core
from ._kinds import HALVES, bridge, is_foreign, is_torch, name_of_type, type_name
from ._native.tensor import Tensor

NARROW = (*HALVES, "float32")


def real_type(where: str, name: str, dtype: Any) -> str | None:
    """The name of a floating type that is given in any library's way. None stays None."""
    if dtype is None:
        return None
    found = name_of_type(dtype)
    if found not in NARROW and found != "float64":
        raise TypeError(f"{where}: {name} must be a floating type, found {dtype!r}")
    return found


def autocast_of(operands: Sequence[Any]) -> tuple[str | None, Any]:
    """The type of any autocast that governs a call, and the operand whose kind decides that."""
    for values in operands:
        if values is None or isinstance(values, np.ndarray):
            continue
        if is_torch(values):
            # The quick test spares each small call the way into the bridge.
            is_on = sys.modules["torch"]._C._is_any_autocast_enabled()
            return bridge().autocast_type(values) if is_on else None, values
        if isinstance(values, Tensor):
            return _core.autocast_type(), values
    return None, None


def converted(values: Any, dtype: str, like: Any) -> Any:
    """Float64 and integers stay as they are, as under torch's autocast."""
    if type_name(values) not in NARROW or type_name(values) == dtype:
        return values
    if isinstance(values, Tensor):
        return values.to(dtype)
    if isinstance(like, Tensor):
        return Tensor(values, dtype, like.device)
    return values if is_foreign(values) else bridge().converted(values, dtype, like)


def lowered(features: Sequence[Any], small: Sequence[Any] = ()) -> Sequence[Any]:
    """The operands of a product: under autocast, `features` in its type, and then `small` ones,
    such as weights, in that or in float32."""
    dtype, like = autocast_of(features)
    if dtype is None:
        return (*features, *small) if small else features
    return [
        *[converted(x, dtype, like) for x in features],
        *[x if type_name(x) == dtype else converted(x, "float32", like) for x in small],
    ]


def promoted(operands: Sequence[Any]) -> Sequence[Any]:
    """Under autocast, where types mix without anyone's asking, those that differ become float32."""
    dtype, like = autocast_of(operands)
    if dtype is None or len({type_name(x) for x in operands if x is not None}) < 2:
        return operands
    return [converted(x, "float32", like) for x in operands]
