"""Puts any operator of the engine on torch's autograd tape, without linking to libtorch.

The engine records the call and computes its gradient. What it saves for that is handed to torch in
between, so torch notices edits in place, and its checkpointing can drop and recompute it.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, is_grad_enabled, strided
from torch._C import _is_tracing, _len_torch_dispatch_stack
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from . import _arrays, _core, _torch_compile
from ._arrays import MAX_AXES, Array
from ._graph import GraphLike, get_handle
from ._kinds import name_of_type
from ._torch_places import CPU, place_of

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (torch.float32, torch.float64, *HALVES)
INDICES = (torch.int64, torch.int32)

keeps_graph = torch._C._autograd._get_current_graph_task_keep_graph


def require_plain(where: str, name: str, tensor: Tensor) -> None:
    if tensor.layout != strided:
        raise ValueError(f"{where}: {name} must be a dense tensor, found {tensor.layout}")
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
        raise NotImplementedError(f"{where}: there is no forward-mode derivative for {name}")
    if tensor.ndim > MAX_AXES:
        raise ValueError(f"{where}: {name} has too many axes: {tuple(tensor.shape)}")


def autocast_type(tensor: Tensor) -> str | None:
    """The name of the 16-bit type, if autocast is on for this tensor's device."""
    if not (torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(tensor.device.type)):
        return None
    dtype = torch.get_autocast_dtype(tensor.device.type)
    return name_of_type(dtype) if dtype in HALVES else None


def converted(values: Any, dtype: str, like: Tensor) -> Tensor:
    tensor = values if isinstance(values, Tensor) else place_of([like]).copy(values)
    return tensor.to(getattr(torch, dtype))


def as_features(where: str, name: str, tensor: Tensor) -> Tensor:
    require_plain(where, name, tensor)
    if tensor.dtype not in FLOATS:
        raise _arrays.not_floats(where, name, tensor.dtype)
    return tensor


def as_indices(where: str, name: str, tensor: Tensor) -> Tensor:
    require_plain(where, name, tensor)
    # PyG's Index and EdgeIndex only wrap the tensor that has the memory.
    if type(tensor) is not Tensor and hasattr(tensor, "as_tensor"):
        tensor = tensor.as_tensor()
    if tensor.dtype in INDICES:
        return tensor
    if tensor.dtype in (torch.uint8, torch.int8, torch.int16):
        return tensor.int()
    return torch.from_numpy(_arrays.as_indices(where, name, to_array(tensor))).to(tensor.device)


def as_weights(where: str, tensor: Tensor, dtype: str | None) -> Tensor:
    require_plain(where, "weight", tensor)
    if tensor.is_complex():
        raise TypeError(f"{where}: weight must hold real numbers, found {tensor.dtype}")
    wanted = getattr(torch, dtype) if dtype else torch.promote_types(tensor.dtype, torch.float32)
    return tensor if tensor.dtype == wanted else tensor.to(wanted)


def to_array(value: Any) -> Any:
    """A tensor as a NumPy array, which on the CPU shares its memory. All else stays as it is."""
    return value.numpy(force=True) if isinstance(value, Tensor) else value


def to_tensor(array: Array | None) -> Tensor | None:
    return None if array is None else torch.from_numpy(array)


def draw_seed() -> Tensor:
    """From torch's generator, so that torch.manual_seed governs it and a checkpoint repeats it."""
    return torch.randint(2**62, (), device="cpu")


class Closure(Protocol):
    """Tensors that a callback differentiates by itself while the engine's backward pass runs."""

    def tensors(self) -> list[Tensor]: ...
    def start_backward(self) -> None: ...
    def finish_backward(self) -> list[Tensor | None]: ...


class Recorded(torch.autograd.Function):
    """A call that has already run. The tensors are its inputs, and then those of its closure."""

    @staticmethod
    def forward(ctx: Any, call: Any, *tensors: Any) -> tuple[Any, ...]:
        (ctx.tape, results, saved), num_inputs, place, closure = call
        ctx.state = place, closure, len(saved)
        outputs = tuple(map(place.take, results))
        if saved or closure:
            operands = tensors[:num_inputs] + outputs
            kept = []
            for item in saved:
                kept.append(operands[item] if type(item) is int else place.take(item))
            ctx.save_for_backward(*kept, *tensors[num_inputs:])
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        if is_grad_enabled():
            raise RuntimeError(
                "nearhop's operators have no second derivative (create_graph=True); "
                "nearhop.pyg.decelerate(model) gives a model's layers back to PyG"
            )
        place, closure, num_saved = ctx.state
        saved = place.lend_all(ctx.saved_tensors[:num_saved])
        for grad in grads:
            if grad is not None and grad.is_sparse:
                grads = tuple(g if g is None else g.to_dense() for g in grads)
                break
        if closure:
            closure.start_backward()
        # The other places hand over whole blocks of memory.
        keeps_gaps = place is CPU
        results = ctx.tape.backward(saved, place.lend_all(grads), place.host(), keeps_gaps)
        place.hold_until_done(ctx.tape)
        of_captured = closure.finish_backward() if closure else ()
        # A loss that is kept for a log must not keep its graph.
        if not keeps_graph():
            ctx.tape, ctx.state = None, (place, None, num_saved)
        return None, *map(place.take, results), *of_captured


# torch would look the method up anew, in Python, for each backward pass.
Recorded._backward_cls.apply = Recorded.backward  # type: ignore[attr-defined]


def run(
    name: str,
    graphs: Sequence[GraphLike],
    options: Sequence[Any],
    inputs: Sequence[Any],
    is_random: bool = False,
    precision: _torch_compile.Precision = None,
) -> Sequence[Tensor]:
    # A dispatch mode, such as make_fx's, would take results that it did not see made for constants.
    if is_compiling() or _len_torch_dispatch_stack():
        seed = draw_seed() if is_random else None
        return _torch_compile.run(name, graphs, options, inputs, seed, precision)
    call = getattr(_core, name)(*map(get_handle, graphs), *options)
    return run_call(call if precision is None else call.in_precision(*precision), inputs, is_random)


def any_requires_grad(inputs: Sequence[Any]) -> bool:
    for value in inputs:  # a generator would take three times as long
        if value is not None and isinstance(value, Tensor) and value.requires_grad:
            return True
    return False


def run_call(
    call: _core.Call, inputs: Sequence[Any], is_random: bool, closure: Closure | None = None
) -> Sequence[Tensor]:
    if _is_tracing():
        raise RuntimeError("torch.jit.trace cannot record nearhop's operators; use torch.compile")
    place = place_of(inputs)
    host = place.host(int(draw_seed()) if is_random else None)
    outputs: Sequence[Tensor]
    if is_grad_enabled() and any_requires_grad(inputs):
        tensors, needs_grad = [], []
        for value in inputs:
            # Nothing would notice an edit to another kind of array, so those are copied.
            tensor = value if value is None or isinstance(value, Tensor) else place.copy(value)
            tensors.append(tensor)
            needs_grad.append(tensor is not None and tensor.requires_grad)
        record = call.record(place.lend_all(tensors), needs_grad, host)
        if closure is not None:
            tensors += closure.tensors()
        outputs = Recorded.apply((record, len(inputs), place, closure), *tensors)
    else:
        outputs = list(map(place.take, call.run(place.lend_all(inputs), host)))
    place.hold_until_done(call)
    return outputs
