"""Speeds up the large dropouts and ReLUs between a model's layers, on the CPU.

torch draws a mask on one thread, and faults in fresh pages for each result. Those can take longer
than all of the layers do here. A model calls them as functions, so a function mode catches them.
"""

import sys
from collections.abc import Mapping
from functools import cache
from types import FrameType
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .. import _core, _torch
from .._arrays import MAX_AXES
from .._torch_places import CPU

# Below these, torch keeps its own masks, and a model's other calls are not looked at.
MIN_ELEMENTS = 1 << 18
MIN_INPUT_ELEMENTS = 1 << 13
RUN_AGAIN = ("torch.utils.checkpoint", "torch.autograd.function", "nearhop._torch_message")
CAUGHT = {functional.dropout, functional.relu, torch.relu, torch.Tensor.relu}


class Dropout(torch.autograd.Function):
    """It is its own gradient, and the seed gives the mask again, so nothing is saved."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, probability: float, seed: int) -> Any:
        ctx.arguments = probability, seed
        (out,) = _core.epilogue("none", probability).run([CPU.lend(x)], CPU.host(seed))
        return CPU.take(out)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> Any:
        return Dropout.apply(grads[0].to_dense(), *ctx.arguments), None, None


class Relu(torch.autograd.Function):
    """torch's own kernels, writing to the engine's pool."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        out = torch.clamp_min(x, 0, out=pooled_like(x))
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> Any:
        (out,), grad, kernel = ctx.saved_tensors, grads[0], torch.ops.aten.threshold_backward
        if torch.is_grad_enabled() or not suits_the_engine(grad):
            return kernel(grad, out, 0)
        return kernel.grad_input(grad, out, 0, grad_input=pooled_like(out))


def pooled_like(x: torch.Tensor) -> Any:
    return CPU.take(_core.empty_like(CPU.lend(x)))


def drops_some(_: Any, p: Any = 0.5, training: bool = True, inplace: bool = False) -> bool:
    return training and not inplace and isinstance(p, float) and 0 < p < 1


def suits_the_engine(x: Any) -> bool:
    return (
        type(x) in (torch.Tensor, torch.nn.Parameter)
        and x.is_cpu
        and x.layout == torch.strided
        and x.dtype in _torch.FLOATS
        and x.ndim <= MAX_AXES
        and x.numel() >= MIN_ELEMENTS
        and x.is_contiguous()
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
        and not torch._C._len_torch_dispatch_stack()
    )


class Watching(TorchFunctionMode):
    def __init__(self, entry: int) -> None:
        """`entry` is the id of the frame that calls the model. Holding it would make a cycle."""
        super().__init__()
        self.entry = entry

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (
            not torch.compiler.is_compiling()
            and func in CAUGHT
            and args
            and suits_the_engine(args[0])
        ):
            if func is not functional.dropout and not kwargs.get("inplace"):
                return Relu.apply(args[0])
            if (
                func is functional.dropout
                and drops_some(*args, **kwargs)
                and not self.may_be_run_again()
            ):
                return Dropout.apply(args[0], kwargs["p"], int(_torch.draw_seed()))
        return func(*args, **kwargs)

    def may_be_run_again(self) -> bool:
        """Whether this is a checkpointed part of the model, or a message of propagate().

        That runs again in the backward pass, outside this mode, and must then get the same mask.
        """
        frame: FrameType | None = sys._getframe()
        while frame is not None and id(frame) != self.entry:
            module = frame.f_globals.get("__name__", "")
            if module in RUN_AGAIN:
                return True
            frame = frame.f_back
        return frame is None


def is_large(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return value.is_cpu and value.numel() >= MIN_INPUT_ELEMENTS
    if hasattr(value, "stores"):  # PyG's Data and HeteroData
        return any(map(is_large, value.stores))
    if isinstance(value, Mapping):
        return any(map(is_large, value.values()))
    return isinstance(value, (tuple, list)) and any(map(is_large, value[:8]))


def restore(base: Any) -> Any:
    subclass = watched(base)
    return subclass.__new__(subclass)


@cache
def watched(base: Any) -> Any:
    """A subclass of the same name. Unlike a pair of hooks, it leaves the mode on Ctrl-C too."""

    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        watches = not torch.compiler.is_compiling() and not torch._C._is_tracing()
        if not (watches and (is_large(args) or is_large(kwargs))):
            return base.__call__(self, *args, **kwargs)
        with Watching(id(sys._getframe())):
            return base.__call__(self, *args, **kwargs)

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        make, arguments, *state = base.__reduce_ex__(self, max(protocol, 2))
        return (
            (restore, (base,), *state) if arguments == (type(self),) else (make, arguments, *state)
        )

    members = {"__call__": __call__, "__reduce_ex__": __reduce_ex__, "_plain_class": base}
    names = {
        "__module__": base.__module__,
        "__qualname__": base.__qualname__,
        "__doc__": base.__doc__,
    }
    return type(base)(base.__name__, (base,), members | names)
