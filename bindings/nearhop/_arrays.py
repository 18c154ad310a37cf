"""Brings arguments to the element types that the engine takes, copying only to convert."""

import operator
from typing import Any, NamedTuple, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]

FLOAT32 = np.dtype(np.float32)
INDEX_TYPES = np.dtype(np.int64), np.dtype(np.int32)
MAX_COUNT = int(np.iinfo(np.int64).max)
MAX_AXES = 4


class Quantized(NamedTuple):
    """Features that stand for ``values * scale / 127``: int8 values, and a scale for each column.

    ``spmm``, the engine's layers and its models read them as they are.
    """

    values: Any
    scale: Any

    def rows(self, index: Any) -> "Quantized":
        """Those of ``values[index]``, as for the sources of a block."""
        return Quantized(self.values[index], self.scale)


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """That of the package ml_dtypes. NumPy has none of its own."""
    return dtype.kind == "V" and dtype.name == "bfloat16"


def is_real(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" or is_bfloat16(dtype)


def as_count(where: str, name: str, value: SupportsIndex) -> int:
    # Testing for a protocol takes microseconds, so the usual types come first.
    if not isinstance(value, (int, np.integer)) and not isinstance(value, SupportsIndex):
        raise TypeError(f"{where}: {name} must be an integer, found {type(value).__name__}")
    count = value if type(value) is int else operator.index(value)
    if not 0 <= count <= MAX_COUNT:
        raise ValueError(f"{where}: {name} is out of range: {count}")
    return count


def as_optional_count(where: str, name: str, value: SupportsIndex | None) -> int | None:
    return None if value is None else as_count(where, name, value)


def require_constant(where: str, name: str, value: object) -> None:
    if getattr(value, "requires_grad", False):
        raise ValueError(f"{where}: {name} would get no gradient here; detach() it first")


def as_real(where: str, name: str, value: SupportsFloat) -> float:
    if not isinstance(value, (float, int)) and not isinstance(value, SupportsFloat):
        raise TypeError(f"{where}: {name} must be a number, found {type(value).__name__}")
    require_constant(where, name, value)
    return float(value)


def as_array(where: str, name: str, values: ArrayLike) -> Array:
    require_constant(where, name, values)
    array = np.asarray(values)
    if array.ndim > MAX_AXES:
        raise ValueError(f"{where}: {name} has too many axes: {array.shape}")
    return array


def as_indices(where: str, name: str, values: ArrayLike) -> Array:
    array = as_array(where, name, values)
    if array.dtype in INDEX_TYPES:
        return array
    # An empty list arrives as float64.
    if array.dtype.kind not in "iu" and array.size > 0:
        raise TypeError(f"{where}: {name} must hold integers, found {array.dtype}")
    if array.dtype.kind == "u" and int(array.max(initial=0)) > MAX_COUNT:
        raise ValueError(f"{where}: {name}[{array.argmax()}] is out of range: {array.max()}")
    return array.astype(np.int64)


def as_weights(
    where: str, values: ArrayLike | None, dtype: DTypeLike | None = None
) -> Array | None:
    """Real numbers as `dtype`, or else as the narrowest float type that keeps them."""
    if values is None:
        return None
    array = as_array(where, "weight", values)
    if not is_real(array.dtype):
        raise TypeError(f"{where}: weight must hold real numbers, found {array.dtype}")
    if dtype is None:
        dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    return array.astype(dtype, copy=False)


def as_features(where: str, name: str, values: ArrayLike) -> Array:
    array = as_array(where, name, values)
    if array.dtype.char not in "fde" and not is_bfloat16(array.dtype):
        raise not_floats(where, name, array.dtype)
    return array if array.dtype.isnative else array.astype(array.dtype.char)


def not_floats(where: str, name: str, dtype: object) -> TypeError:
    return TypeError(
        f"{where}: {name} must be float16, bfloat16, float32 or float64, found {dtype}"
    )
