"""Runs an operator on any kind of array, and returns the kind that it was given.

torch is imported only once the caller has passed one of its tensors.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from numpy import ndarray

from . import _core, _foreign
from ._arrays import FLOAT32, INDEX_TYPES, MAX_AXES, Array, as_features, as_indices, as_weights
from ._graph import GraphLike, get_handle
from ._kinds import HALVES, bridge, is_foreign, is_torch, type_name
from ._native.operators import run_on_tensors
from ._native.tensor import Tensor

if TYPE_CHECKING:
    import torch

ArrayT = TypeVar("ArrayT", Array, "torch.Tensor", Tensor, _foreign.SupportsDLPack)
Reduce: TypeAlias = Literal["sum", "mean", "max", "min"]


def graph_of(where: str, g: GraphLike, name: str = "g") -> GraphLike:
    if not isinstance(g, GraphLike):
        raise TypeError(f"{where}: {name} must be a nearhop.Graph, found {type(g).__name__}")
    return g


def handle_of(where: str, g: GraphLike, name: str = "g") -> _core.Graph:
    handle: _core.Graph = graph_of(where, g, name)._handle
    return handle


def feature(where: str, name: str, values: Any) -> Any:
    """Floats, in the kind of array that it is. None stays None."""
    if type(values) is ndarray:
        if values.dtype is FLOAT32 and values.ndim <= MAX_AXES:
            return values
    elif values is None or type(values) is Tensor:
        return values
    elif is_torch(values):
        return bridge().as_features(where, name, values)
    return values if is_foreign(values) else as_features(where, name, values)


def features(where: str, **named: Any) -> list[Any]:
    return [feature(where, name, values) for name, values in named.items()]


def indices(where: str, name: str, values: Any) -> Any:
    if type(values) is ndarray:
        if values.dtype in INDEX_TYPES and values.ndim <= MAX_AXES:
            return values
    elif is_torch(values):
        return bridge().as_indices(where, name, values)
    return values if is_foreign(values) else as_indices(where, name, values)


def number(where: str, name: str, values: Any) -> Any:
    """As feature(), but integers are accepted too."""
    if type(values) is ndarray:
        is_whole = values.dtype.kind in "iu"
    elif type(values) is Tensor:
        return values
    elif is_torch(values) and values.dtype.is_floating_point:
        return bridge().as_features(where, name, values)
    else:
        is_whole = "int" in type_name(values)
    return (indices if is_whole else feature)(where, name, values)


def numbers(where: str, **named: Any) -> list[Any]:
    return [number(where, name, values) for name, values in named.items()]


def weights(where: str, values: Any, beside: str = "") -> Any:
    """Real numbers, in a floating type that goes with features of the type `beside`, if any.

    Beside 16-bit features they are never rounded to 16 bits.
    """
    if values is None or is_foreign(values):
        return values
    dtype = beside or None
    if dtype is None or dtype in HALVES:
        own = type_name(values)
        if own in HALVES and beside in (own, ""):
            return feature(where, "weight", values)
        dtype = dtype and "float32"
    return (bridge().as_weights if is_torch(values) else as_weights)(where, values, dtype)


def run(
    name: str,
    graphs: Sequence[GraphLike],
    options: Sequence[Any],
    inputs: Sequence[Any],
    is_random: bool = False,
) -> Sequence[Any]:
    """The results of `_core.NAME(*graphs, *options)`, whose shapes `_shapes.py` must know."""
    are_numpy = True
    for values in inputs:
        if values is None or type(values) is ndarray:
            continue
        if type(values) is not Tensor and is_torch(values):
            results: Sequence[Any] = bridge().run(name, graphs, options, inputs, is_random)
            return results
        are_numpy = False
    call: _core.Call = getattr(_core, name)(*map(get_handle, graphs), *options)
    return call.run(inputs, None) if are_numpy else run_call(call, inputs)


def run_call(call: _core.Call, inputs: Sequence[Any]) -> Sequence[Any]:
    """For inputs that are not torch's."""
    for values in inputs:
        if isinstance(values, Tensor):
            return run_on_tensors(call, inputs)
    return _foreign.run(call, inputs) if any(map(is_foreign, inputs)) else call.run(inputs, None)


def run_one(name: str, graphs: Sequence[GraphLike], options: Sequence[Any], *inputs: Any) -> Any:
    return run(name, graphs, options, inputs)[0]
