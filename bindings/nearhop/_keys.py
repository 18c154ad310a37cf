"""Arrays that stand for other objects, where only arrays may pass: in a compiled torch graph."""

import itertools
import sys
import weakref
from functools import partial
from typing import Any

import numpy as np

from ._arrays import Array

_numbers = itertools.count()
_held: dict[int, tuple[Any, weakref.ref[Array]]] = {}


def key_for(value: object) -> Any:
    """A number in an array, which keeps `value` alive for as long as its memory is in use."""
    torch = sys.modules.get("torch")
    # Tracing would put another array in place of the one that is watched.
    if torch is not None and torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(key_for)(value)
    number = next(_numbers)
    key = np.array([number])
    _held[number] = value, weakref.ref(key, partial(_held.pop, number))
    # torch.compile takes NumPy arrays too, but not under inference_mode.
    if torch is None:
        return key
    if not torch.is_inference_mode_enabled():
        return torch.from_numpy(key)
    with torch.inference_mode(False):
        return torch.from_numpy(key)


def value_of(key: Any) -> Any:
    """None if only copies of the key are left."""
    return _held.get(int(key[0]), (None,))[0]
