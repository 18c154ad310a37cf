"""What Tensors are made from: types, devices and other libraries' arrays."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _core
from .._arrays import Array, as_array, as_indices, require_constant
from .._foreign import lend

STORED_TYPES = ("float32", "float64", "int32", "int64", "bool")
# DLPack's numbers for CUDA and HIP, and for the default stream of each.
GPU_STREAMS = {2: 1, 10: 0}


@contextmanager
def no_grad() -> Iterator[None]:
    """Within it, this thread's Tensors record nothing for a backward pass. Also a decorator."""
    _core.enter_no_grad()
    try:
        yield
    finally:
        _core.exit_no_grad()


def stored(where: str, name: str, values: Any, dtype: str | None = None) -> Array:
    """As an array of `dtype`, or else of the nearest type that a Tensor can hold."""
    array = as_array(where, name, lend(values))
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{where}: {name} must hold real numbers, found {array.dtype}")
    if dtype is None and array.dtype.kind in "iu":
        return as_indices(where, name, array)
    if dtype is None:
        is_double = array.dtype.itemsize >= 8 and hasattr(values, "dtype")
        dtype = "bool" if array.dtype.kind == "b" else "float64" if is_double else "float32"
    return array.astype(dtype, copy=False)


def is_on_gpu(values: Any) -> bool:
    return hasattr(values, "__dlpack_device__") and values.__dlpack_device__()[0] in GPU_STREAMS


def copy_on_gpu(where: str, name: str, values: Any) -> _core.Tensor:
    require_constant(where, name, values)
    device = values.__dlpack_device__()
    handle = _core.Tensor.from_array(values.__dlpack__(stream=GPU_STREAMS[device[0]]), True)
    _core.synchronize(*device)  # its owner may reuse the memory
    return handle


def call(function: _core.Call, *inputs: _core.Tensor | None) -> _core.Tensor:
    return _core.apply(function, inputs)[0]


def parse_target(where: str, target: DTypeLike) -> tuple[str | None, str | None]:
    """The type and the device, of which `target` names one."""
    name = str(target)
    if name.partition(":")[0] in ("cpu", "cuda", "hip"):
        return None, name
    try:
        name = np.dtype(target).name
    except TypeError:
        name = ""
    if target is None or name not in STORED_TYPES:
        choices = ", ".join(STORED_TYPES)
        raise ValueError(f"{where}: expected a device or one of {choices}; found {target!r}")
    return name, None
