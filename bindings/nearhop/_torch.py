"""Puts any operator of the engine on torch's autograd tape, without linking to libtorch.

The engine records the call and computes its gradient. What it saves for that is handed to torch in
between, so torch notices edits in place, and its checkpointing can drop and recompute it.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch.autograd.forward_ad import unpack_dual

from . import _arrays, _core
from ._arrays import MAX_AXES, Array

_core.find_openmp(torch._C.__file__)


def require_plain(where: str, name: str, tensor: torch.Tensor) -> None:
    if not tensor.is_cpu or tensor.layout != torch.strided:
        found = f"{tensor.layout} on {tensor.device}"
        raise ValueError(f"{where}: {name} must be a dense tensor on the CPU, found {found}")
    if unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
        raise NotImplementedError(f"{where}: there is no forward-mode derivative for {name}")
    if tensor.ndim > MAX_AXES:
        raise ValueError(f"{where}: {name} has too many axes: {tuple(tensor.shape)}")


def as_features(where: str, name: str, tensor: torch.Tensor) -> torch.Tensor:
    require_plain(where, name, tensor)
    if tensor.dtype not in (torch.float32, torch.float64):
        raise TypeError(f"{where}: {name} must be float32 or float64, found {tensor.dtype}")
    return tensor


def as_indices(where: str, name: str, tensor: torch.Tensor) -> torch.Tensor:
    require_plain(where, name, tensor)
    if tensor.dtype in (torch.int32, torch.int64):
        return tensor
    return torch.from_numpy(_arrays.as_indices(where, name, to_array(tensor)))


def as_weights(where: str, tensor: torch.Tensor, dtype: str | None) -> torch.Tensor:
    require_plain(where, "weight", tensor)
    if tensor.is_complex():
        raise TypeError(f"{where}: weight must hold real numbers, found {tensor.dtype}")
    own = torch.promote_types(tensor.dtype, torch.float32)
    return tensor.to(own if dtype is None else getattr(torch, dtype))


def to_array(value: Any) -> Any:
    """A tensor's memory as an array. Anything else stays as it is."""
    if not isinstance(value, torch.Tensor):
        return value
    return value.numpy(force=value.requires_grad or value.is_neg())


def to_tensor(array: Array | None) -> torch.Tensor | None:
    return None if array is None else torch.from_numpy(array)


def host(is_random: bool = False) -> tuple[int | None, int]:
    # From torch's generator, so that torch.manual_seed governs it and a checkpoint repeats it.
    seed = int(torch.randint(2**62, (), device="cpu")) if is_random else None
    return seed, torch.get_num_threads()


class Closure(Protocol):
    """Tensors that a callback differentiates by itself while the engine's backward pass runs."""

    def tensors(self) -> list[torch.Tensor]: ...
    def start_backward(self) -> None: ...
    def finish_backward(self) -> list[torch.Tensor | None]: ...


class Recorded(torch.autograd.Function):
    """A call that has already run. The tensors are its inputs, and then those of its closure."""

    @staticmethod
    def forward(ctx: Any, record: Any, closure: Closure | None, *tensors: Any) -> tuple[Any, ...]:
        ctx.tape, results, saved, is_saved = record
        outputs = tuple(map(torch.from_numpy, results))
        ctx.closure, ctx.num_saved = closure, len(saved)
        ctx.num_inputs = len(is_saved) - len(outputs)
        inputs, captured = tensors[: ctx.num_inputs], tensors[ctx.num_inputs :]
        # Saving the tensors that own the saved memory is what makes torch watch it for edits.
        owners = [t for t, shares in zip(inputs + outputs, is_saved, strict=True) if shares]
        ctx.save_for_backward(*map(torch.from_numpy, saved), *owners, *captured)
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("nearhop's operators have no second derivative (create_graph=True)")
        saved = [to_array(tensor) for tensor in ctx.saved_tensors[: ctx.num_saved]]
        if ctx.closure:
            ctx.closure.start_backward()
        results = ctx.tape.backward(saved, [to_array(grad) for grad in grads], host())
        of_captured = ctx.closure.finish_backward() if ctx.closure else []
        return None, None, *map(to_tensor, results), *of_captured


def run(
    call: _core.Call, inputs: Sequence[Any], is_random: bool, closure: Closure | None = None
) -> Sequence[torch.Tensor]:
    needs_grad = [isinstance(value, torch.Tensor) and value.requires_grad for value in inputs]
    if not (torch.is_grad_enabled() and any(needs_grad)):
        return [
            torch.from_numpy(array)
            for array in call.run(list(map(to_array, inputs)), host(is_random))
        ]

    # Nothing would notice an edit to a NumPy array before the backward pass, so those are copied.
    tensors = [torch.from_numpy(v.copy()) if isinstance(v, np.ndarray) else v for v in inputs]
    record = call.record(list(map(to_array, tensors)), needs_grad, host(is_random))
    if closure is not None:
        tensors += closure.tensors()
    outputs: Sequence[torch.Tensor] = Recorded.apply(record, closure, *tensors)
    return outputs
