"""What Tensors are made from: types, devices and other libraries' arrays."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import _core
from .._arrays import Array, as_array, as_indices, is_real, require_constant
from .._foreign import lend
from .._kinds import HALVES, name_of_type, type_name

# Arrays of these types keep them only in a Tensor, or beside one. As data they are widened.
UNUSUAL_TYPES = (*HALVES, "int8", "complex64", "complex128")
STORED_TYPES = ("float32", "float64", "int32", "int64", "bool", *UNUSUAL_TYPES)
# DLPack's numbers for CUDA and HIP, and for the default stream of each.
GPU_STREAMS = {2: 1, 10: 0}


class BFloat16:
    """The ``dtype`` of a Tensor of bfloat16, which NumPy does not have."""

    name, kind, itemsize = "bfloat16", "f", 2

    def __eq__(self, other: object) -> bool:
        return name_of_type(other) == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


bfloat16 = BFloat16()


def dtype_named(name: str) -> Any:
    return bfloat16 if name == "bfloat16" else np.dtype(name)


def unusual_type(values: Any) -> str | None:
    return name if (name := type_name(values)) in UNUSUAL_TYPES else None


@contextmanager
def autocast(dtype: Any = "bfloat16") -> Iterator[None]:
    """Within it, this thread's layers and products of Tensors work in bfloat16 or float16.

    Parameters, their gradients, losses and the results of built-in models stay float32. "float32"
    turns an outer one off. Also a decorator.
    """
    name = name_of_type(dtype)
    if name not in (*HALVES, "float32"):
        raise ValueError(f"autocast: expected bfloat16, float16 or float32, found {dtype!r}")
    _core.enter_autocast(name)
    try:
        yield
    finally:
        _core.exit_autocast()


@contextmanager
def no_grad() -> Iterator[None]:
    """Within it, this thread's Tensors record nothing for a backward pass. Also a decorator."""
    _core.enter_no_grad()
    try:
        yield
    finally:
        _core.exit_no_grad()


def stored(where: str, name: str, values: Any, dtype: str | None = None) -> Array:
    """As an array of `dtype`, with float32 for bfloat16, or else of the nearest usual type."""
    array = as_array(where, name, lend(values))
    if not (is_real(array.dtype) or (array.dtype.kind == "c" and "complex" in str(dtype))):
        raise TypeError(f"{where}: {name} must hold real numbers, found {array.dtype}")
    if dtype is None and array.dtype.kind in "iu":
        return as_indices(where, name, array)
    if dtype is None:
        is_double = array.dtype.itemsize >= 8 and hasattr(values, "dtype")
        dtype = "bool" if array.dtype.kind == "b" else "float64" if is_double else "float32"
    return array.astype("float32" if dtype == "bfloat16" else dtype, copy=False)


def needs_dlpack(values: Any) -> bool:
    """Whether NumPy cannot read it."""
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack_device__"):
        return False
    return values.__dlpack_device__()[0] in GPU_STREAMS or type_name(values) == "bfloat16"


def copy_by_dlpack(where: str, name: str, values: Any) -> _core.Tensor:
    require_constant(where, name, values)
    device = values.__dlpack_device__()
    handle = _core.Tensor.from_array(values.__dlpack__(stream=GPU_STREAMS.get(device[0])), True)
    _core.synchronize(*device)  # its owner may reuse the memory
    return handle


def call(function: _core.Call, *inputs: _core.Tensor | None) -> _core.Tensor:
    return _core.apply(function, inputs)[0]


def as_type(handle: _core.Tensor, dtype: str | None) -> _core.Tensor:
    return handle if dtype is None or dtype == handle.dtype else call(_core.to_dtype(dtype), handle)


def parse_type(where: str, dtype: Any) -> str:
    name = name_of_type(dtype)
    if name not in STORED_TYPES:
        raise ValueError(f"{where}: expected one of {', '.join(STORED_TYPES)}; found {dtype!r}")
    return name


def parse_target(where: str, target: Any) -> tuple[str | None, str | None]:
    """The type and the device, of which `target` names one."""
    name = str(target)
    if name.partition(":")[0] in ("cpu", "cuda", "hip"):
        return None, name
    name = name_of_type(target)
    if target is None or name not in STORED_TYPES:
        choices = ", ".join(STORED_TYPES)
        raise ValueError(f"{where}: expected a device or one of {choices}; found {target!r}")
    return name, None
