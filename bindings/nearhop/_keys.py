"""Arrays that stand for other objects, where only arrays may pass: in a compiled torch graph."""

import itertools
import weakref
from typing import Any

import numpy as np

from ._arrays import Array

_numbers = itertools.count()
_held: dict[int, tuple[Any, weakref.ref[Array]]] = {}


def key_for(value: object) -> Array:
    """A number in an array, which keeps `value` alive for as long as its memory is in use."""
    number = next(_numbers)
    key = np.array([number])
    _held[number] = value, weakref.ref(key, lambda _, held=_held: held.pop(number))  # type: ignore[misc]
    return key


def value_of(key: Any) -> Any:
    """None if only copies of the key are left."""
    return _held.get(int(key[0]), (None,))[0]
