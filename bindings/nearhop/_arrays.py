"""Brings arguments to the element types that the engine takes, copying only to convert."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]


def as_indices(where: str, name: str, values: ArrayLike) -> Array:
    array = np.asarray(values)
    if array.dtype in (np.int32, np.int64):
        return array
    # An empty list arrives as float64.
    if array.dtype.kind not in "iu" and array.size > 0:
        raise TypeError(f"{where}: {name} must hold integers, found {array.dtype}")
    return array.astype(np.int64)


def as_weights(
    where: str, values: ArrayLike | None, dtype: DTypeLike | None = None
) -> Array | None:
    """Real numbers as `dtype`, or else as the narrowest float type that keeps them."""
    if values is None:
        return None
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{where}: weight must hold real numbers, found {array.dtype}")
    if dtype is None:
        dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    return array.astype(dtype, copy=False)


def as_features(where: str, name: str, values: ArrayLike) -> Array:
    array = np.asarray(values)
    if array.dtype.char not in "fd":
        raise TypeError(f"{where}: {name} must be float32 or float64, found {array.dtype}")
    return array if array.dtype.isnative else array.astype(array.dtype.char)
