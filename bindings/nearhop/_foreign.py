"""Arrays of other libraries, such as JAX and CuPy, which cross by DLPack."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from . import _core
from ._kinds import is_foreign, type_name

CPU, CUDA = 1, 2


class SupportsDLPack(Protocol):
    def __dlpack__(self, *, stream: Any = ...) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...


class Result:
    """An array of ours, for one call of any library's ``from_dlpack``."""

    def __init__(self, capsule: Any, device: tuple[int, int]) -> None:
        self._capsule, self._device = capsule, device

    def __dlpack__(self, *, stream: Any = None, **_: Any) -> Any:
        _core.synchronize(*self._device)
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device


def lend(values: Any) -> Any:
    """As the engine takes it. On a GPU that is a capsule, ready for the default stream."""
    if not is_foreign(values):
        return values
    kind, _ = values.__dlpack_device__()
    if kind == CPU:
        # Unlike a plain capsule, NumPy can take a read-only array. But it knows no bfloat16.
        is_unknown = type_name(values) == "bfloat16"
        return values.__dlpack__() if is_unknown else np.from_dlpack(values)
    return values.__dlpack__(stream=1 if kind == CUDA else 0)


def maker_of(inputs: Sequence[Any]) -> Callable[[Any], Any]:
    """Makes capsules into the kind of the first foreign input; else into NumPy arrays."""
    like = next(filter(is_foreign, inputs), None)
    if like is None:
        return _core.to_numpy
    device = like.__dlpack_device__()
    if hasattr(like, "__array_namespace__"):
        library = like.__array_namespace__()
    else:
        library = sys.modules.get(type(like).__module__.partition(".")[0])
    from_dlpack = getattr(library, "from_dlpack", None)
    if from_dlpack is None and device[0] == CPU:
        return _core.to_numpy

    def make(capsule: Any) -> Any:
        result = Result(capsule, device)
        return result if from_dlpack is None else from_dlpack(result)

    return make


def run(call: _core.Call, inputs: Sequence[Any]) -> list[Any]:
    results = call.run([lend(values) for values in inputs], (None, 0, None))
    # The inputs' library may reuse their memory once we return.
    _core.synchronize(*next(filter(is_foreign, inputs)).__dlpack_device__())
    return list(map(maker_of(inputs), results))
