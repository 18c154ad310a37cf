"""What the modules that are written in C++ have in common."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Iterator, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from .. import _core
from .._arrays import Quantized, as_count, as_indices, as_real
from .._dispatch import handle_of, indices
from .._graph import Graph
from .._kinds import HALVES, type_name
from .features import Features, features_for
from .module import Module
from .tensor import Buffer, Parameter, Tensor, handle_for, wrap

# PyTorch Geometric's words for ours.
SYNONYMS = {"add": "sum", "batch_norm": "batch"}


def plain_option(where: str, name: str, value: Any) -> Any:
    """As JSON could hold it."""
    if value is None:
        return "none" if name in ("act", "norm", "jk") else None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str):
        return SYNONYMS.get(value, value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Sequence | np.ndarray):
        return [operator.index(item) for item in as_indices(where, name, value)]
    raise TypeError(f"{where}: {name} must be a number or a name, found {type(value).__name__}")


def plain_options(where: str, options: dict[str, Any]) -> dict[str, Any]:
    plain = {name: plain_option(where, name, value) for name, value in options.items()}
    return {name: value for name, value in plain.items() if value is not None}


def input_type(x: Any, dtype: str) -> str:
    """What a module of type `dtype` converts `x` to. Under autocast, 16 bits need no detour."""
    is_lowered = isinstance(x, Tensor) and not isinstance(x, Features) and dtype != "float64"
    return x._handle.dtype if is_lowered and x._handle.dtype == _core.autocast_type() else dtype


def index_handle(where: str, name: str, values: Any, device: str) -> _core.Tensor | None:
    if values is None or isinstance(values, Tensor):
        return None if values is None else values._handle
    return handle_for(where, name, indices(where, name, values), device=device)


class Relations:
    """A graph whose edges have types from 0, arranged for RGCN. Make it once for a graph."""

    def __init__(self, g: Graph, edge_type: Any, num_relations: int) -> None:
        where = "Relations"
        self.edge_type = Tensor(indices(where, "edge_type", edge_type))
        self.graph, self.num_relations = g, num_relations
        count = as_count(where, "num_relations", num_relations)
        self._handle = _core.Relations(handle_of(where, g), self.edge_type.numpy(), count, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild_relations, (
            self.graph,
            self.graph.device,
            self.edge_type,
            self.num_relations,
        )

    def __repr__(self) -> str:
        return f"Relations({self.graph!r}, num_relations={self.num_relations})"


def rebuild_relations(g: Graph, device: str, edge_type: Tensor, count: int) -> Relations:
    return Relations(g.to(device), edge_type, count)


class Builtin(Module):
    """A module of the engine's, and a Tensor for each of its parameters and buffers."""

    def _build(self, draws: bool) -> _core.Module:
        raise NotImplementedError

    def _adopt(self, handle: _core.Module) -> None:
        self._handle = handle
        self._training = True
        learned = dict(handle.parameters())
        self._state = {
            name: wrap(x, Parameter if name in learned else Buffer) for name, x in handle.state()
        }

    def _members(self) -> Iterator[tuple[str, Tensor | Module]]:
        yield from self._state.items()
        yield from super()._members()

    @property
    def training(self) -> bool:
        return self._training

    @training.setter
    def training(self, training: bool) -> None:
        self._handle.train(bool(training))
        self._training = bool(training)

    def _convert(self, dtype: str | None, device: str | None) -> None:
        if dtype:
            self._handle.to_dtype(dtype)
        if device:
            self._handle.to_device(device)

    def _place(self, x: Any = None) -> tuple[str, str]:
        """The type and the device of its work: those of its state, or else those of `x`."""
        for own in self._state.values():
            return own._handle.dtype, own._handle.device
        dtype = type_name(x) if isinstance(x, Tensor) or type_name(x) == "float64" else ""
        dtype = dtype if dtype in (*HALVES, "float64") else "float32"
        return dtype, x.device if isinstance(x, Tensor) else "cpu"

    def __copy__(self) -> Builtin:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_handle"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._handle = self._build(draws=False)
        self._convert(*self._place())
        self.training = self._training
        # An optimiser in the same pickle holds these Tensors too, so they are kept, and pointed at
        # the new module's memory.
        for name, handle in self._handle.state():
            x = self._state[name]
            handle.copy_from(x._handle)
            handle.set_requires_grad(x.requires_grad)
            x._handle = handle


class Layer(Builtin):
    """A layer takes Tensors, arrays or SciPy matrices, and returns a Tensor.

    ``activation`` and then ``dropout`` follow it, within its last kernel. Dropout happens only in
    training mode. Where ``x`` may be a pair, it has the features of sources and of destinations.
    """

    def __init__(self, kind: str, arguments: dict[str, Any]) -> None:
        self._kind = kind
        given = {name: x for name, x in arguments.items() if name not in ("self", "__class__")}
        self._options = plain_options(kind, given)
        self._adopt(self._build(draws=True))

    @property
    def options(self) -> dict[str, Any]:
        """What it was built with."""
        return dict(self._options)

    def _build(self, draws: bool) -> _core.Module:
        return _core.Module.layer(self._kind, self._options, draws)

    def _run(
        self,
        g: Graph | Relations | None,
        x: Any,
        activation: str | None = None,
        dropout: float = 0.0,
        *,
        reals: Any = None,
        numbers: Sequence[Any] = (),
        is_bipartite: bool = False,
        return_weights: bool = False,
    ) -> Any:
        where = self._kind
        is_pair = isinstance(x, tuple) and not isinstance(x, Quantized)
        if is_pair and not (is_bipartite and len(x) == 2):
            raise TypeError(f"{where}: x must be one matrix, found a tuple of {len(x)}")
        x_src, x_dst = x if is_pair else (x, None)
        if is_pair and x_dst is None:
            raise TypeError(f"{where}: a pair must have the destinations' features, found None")
        dtype, device = self._place(x_src)
        more = [index_handle(where, "an index", part, device) for part in numbers]
        if reals is not None:
            more = [
                handle_for(where, "the third argument", reals, input_type(reals, dtype), device)
            ]
        probability = as_real(where, "dropout", dropout) if dropout else 0.0
        out, *attended = self._handle.run(
            None if g is None or isinstance(g, Relations) else handle_of(where, g),
            g._handle if isinstance(g, Relations) else None,
            features_for(where, "x", x_src, input_type(x_src, dtype), device),
            features_for(where, "x", x_dst, input_type(x_dst, dtype), device),
            [*more, None, None, None][:3],
            activation or "none",
            probability if self._training else 0.0,
            return_weights,
        )
        return (wrap(out), (Graph(attended[0]), wrap(attended[1]))) if attended else wrap(out)

    def __repr__(self) -> str:
        builtin = next(kind for kind in type(self).__mro__ if kind.__name__ == self._kind)
        defaults = inspect.signature(builtin).parameters
        shown = [
            repr(value)
            if defaults[name].default is inspect.Parameter.empty
            else f"{name}={value!r}"
            for name in defaults
            if (value := self._options.get(name)) is not None and value != defaults[name].default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"
