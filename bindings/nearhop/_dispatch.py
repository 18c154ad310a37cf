"""Runs an operator on any kind of array, and returns the kind that it was given.

torch is imported only once the caller has passed one of its tensors.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

import numpy as np

from . import _core, _foreign
from ._arrays import Array, as_features, as_indices, as_weights, is_ready
from ._graph import GraphLike
from ._kinds import HALVES, bridge, is_foreign, is_torch, type_name
from ._native.tensor import Tensor, run_on_tensors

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
    if values is None or (type(values) is np.ndarray and is_ready(values)):
        return values
    if is_torch(values):
        return bridge().as_features(where, name, values)
    return values if is_foreign(values) else as_features(where, name, values)


def features(where: str, **named: Any) -> list[Any]:
    return [feature(where, name, values) for name, values in named.items()]


def indices(where: str, name: str, values: Any) -> Any:
    if is_torch(values):
        return bridge().as_indices(where, name, values)
    return values if is_foreign(values) else as_indices(where, name, values)


def numbers(where: str, **named: Any) -> list[Any]:
    """As features(), but integers are accepted too."""
    return [
        (indices if "int" in type_name(values) else feature)(where, name, values)
        for name, values in named.items()
    ]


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
    for values in inputs:
        if values is not None and type(values) is not np.ndarray and is_torch(values):
            results: Sequence[Any] = bridge().run(name, graphs, options, inputs, is_random)
            return results
    return run_call(getattr(_core, name)(*[g._handle for g in graphs], *options), inputs)


def run_call(call: _core.Call, inputs: Sequence[Any]) -> Sequence[Any]:
    """For inputs that are not torch's."""
    if any(map(is_foreign, inputs)):
        is_ours = any(isinstance(values, Tensor) for values in inputs)
        return run_on_tensors(call, inputs) if is_ours else _foreign.run(call, inputs)
    return call.run(inputs, None)


def run_one(name: str, graphs: Sequence[GraphLike], options: Sequence[Any], *inputs: Any) -> Any:
    return run(name, graphs, options, inputs)[0]
