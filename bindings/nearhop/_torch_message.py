"""A torch function as the message of propagate(): its random state, and the tensors it captures.

In the forward pass the function runs without gradients, so any tensor that needs one must have come
from outside it. When it runs again in the backward pass, each of those is swapped for a leaf with
the same values, and each block's gradients end there. The real tensors get the totals, once.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _core, _torch
from ._graph import GraphLike
from ._torch_places import Place, place_of
from ._torch_replay import Editable, RandomStates, Swapping, leaves_besides

Pullback = Callable[[Any], list[Any]]


CHANGED = (
    "propagate: message uses {} tensors now than in the forward pass, so its gradient would be "
    "wrong. It must not keep results between calls, or use a variable that has been reassigned "
    "since; bind one as a default argument, as in `lambda x_j, x_i, e, layer=layer: ...`"
)


def checked(messages: Any) -> torch.Tensor:
    if not isinstance(messages, torch.Tensor):
        found = type(messages).__name__
        raise TypeError(f"propagate: message must return a torch tensor, found {found}")
    return _torch.as_features("propagate", "the result of message", messages)


class TorchMessage:
    """The callback of _core.propagate, and the Closure of that call."""

    def __init__(self, function: Callable[..., Any], place: Place) -> None:
        self.function, self.place = function, place
        self.is_recorded = torch.is_grad_enabled()
        kind = place.device.type
        self.autocast = kind, torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)
        self.random = RandomStates(place.device)
        # By id: the captured tensors, and the leaves that are used where they cannot be swapped, as
        # in compiled code. Those are None until they have been looked for.
        self.captured: dict[int, torch.Tensor] = {}
        self.hidden: dict[int, torch.Tensor] | None = None
        self.start_backward()

    def tensors(self) -> list[torch.Tensor]:
        return [*self.captured.values(), *(self.hidden or {}).values()]

    def start_backward(self) -> None:
        self.stand_ins = {key: t.detach().requires_grad_() for key, t in self.captured.items()}
        self.unused = set(self.captured)
        self.totals: dict[int, torch.Tensor] = {}

    def finish_backward(self) -> list[torch.Tensor | None]:
        if self.unused:
            raise ValueError(CHANGED.format("fewer"))
        return [self.totals.pop(position, None) for position in range(len(self.tensors()))]

    def __call__(
        self, capsules: Sequence[Any], key: int, needs_grad: Sequence[bool] | None
    ) -> tuple[Any, Pullback | None]:
        arguments = list(map(self.place.take, capsules))
        if needs_grad is not None:
            return self.replay(arguments, key, needs_grad)
        if self.is_recorded and self.hidden is None:
            self.find_hidden(arguments)
        return self.place.lend(self.capture(arguments, key)), None

    def evaluate(self, arguments: Sequence[Any], key: int, mode: Swapping) -> torch.Tensor:
        autocast = torch.autocast(*self.autocast, cache_enabled=False)
        with self.random.of(key), autocast, mode:
            messages = self.function(*arguments)
        return checked(messages)

    def capture(self, arguments: Sequence[Any], key: int) -> torch.Tensor:
        mode = Swapping(torch.Tensor.detach)
        with torch.no_grad():
            messages = self.evaluate(arguments, key, mode)
        self.captured |= {id(tensor): tensor for tensor in mode.met}
        return messages

    def evaluate_on_stand_ins(self, arguments: Sequence[Any], key: int) -> torch.Tensor:
        mode = Swapping(lambda tensor: self.stand_ins.get(id(tensor), tensor))
        messages = self.evaluate(arguments, key, mode)
        self.unused -= set(map(id, mode.met))
        return messages

    def find_hidden(self, arguments: Sequence[Any]) -> None:
        """Runs the function on copies: once to meet what it captures, and once with gradients."""

        def copies() -> list[Any]:
            return [t if t is None else t.clone() for t in arguments]

        self.capture(copies(), -1)
        self.start_backward()
        messages = self.evaluate_on_stand_ins(copies(), -1)
        # A reentrant checkpoint needs the same draws whether or not the call is recorded.
        self.random.undo(-1)
        self.hidden = leaves_besides(messages, self.stand_ins.values())
        if any(leaf._backward_hooks for leaf in self.hidden.values()):
            raise ValueError(
                "propagate: a tensor with a gradient hook is used inside a custom autograd "
                "function or compiled code, where the hook would run again for each block of edges"
            )

    def add_to_total(self, position: int, term: torch.Tensor) -> None:
        """In 32 bits or more. torch rounds the total to the type of its tensor."""
        if position in self.totals:
            self.totals[position].add_(term)
        else:
            dtype = torch.promote_types(term.dtype, torch.float32)
            self.totals[position] = term.to(dtype, copy=True)

    def replay(
        self, arguments: Sequence[Any], key: int, needs_grad: Sequence[bool]
    ) -> tuple[Any, Pullback]:
        leaves = [
            t.requires_grad_() for t, needs in zip(arguments, needs_grad, strict=True) if needs
        ]
        with torch.enable_grad():
            given = [
                Editable.apply(t) if t is not None and t.requires_grad else t for t in arguments
            ]
            messages = self.evaluate_on_stand_ins(given, key)
        ends = [*leaves, *self.stand_ins.values(), *(self.hidden or {}).values()]
        if leaves_besides(messages, ends):
            raise ValueError(CHANGED.format("other"))

        def pullback(grad: Any) -> list[Any]:
            if not (messages.requires_grad and ends):
                return []
            # The way to a hidden leaf may lead through the caller's own graph, which must survive.
            grads = torch.autograd.grad(
                messages,
                ends,
                self.place.take(grad),
                retain_graph=bool(self.hidden),
                allow_unused=True,
            )
            for position, term in enumerate(grads[len(leaves) :]):
                if term is not None:
                    self.add_to_total(position, term)
            of_leaves = iter(grads)
            return [self.place.lend(next(of_leaves)) if needs else None for needs in needs_grad]

        return self.place.lend(messages), pullback


def in_blocks(
    g: GraphLike,
    function: Callable[..., Any],
    inputs: Sequence[Any],
    reduce: str,
    block_edges: int | None,
) -> torch.Tensor:
    place = place_of(inputs)
    message = TorchMessage(function, place)
    # Whether anything is captured is known only afterwards, so the call is always recorded.
    may_capture = torch.empty(0, dtype=torch.float32, device=place.device, requires_grad=True)
    # A function may refer to its own result, and the collector cannot follow a cycle through C++.
    call = _core.propagate(g._handle, weakref.proxy(message), reduce, block_edges)
    (out,) = _torch.run_call(call, [*inputs, may_capture], is_random=False, closure=message)
    needed = message.tensors() or any(getattr(value, "requires_grad", False) for value in inputs)
    return out if needed else out.detach()
