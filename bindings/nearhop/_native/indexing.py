"""NumPy's indexing, as views and gathers."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from .tensor import Tensor


def select(x: Tensor, key: Any) -> Tensor:
    """Takes integers, slices, None and `...`, and for the first axis a vector or a mask."""
    keys = list(key) if isinstance(key, tuple) else [key]
    unnamed = x.ndim - sum(part is not None and part is not ... for part in keys)
    if unnamed < 0 or sum(part is ... for part in keys) > 1:
        raise IndexError(f"too many indices for shape {x.shape}")
    axis = 0
    for position, part in enumerate(keys):
        shape = x.shape
        if part is ...:
            axis += unnamed
        elif part is None:
            x = x.reshape(*shape[:axis], 1, *shape[axis:])
            axis += 1
        elif isinstance(part, slice) and part.step in (None, 1):
            begin, end, _ = part.indices(shape[axis])
            x = narrowed(x, axis, begin, max(end - begin, 0))
            axis += 1
        elif isinstance(part, int | np.integer) and not isinstance(part, bool):
            if not -shape[axis] <= part < shape[axis]:
                raise IndexError(f"index {part} is out of range for an axis of {shape[axis]}")
            x = narrowed(x, axis, operator.index(part) % shape[axis], 1)
            x = x.reshape(*shape[:axis], *shape[axis + 1 :])
        elif position == 0:
            x = x._rows(row_numbers(part, shape[0]))
            axis += 1
        else:
            raise IndexError("only the first axis takes an array, or a slice with a step")
    return x


def narrowed(x: Tensor, axis: int, begin: int, length: int) -> Tensor:
    shape = x.shape
    if length == shape[axis]:
        return x
    if axis < 2:
        return x.narrow(axis, begin, length)
    part = x.reshape(math.prod(shape[:axis]), *shape[axis:]).narrow(1, begin, length)
    return part.reshape(*shape[:axis], length, *shape[axis + 1 :])


def row_numbers(key: Any, count: int) -> Any:
    if isinstance(key, slice):
        return np.arange(*key.indices(count))
    if hasattr(key, "_rows") and key.dtype.kind == "i":
        return key
    index = np.asarray(key)
    if index.dtype.kind == "b" and index.shape == (count,):
        return np.flatnonzero(index)
    if index.ndim != 1 or (index.dtype.kind not in "iu" and index.size > 0):
        found = f"{index.dtype} of shape {index.shape}"
        raise IndexError(f"expected row numbers or a mask of {count} rows, found {found}")
    return np.where((index < 0) & (index >= -count), index.astype(np.int64) + count, index).astype(
        np.int64
    )
