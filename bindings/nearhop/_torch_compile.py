"""Every operator of the engine as one custom op of torch, which torch.compile keeps in its graph.

Only tensors, numbers and strings may cross such an op. So a call is described by a JSON string with
its numbers set aside, and its record reaches the backward pass through a key.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from . import _core
from ._graph import Graph, GraphLike
from ._keys import key_for, value_of
from ._kinds import type_name
from ._shapes import SHAPES, result_type
from ._torch_places import place_of

Tensors = list[torch.Tensor]
# For a layer under autocast: the type that it works in, and that of its results.
Precision = tuple[str, str] | None
VERSION = _core.version

# A CUDA graph would replay the kernels, and not the host's part. Older versions have no such tag.
UNCAPTURED: dict[str, Any] = (
    {"tags": torch.Tag.cudagraph_unsafe} if torch.__version__ >= "2.8" else {}
)


class Encoder:
    """Numbers stay out of the string, so that they may be symbolic."""

    def __init__(self) -> None:
        # torch would take an empty list for one of tensors.
        self.ints: list[int] = [0]
        self.floats: list[float] = [0.0]
        self.tensors: Tensors = []

    def encode(self, value: Any) -> str:
        if value is None:
            return "null"
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, str):
            return '"' + value + '"'
        if isinstance(value, (tuple, list)):
            return "[" + ",".join([self.encode(item) for item in value]) + "]"
        if isinstance(value, (int, torch.SymInt)):
            return self.set_aside("ints", self.ints, value)
        if isinstance(value, (float, torch.SymFloat)):
            return self.set_aside("floats", self.floats, value)
        return self.set_aside("tensors", self.tensors, torch.as_tensor(value))

    @staticmethod
    def set_aside(name: str, values: list[Any], value: Any) -> str:
        values.append(value)
        return '{"' + name + '":' + str(len(values) - 1) + "}"


@dataclass
class Described:
    version: str  # so that torch's cache on disk serves no code made for another
    name: str
    graphs: list[tuple[str, list[int], list[Any]]]
    options: list[Any]
    inputs: list[Any]
    needs_grad: list[bool]
    seed: torch.Tensor | None
    precision: Precision

    @staticmethod
    def decode(text: str, ints: Any, floats: Any, tensors: Any) -> "Described":
        aside = {"ints": ints, "floats": floats, "tensors": tensors}

        def find(reference: dict[str, int]) -> Any:
            name, position = reference.popitem()
            return aside[name][position]

        return Described(*json.loads(text, object_hook=find))

    def call(self) -> _core.Call:
        handles = [GraphLike.kinds[kind]._restore(*rest) for kind, *rest in self.graphs]
        call: _core.Call = getattr(_core, self.name)(*handles, *self.options)
        return call if self.precision is None else call.in_precision(*self.precision)

    def result_type(self, position: int) -> Any:
        if self.precision is not None:
            return getattr(torch, self.precision[1])
        types = list(map(type_name, self.inputs))
        return getattr(torch, result_type(self.name, self.options, types, position))

    def run(self) -> tuple[Tensors, Any]:
        """The results, and their record: what needed a gradient, the tape, and what it saved."""
        place, call = place_of(self.inputs), self.call()
        host = place.host(None if self.seed is None else int(self.seed))
        inputs = list(map(place.lend, self.inputs))
        if any(self.needs_grad):
            tape, results, saved = call.record(inputs, self.needs_grad, host)
        else:
            tape, results, saved = None, call.run(inputs, host), []
        place.hold_until_done(call)
        outputs = list(map(place.take, results))

        # The compiler may reuse the memory of any operand, and gives the inputs back for backward.
        def kept(item: Any) -> Any:
            if type(item) is not int:
                return place.take(item)
            return item if item < len(inputs) else outputs[item - len(inputs)].clone()

        return outputs, (self.needs_grad, tape, list(map(kept, saved)))


@torch.library.custom_op("nearhop::forward", mutates_args=(), **UNCAPTURED)
def forward(text: str, ints: list[int], floats: list[float], tensors: Tensors) -> Tensors:
    """The results, and last the key of their record."""
    outputs, record = Described.decode(text, ints, floats, tensors).run()
    return [*outputs, key_for(record)]


@forward.register_fake
def _(text: str, ints: list[int], floats: list[float], tensors: Tensors) -> Tensors:
    call = Described.decode(text, ints, floats, tensors)
    shapes = SHAPES[call.name](
        *[sizes for _, sizes, _ in call.graphs],
        *call.options,
        *[t if t is None else tuple(t.shape) for t in call.inputs],
    )
    like = next(t for t in call.inputs if t is not None)
    unknown = torch.library.get_ctx().new_dynamic_size
    outputs = [
        like.new_empty([unknown() if n is None else n for n in shape], dtype=call.result_type(i))
        for i, shape in enumerate(shapes)
    ]
    return [*outputs, torch.empty(1, dtype=torch.int64, device="cpu")]


@torch.library.custom_op("nearhop::backward", mutates_args=(), **UNCAPTURED)
def backward(
    text: str,
    ints: list[int],
    floats: list[float],
    tensors: Tensors,
    key: torch.Tensor,
    grads: Tensors,
    needs_grad: list[bool],
) -> Tensors:
    """The gradients of those inputs that need one."""
    call = Described.decode(text, ints, floats, tensors)
    call.needs_grad, record = needs_grad, value_of(key)
    # A saved-tensor hook may keep only a copy of the key, and a traced program gets other inputs.
    _, tape, kept = record if record and record[0] == needs_grad else call.run()[1]
    place = place_of(call.inputs)
    saved = [place.lend(call.inputs[item] if type(item) is int else item) for item in kept]
    found = tape.backward(saved, list(map(place.lend, grads)), place.host())
    place.hold_until_done(tape)
    return [
        t.new_zeros(t.shape) if grad is None else place.take(grad)
        for t, needs, grad in zip(call.inputs, call.needs_grad, found, strict=True)
        if needs
    ]


@backward.register_fake
def _(
    text: str, ints: Any, floats: Any, tensors: Any, key: Any, grads: Any, needs_grad: Any
) -> Tensors:
    call = Described.decode(text, ints, floats, tensors)
    pairs = zip(call.inputs, needs_grad, strict=True)
    return [t.new_empty(t.shape) for t, needs in pairs if needs]


def save(ctx: Any, inputs: Any, output: Tensors) -> None:
    *ctx.description, tensors = inputs
    ctx.save_for_backward(*tensors, output[-1])


def differentiate(ctx: Any, grads: Tensors) -> tuple[Any, ...]:
    *tensors, key = ctx.saved_tensors
    count = len(tensors)
    positions = Described.decode(*ctx.description, range(count)).inputs  # type: ignore[call-arg]
    needs_grad = [i is not None and ctx.needs_input_grad[-1][i] for i in positions]
    found = iter(backward(*ctx.description, tensors, key, grads[:-1], needs_grad))
    of_inputs = {i: next(found) for i, needs in zip(positions, needs_grad, strict=True) if needs}
    return None, None, None, [of_inputs.get(i) for i in range(count)]


forward.register_autograd(differentiate, setup_context=save)


def run(
    name: str,
    graphs: Sequence[GraphLike],
    options: Sequence[Any],
    inputs: Sequence[Any],
    seed: torch.Tensor | None,
    precision: Precision,
) -> Tensors:
    needs_grad = [
        isinstance(value, torch.Tensor) and value.requires_grad and torch.is_grad_enabled()
        for value in inputs
    ]
    parts = [(g._kind, g._sizes, g._parts()) for g in graphs]
    encoder = Encoder()
    text = encoder.encode((VERSION, name, parts, options, inputs, needs_grad, seed, precision))
    outputs: Tensors = forward(text, encoder.ints, encoder.floats, encoder.tensors)
    return outputs[:-1]


@torch.library.custom_op("nearhop::replace_self_loops", mutates_args=(), **UNCAPTURED)
def key_of_looped(key: torch.Tensor) -> torch.Tensor:
    looped: torch.Tensor = key_for(value_of(key).replace_self_loops())
    return looped


key_of_looped.register_fake(torch.empty_like)


class KeyedGraph(Graph):
    """A graph that is made inside a compiled function, where there is only its key."""

    __slots__ = ()

    def __init__(self, key: Any, sizes: tuple[int, int, int]) -> None:
        self._key, self._sizes = key, sizes

    @property
    def _handle(self) -> Any:  # type: ignore[override]
        return value_of(self._key)


def with_loops_replaced(g: Graph, num_edges: int) -> Graph:
    return KeyedGraph(key_of_looped(torch.as_tensor(g._key)), (g.num_src, g.num_dst, num_edges))
