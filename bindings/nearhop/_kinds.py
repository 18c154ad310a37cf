"""Tells whose array a value is, without importing its library."""

import sys
from typing import Any

import numpy as np


def is_torch(value: object) -> bool:
    module = sys.modules.get("torch")
    return module is not None and isinstance(value, module.Tensor)


def is_foreign(value: object) -> bool:
    """Of a library besides NumPy and torch."""
    if value is None or isinstance(value, np.ndarray):
        return False
    return hasattr(value, "__dlpack__") and not is_torch(value)


def type_name(values: Any) -> str:
    return str(getattr(values, "dtype", "")).removeprefix("torch.")


def bridge() -> Any:
    import nearhop._torch as module  # noqa: PLC0415

    return module
