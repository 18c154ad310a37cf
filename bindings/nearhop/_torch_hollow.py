"""Tensors with a shape and no memory, which let a message function run with its gathers put off."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from ._torch_replay import RandomStates

HollowT = TypeVar("HollowT", bound="Hollow")
ResultT = TypeVar("ResultT")

QUERIES = {
    *(Tensor.size, Tensor.dim, Tensor.numel, Tensor.__len__, Tensor.is_floating_point),
    *(getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "is_cuda")),
    Tensor.requires_grad.__get__,  # type: ignore[attr-defined]
}


class OtherForm(BaseException):
    """The message does what a Hollow cannot. No ``except Exception`` in it may swallow this."""


def require(holds: bool) -> None:
    if not holds:
        raise OtherForm


def version_of(tensor: Tensor) -> int:
    """An edit in place changes it, and would reach work that has been put off."""
    return 0 if tensor.is_inference() else tensor._version


def watchable(tensor: Tensor) -> Tensor:
    """The tensor, or a copy that no edit can reach where inference mode would count none."""
    return tensor.clone() if tensor.is_inference() else tensor


def attempt(device: torch.device, function: Callable[[], ResultT]) -> ResultT | None:
    """None if the message has another form, and then its draws are undone."""
    random = RandomStates(device)
    states = random.states()
    try:
        return function()
    except OtherForm:
        random.restore(states)
        return None


class Hollow(Tensor):
    """A subclass answers torch's functions. Whatever goes round them raises, and reads nothing."""

    @classmethod
    def of_shape(
        cls: type[HollowT], shape: Any, like: Tensor, needs_grad: bool, dtype: Any = None
    ) -> HollowT:
        # Needing a gradient makes a custom autograd function touch it, even one that returns it.
        return Tensor._make_wrapper_subclass(
            cls, shape, dtype=dtype or like.dtype, device=like.device, requires_grad=needs_grad
        )

    @classmethod
    def answer(cls, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in QUERIES:
            return cls.answer(func, args, kwargs or {})
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> Any:
        raise OtherForm
