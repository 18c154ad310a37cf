"""A torch function as the message of propagate(): its random state, and the tensors it captures.

In the forward pass the function runs without gradients, so any tensor that needs one must have come
from outside it. When it runs again in the backward pass, each of those is swapped for a leaf with
the same values, and each block's gradients end there. The real tensors get the totals, once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from . import _core, _torch
from ._arrays import Array
from ._torch import to_array, to_tensor

Pullback = Callable[[Array], list[Array | None]]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    state = torch.get_rng_state()
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        torch.set_rng_state(state)


def suits_our_linear(x: Any, weight: Any, bias: Any = None) -> bool:
    """Linear layers are most of an MLP's time, and the engine's product fuses their bias."""
    tensors = (x, weight) if bias is None else (x, weight, bias)
    return (
        all(type(t) in (torch.Tensor, torch.nn.Parameter) for t in tensors)
        and all(
            t.is_cpu and t.layout == torch.strided and t.dtype == torch.float32 for t in tensors
        )
        and x.ndim == weight.ndim == 2
        and x.shape[1] == weight.shape[1]
        and (bias is None or bias.shape == weight.shape[:1])
        and not torch.is_autocast_enabled("cpu")
    )


class Swapping(TorchFunctionMode):
    """Passes each tensor that needs a gradient through `swap`, on its way into a function."""

    def __init__(self, swap: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.swap = swap

    def swapped(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self.swap(value) if value.requires_grad else value
        if type(value) in (list, tuple):
            return type(value)(map(self.swapped, value))
        return value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        keywords = {name: self.swapped(value) for name, value in (kwargs or {}).items()}
        # Caught by name, before it can spoil the layer's running statistics.
        if func is torch.nn.functional.batch_norm and keywords.get("training"):
            raise ValueError(
                "propagate: the message of one edge depends on other edges, through batch "
                "normalisation in training; that cannot be computed a block of edges at a time"
            )
        arguments = self.swapped(args)
        if func is torch.nn.functional.linear and not keywords and suits_our_linear(*arguments):
            return _torch.run(_core.linear(), (*arguments, None)[:3], is_random=False)[0]
        return func(*arguments, **keywords)


class Editable(torch.autograd.Function):
    """A leaf's memory as a tensor that is not a leaf, which may be edited in place."""

    @staticmethod
    def forward(ctx: Any, leaf: torch.Tensor) -> torch.Tensor:
        return leaf.detach()

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> torch.Tensor:
        return grads[0]


def leaves_behind(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    waiting, seen = [tensor.grad_fn], set()
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        waiting += [earlier for earlier, _ in node.next_functions]
        if hasattr(node, "variable"):
            yield node.variable


class TorchMessage:
    """The callback of _core.propagate, and the Closure of that call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.is_recorded = torch.is_grad_enabled()
        # By id: a captured tensor, and its stand-in.
        self.captured: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        # Leaves used where they cannot be swapped, as in compiled code. None until looked for.
        self.hidden: list[torch.Tensor] | None = None
        self.totals: dict[int, torch.Tensor] = {}

    def tensors(self) -> list[torch.Tensor]:
        return [tensor for tensor, _ in self.captured.values()] + (self.hidden or [])

    def take_grads(self) -> list[torch.Tensor | None]:
        return [self.totals.pop(position, None) for position in range(len(self.tensors()))]

    def __call__(
        self, arrays: Sequence[Array | None], seed: int, needs_grad: Sequence[bool] | None
    ) -> tuple[Array, Pullback | None]:
        arguments = [to_tensor(array) for array in arrays]
        if needs_grad is not None:
            return self.replay(arguments, seed, needs_grad)
        looks_for_hidden = self.is_recorded and self.hidden is None
        unedited = [t if t is None else t.clone() for t in arguments] if looks_for_hidden else []
        with torch.no_grad():
            messages = self.evaluate(arguments, seed, self.capture)
        if looks_for_hidden:
            self.find_hidden(unedited, seed)
        return to_array(messages), None

    def evaluate(self, arguments: Sequence[Any], seed: int, swap: Any) -> torch.Tensor:
        with seeded(seed), Swapping(swap):
            messages = self.function(*arguments)
            if not isinstance(messages, torch.Tensor):
                found = type(messages).__name__
                raise TypeError(f"propagate: message must return a torch tensor, found {found}")
        return _torch.as_features("propagate", "the result of message", messages)

    def capture(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.is_recorded and id(tensor) not in self.captured:
            self.captured[id(tensor)] = tensor, tensor.detach().requires_grad_()
        return tensor.detach()

    def stand_in(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.captured.get(id(tensor), (tensor, tensor))[1]

    def find_hidden(self, arguments: Sequence[Any], seed: int) -> None:
        stand_ins = {id(stand_in) for _, stand_in in self.captured.values()}
        leaves = leaves_behind(self.evaluate(arguments, seed, self.stand_in))
        self.hidden = [leaf for leaf in leaves if id(leaf) not in stand_ins]

    def replay(
        self, arguments: Sequence[Any], seed: int, needs_grad: Sequence[bool]
    ) -> tuple[Array, Pullback]:
        leaves = [
            t.requires_grad_() for t, needs in zip(arguments, needs_grad, strict=True) if needs
        ]
        with torch.enable_grad():
            given = [
                Editable.apply(t) if t is not None and t.requires_grad else t for t in arguments
            ]
            messages = self.evaluate(given, seed, self.stand_in)
        ends = leaves + [stand_in for _, stand_in in self.captured.values()] + (self.hidden or [])

        def pullback(grad: Array) -> list[Array | None]:
            if not (messages.requires_grad and ends):
                return []
            # The way to a hidden leaf may lead through the caller's own graph, which must survive.
            grads = torch.autograd.grad(
                messages, ends, to_tensor(grad), retain_graph=bool(self.hidden), allow_unused=True
            )
            for position, term in enumerate(grads[len(leaves) :]):
                if term is not None:
                    total = self.totals.get(position)
                    self.totals[position] = term.clone() if total is None else total.add_(term)
            of_leaves = iter(grads)
            return [to_array(next(of_leaves)) if needs else None for needs in needs_grad]

        return to_array(messages), pullback


def propagate(
    bind: Callable[[TorchMessage], _core.Call], function: Callable[..., Any], inputs: Sequence[Any]
) -> torch.Tensor:
    message = TorchMessage(function)
    # Whether anything is captured is known only afterwards, so the call is always recorded.
    may_capture = torch.empty(0, dtype=torch.float32, device="cpu", requires_grad=True)
    (out,) = _torch.run(bind(message), [*inputs, may_capture], is_random=True, closure=message)
    needed = message.tensors() or any(getattr(value, "requires_grad", False) for value in inputs)
    return out if needed else out.detach()
