"""Runs operators on the engine's tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._arrays import FLOAT32, INDEX_TYPES
from .handles import unusual_type
from .tensor import Tensor, handle_for, wrap

AS_THEY_ARE = (*INDEX_TYPES, FLOAT32)


def run_on_tensors(function: _core.Call, inputs: Sequence[Any]) -> list[Tensor]:
    """Runs an operator on the engine's own tape, on the device of the Tensors among its inputs."""
    handles: list[_core.Tensor | None] = []
    for values in inputs:
        if isinstance(values, Tensor):
            handles.append(values._handle)
        else:
            handles.append(None if values is None else handle_beside(inputs, values))
    return list(map(wrap, _core.apply(function, handles)))


def handle_beside(operands: Sequence[Any], values: Any) -> _core.Tensor:
    """For an operand that is not a Tensor."""
    device = "cpu"
    for other in operands:
        if isinstance(other, Tensor):
            device = other._handle.device
            break
    if device == "cpu" and type(values) is np.ndarray and values.dtype in AS_THEY_ARE:
        return _core.Tensor.from_array(values, _core.is_grad_enabled())
    return handle_for("operator", "an argument", values, unusual_type(values), device)


def propagate_tensors(
    g: _core.Graph, message: Callable[..., Any], inputs: Sequence[Any], *options: Any
) -> Tensor:
    def on_handles(*handles: _core.Tensor | None) -> _core.Tensor:
        result = message(*[None if handle is None else wrap(handle) for handle in handles])
        if not isinstance(result, Tensor):
            found = type(result).__name__
            raise TypeError(f"propagate: message must return a nearhop.Tensor, found {found}")
        return result._handle

    return run_on_tensors(_core.propagate_tensors(g, on_handles, *options), inputs)[0]
