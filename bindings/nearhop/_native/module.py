"""The base of layers and models."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

from numpy.typing import DTypeLike

from .. import _core
from .._kinds import HALVES
from .features import Features
from .handles import parse_target
from .tensor import Buffer, Parameter, Tensor, handle_for

Self = TypeVar("Self", bound="Module")
Path: TypeAlias = str | os.PathLike[str]
Named: TypeAlias = Mapping[str, Any] | Iterable[tuple[str, Any]]


def flattened(name: str, value: object) -> Iterator[tuple[str, Tensor | Module]]:
    if isinstance(value, Tensor | Module):
        yield name, value
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flattened(f"{name}.{key}", item)


def is_parameter(x: Tensor) -> bool:
    return isinstance(x, Parameter) or (not isinstance(x, Buffer | Features) and x._handle.is_leaf)


def named_handles(where: str, named: Named) -> list[tuple[str, _core.Tensor]]:
    pairs = named.items() if isinstance(named, Mapping) else named
    return [(name, handle_for(where, name, values, copy=False)) for name, values in pairs]


class Module:
    """Derive from it, and define ``forward``.

    Its state is found among its attributes, and in lists, tuples and dicts of them: other modules,
    each ``Parameter`` or Tensor made with ``requires_grad``, and each ``Buffer``. Names are as in
    PyTorch, such as "convs.0.lin.weight". A module starts in training mode.
    """

    training: bool = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward()")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def _members(self) -> Iterator[tuple[str, Tensor | Module]]:
        for name, value in list(vars(self).items()):
            yield from flattened(name, value)

    def _walk(self, prefix: str, seen: set[int]) -> Iterator[tuple[str, Tensor | Module]]:
        """Itself and all that it holds. What is shared comes once, under its first name."""
        seen.add(id(self))
        yield prefix.removesuffix("."), self
        for name, member in self._members():
            if id(member) in seen:
                continue
            if isinstance(member, Module):
                yield from member._walk(f"{prefix}{name}.", seen)
            elif isinstance(member, Buffer) or is_parameter(member):
                seen.add(id(member))
                yield prefix + name, member

    def modules(self) -> list[Module]:
        """This module, and all within it."""
        return [member for _, member in self._walk("", set()) if isinstance(member, Module)]

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and buffers themselves. For a snapshot, deep-copy it."""
        return {name: x for name, x in self._walk("", set()) if isinstance(x, Tensor)}

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        return [(name, x) for name, x in self.state_dict().items() if is_parameter(x)]

    def parameters(self) -> list[Tensor]:
        return [parameter for _, parameter in self.named_parameters()]

    def num_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def load_state_dict(self, state: Named) -> None:
        """Copies in Tensors, arrays or a torch ``state_dict()``, by name.

        It raises, and changes nothing, if a name is missing or unexpected, or a shape differs.
        """
        where = "load_state_dict"
        _core.load_state_dict(named_handles(where, self.state_dict()), named_handles(where, state))

    def train(self: Self, training: bool = True) -> Self:
        """Sets ``training`` here and in all modules within. Dropout happens only in training."""
        for module in self.modules():
            module.training = bool(training)
        return self

    def eval(self: Self) -> Self:
        return self.train(False)

    def set_requires_grad(self: Self, required: bool = True) -> Self:
        """Freezes or thaws all parameters."""
        for parameter in self.parameters():
            if type(parameter) is Tensor:
                parameter.__class__ = Parameter  # or it would not be found again
            parameter.set_requires_grad(required)
        return self

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.zero_grad()

    def to(self: Self, target: DTypeLike) -> Self:
        """Moves the state to a device, or converts it to a floating type, in place."""
        dtype, device = parse_target("to", target)
        if dtype not in (None, "float32", "float64", *HALVES):
            raise ValueError(f"to: a module computes in a floating type, found {dtype}")
        for _, member in self._walk("", set()):
            if isinstance(member, Module):
                member._convert(dtype, device)
            else:
                own = dtype if dtype and member.dtype.kind == "f" else member.dtype.name
                member._handle.convert(own, device or member.device)
        return self

    def _convert(self, dtype: str | None, device: str | None) -> None:
        """For whatever is neither a parameter nor a buffer."""

    def __repr__(self) -> str:
        lines = [
            f"{name}: {member!r}" if isinstance(member, Module) else f"{name}: {describe(member)}"
            for name, member in self._members()
            if (
                self not in member.modules() if isinstance(member, Module) else is_parameter(member)
            )
        ]
        inside = textwrap.indent("".join(f"\n{line}" for line in lines), "  ")
        return f"{type(self).__name__}({inside}{chr(10) * bool(lines)})"


def describe(x: Tensor) -> str:
    return f"{x.dtype}{list(x.shape)}"


def save_weights(module: Module, path: Path) -> None:
    """Writes any module's ``state_dict()`` as a safetensors file, whole or not at all."""
    _core.save_weights(named_handles("save_weights", module.state_dict()), os.fspath(path))


def load_weights(module: Module, path: Path) -> None:
    """Reads such a file, a model file, or a torch ``state_dict`` in the safetensors format."""
    _core.load_weights(named_handles("load_weights", module.state_dict()), os.fspath(path))
