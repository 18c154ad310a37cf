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

MIN_ELEMENTS = 1 << 18  # below it, torch keeps its own masks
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


def is_large(value: Any, width: int) -> bool:
    """Whether an argument, or its rows at this width, may be worth watching all calls for."""
    if isinstance(value, torch.Tensor):
        rows = value.shape[0] if value.ndim else 0
        return value.is_cpu and max(value.numel(), rows * width) >= MIN_ELEMENTS
    if hasattr(value, "stores"):  # PyG's Data and HeteroData
        value = value.stores
    elif isinstance(value, Mapping):
        value = list(value.values())
    return isinstance(value, (tuple, list)) and any(is_large(item, width) for item in value[:64])


def new_watched(base: Any) -> Any:
    return base.__new__(watched(base))


@cache
def watched(base: Any) -> Any:
    """A subclass of the same name. Unlike a pair of hooks, it leaves the mode on Ctrl-C too."""

    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        is_eager = not torch.compiler.is_compiling() and not torch._C._is_tracing()
        if not (is_eager and is_large((*args, *kwargs.values()), self._widest_layer)):
            return base.__call__(self, *args, **kwargs)
        with Watching(id(sys._getframe())):
            return base.__call__(self, *args, **kwargs)

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        make, arguments, *state = base.__reduce_ex__(self, max(protocol, 2))
        if arguments == (type(self),):
            make, arguments = new_watched, (base,)
        return make, arguments, *state

    def __setstate__(self: Any, state: Any) -> None:
        self.__class__ = base  # PyG's Sequential writes generated code to its class
        base.__setstate__(self, state)
        self.__class__ = watched(base)

    members = {method.__name__: method for method in (__call__, __reduce_ex__, __setstate__)}
    names = {name: getattr(base, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(base)(
        base.__name__, (base,), members | names | {"_plain_class": base, "_widest_layer": 0}
    )


def set_watched(model: torch.nn.Module, is_watched: bool) -> None:
    plain = vars(type(model)).get("_plain_class", type(model))
    # A GraphModule, as from to_hetero, rewrites its class's __call__.
    if not is_watched or isinstance(model, torch.fx.GraphModule):
        model.__class__ = plain
        return
    names = "out_channels", "out_features", "channels"
    widths = [getattr(module, name, 0) for module in model.modules() for name in names]
    model.__dict__["_widest_layer"] = max(width for width in widths if isinstance(width, int))
    model.__class__ = watched(plain)
