"""Tells whose array a value is, without importing its library."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np

from . import _late

HALVES = ("float16", "bfloat16")
# NumPy takes microseconds to name a type.
numpy_name = lru_cache(maxsize=64)(str)


def is_torch(value: object) -> bool:
    module = sys.modules.get("torch")
    return module is not None and isinstance(value, module.Tensor)


def is_foreign(value: object) -> bool:
    """Of a library besides NumPy and torch."""
    if value is None or isinstance(value, np.ndarray):
        return False
    return hasattr(value, "__dlpack__") and not is_torch(value)


def type_name(values: Any) -> str:
    dtype = getattr(values, "dtype", "")
    return numpy_name(dtype) if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")


def name_of_type(dtype: Any) -> str:
    """Of a type as NumPy, torch or JAX gives it, or as it is spelt. Empty if it is none."""
    name = str(dtype).removeprefix("torch.")
    if name in (*HALVES, "float32", "float64"):
        return name
    try:
        return np.dtype(dtype if isinstance(dtype, type) else name).name
    except (TypeError, ValueError, SyntaxError):
        return ""


def bridge() -> Any:
    return _late.torch_bridge
