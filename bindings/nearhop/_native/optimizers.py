"""Optimisers, with PyTorch's formulas and defaults, and limits on gradients."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from .. import _core
from .._arrays import as_real
from .module import Named, named_handles
from .plan import keep_for_plan
from .tensor import Tensor, wrap


def handles_of(where: str, parameters: Iterable[Tensor]) -> list[_core.Tensor]:
    return [parameter._handle for parameter in listed(where, parameters)]


def listed(where: str, parameters: Iterable[Tensor]) -> list[Tensor]:
    if isinstance(parameters, Tensor) or not isinstance(parameters, Iterable):
        found = type(parameters).__name__
        raise TypeError(f"{where}: expected a list such as model.parameters(), found a {found}")
    tensors = list(parameters)
    for parameter in tensors:
        if not isinstance(parameter, Tensor):
            raise TypeError(f"{where}: expected a nearhop.Tensor, found {type(parameter).__name__}")
    return tensors


class Optimizer:
    """The base of Adam, AdamW, SparseAdam and SGD.

    Pickle or deep-copy it together with its model, and the two copies belong together.
    """

    def __init__(self, parameters: Iterable[Tensor], **options: float) -> None:
        where = type(self).__name__
        self._parameters = listed(where, parameters)
        if not self._parameters:
            raise ValueError(f"{where}: there are no parameters")
        self._options = {name: as_real(where, name, value) for name, value in options.items()}
        self._groups: list[tuple[list[Tensor], float, float | None]] = []
        self._handle = self._build(handles_of(where, self._parameters))

    def _build(self, parameters: list[_core.Tensor]) -> _core.Optimizer:
        raise NotImplementedError

    # Only a copy gets here, at its first use: its parameters are final once its model is unpickled.
    @cached_property
    def _handle(self) -> _core.Optimizer:
        where = type(self).__name__
        handle = self._build(handles_of(where, self._parameters))
        for parameters, lr_factor, weight_decay in self._groups:
            handle.add_param_group(handles_of(where, parameters), lr_factor, weight_decay)
        lr, state = vars(self).pop("_pickled")
        handle.set_lr(lr)
        names = self._names(None)
        like = dict(handle.state_dict(names))
        cast = {name: x.to(like[name].dtype) for name, x in state.items()}
        handle.load_state_dict(names, named_handles(where, cast))
        return handle

    def add_param_group(
        self, parameters: Iterable[Tensor], lr_factor: float = 1, weight_decay: float | None = None
    ) -> None:
        """Gives some parameters a rate of ``lr_factor * lr``, or their own weight decay."""
        tensors = listed("add_param_group", parameters)
        self._handle.add_param_group([x._handle for x in tensors], lr_factor, weight_decay)
        self._groups.append((tensors, lr_factor, weight_decay))

    def zero_grad(self) -> None:
        """Drops the parameters' gradients."""
        self._handle.zero_grad()

    def step(self) -> None:
        """Updates each parameter that has a gradient."""
        keep_for_plan(self._handle)
        self._handle.step()

    @property
    def lr(self) -> float:
        return self._handle.lr()

    @lr.setter
    def lr(self, lr: float) -> None:
        self.set_lr(lr)

    def set_lr(self, lr: float) -> None:
        self._handle.set_lr(as_real("set_lr", "lr", lr))

    def state_dict(self, names: Named | None = None) -> dict[str, Tensor]:
        """Copies of what it has learned, under the parameters' numbers or ``names``.

        ``names`` is usually ``model.named_parameters()``. The rate is not included.
        """
        return {name: wrap(x) for name, x in self._handle.state_dict(self._names(names))}

    def load_state_dict(self, state: Named, names: Named | None = None) -> None:
        """Restores that. If an entry is missing, unknown or misshapen, nothing changes."""
        self._handle.load_state_dict(self._names(names), named_handles("load_state_dict", state))

    def _names(self, names: Named | None) -> list[tuple[str, _core.Tensor]]:
        if names is None:
            tensors = self._parameters + [x for group in self._groups for x in group[0]]
            names = [(str(number), x) for number, x in enumerate(tensors)]
        return named_handles("state_dict", names)

    def __getstate__(self) -> dict[str, Any]:
        state = {"_pickled": (self.lr, self.state_dict()), **vars(self)}
        del state["_handle"]
        return state

    def __repr__(self) -> str:
        options = ", ".join(f"{k}={v:g}" for k, v in (self._options | {"lr": self.lr}).items())
        return f"{type(self).__name__}({len(self._parameters)} parameters, {options})"


class Adam(Optimizer):
    """Adam, whose weight decay is added to the gradient."""

    _rule = "Adam"

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float = 1e-3,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: float | None = None,
    ) -> None:
        if weight_decay is None:
            weight_decay = 0.01 if self._rule == "AdamW" else 0
        super().__init__(
            parameters, lr=lr, beta1=beta1, beta2=beta2, eps=eps, weight_decay=weight_decay
        )

    def _build(self, parameters: list[_core.Tensor]) -> _core.Optimizer:
        return _core.Optimizer.adam(self._rule, parameters, *self._options.values())


class AdamW(Adam):
    """Adam whose weight decay, 0.01 by default, shrinks the parameters directly."""

    _rule = "AdamW"


class SparseAdam(Adam):
    """Adam that updates only the rows of a sparse Embedding that were looked up."""

    _rule = "SparseAdam"


class SGD(Optimizer):
    """Gradient descent. Without momentum or weight decay it takes a sparse Embedding too."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float = 1e-3,
        *,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(
            parameters, lr=lr, momentum=momentum, weight_decay=weight_decay, nesterov=nesterov
        )

    def _build(self, parameters: list[_core.Tensor]) -> _core.Optimizer:
        lr, momentum, weight_decay, nesterov = self._options.values()
        return _core.Optimizer.sgd(parameters, lr, momentum, weight_decay, bool(nesterov))


def clip_grad_norm(parameters: Iterable[Tensor], max_norm: float) -> Tensor:
    """Scales all gradients so that their joint norm is at most that. Returns the norm they had."""
    return wrap(_core.clip_grad_norm(handles_of("clip_grad_norm", parameters), max_norm))


def clip_grad_value(parameters: Iterable[Tensor], max_value: float) -> None:
    """Limits each element of each gradient to the range from ``-max_value`` to ``max_value``."""
    _core.clip_grad_value(handles_of("clip_grad_value", parameters), max_value)


def step_schedule(epoch: int, step_size: int, gamma: float = 0.1) -> float:
    """A factor for the rate that falls by ``gamma`` each ``step_size`` epochs, counted from 0."""
    return _core.step_schedule(epoch, step_size, gamma)


def cosine_schedule(epoch: int, epochs: int, last: float = 0.0) -> float:
    """Half a cosine from 1 to ``last``, where it arrives at ``epochs`` and stays."""
    return _core.cosine_schedule(epoch, epochs, last)


def warmup_schedule(epoch: int, epochs: int) -> float:
    """``(epoch + 1) / epochs``, up to 1. Schedules combine by multiplying."""
    return _core.warmup_schedule(epoch, epochs)
