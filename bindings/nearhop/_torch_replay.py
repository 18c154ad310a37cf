"""What it takes to run a torch function a second time: its draws, and the tensors that it uses."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from . import _torch


class RandomStates:
    """Repeats the draws made under a key. A function that draws nothing never has its state set."""

    def __init__(self, device: torch.device) -> None:
        self.generators = [torch.default_generator]
        if device.type == "cuda":
            self.generators.append(torch.cuda.default_generators[device.index])
        self.starts: dict[int, list[torch.Tensor]] = {}

    def states(self) -> list[torch.Tensor]:
        return [generator.get_state() for generator in self.generators]

    def restore(self, states: list[torch.Tensor]) -> None:
        for generator, state in zip(self.generators, states, strict=True):
            generator.set_state(state)

    @contextmanager
    def of(self, key: int) -> Iterator[None]:
        now = self.states()
        if key not in self.starts:
            yield
            if not all(map(torch.equal, now, self.states())):
                self.starts[key] = now
            return
        self.restore(self.starts[key])
        try:
            yield
        finally:
            self.restore(now)

    def undo(self, key: int) -> None:
        if key in self.starts:
            self.restore(self.starts[key])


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


def refuse_batch_norm(func: Any, keywords: dict[str, Any]) -> None:
    """Caught by name, before it can spoil the layer's running statistics."""
    if func is torch.nn.functional.batch_norm and keywords.get("training"):
        raise ValueError(
            "propagate: the message of one edge depends on other edges, through batch "
            "normalisation in training; that cannot be computed a block of edges at a time"
        )


class Swapping(TorchFunctionMode):
    """Passes each tensor that needs a gradient through `swap`, on its way into a function."""

    def __init__(self, swap: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.swap = swap
        self.met: list[torch.Tensor] = []

    def swapped(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if not value.requires_grad or torch.nn.parameter.is_lazy(value):
                return value
            self.met.append(value)
            return self.swap(value)
        if type(value) in (list, tuple):
            return type(value)(map(self.swapped, value))
        return value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        met_before = len(self.met)
        keywords = {name: self.swapped(value) for name, value in (kwargs or {}).items()}
        refuse_batch_norm(func, keywords)
        arguments = self.swapped(args)
        if func is torch.nn.functional.linear and not keywords and suits_our_linear(*arguments):
            return _torch.run("linear", [], [], (*arguments, None)[:3])[0]
        result = func(*arguments, **keywords)
        # Asking a tensor for its shape, say, is no use of its values.
        if isinstance(result, (int, torch.Size, torch.dtype, torch.device)):
            del self.met[met_before:]
        return result


class Editable(torch.autograd.Function):
    """A leaf's memory as a tensor that is not a leaf, which may be edited in place."""

    @staticmethod
    def forward(ctx: Any, leaf: torch.Tensor) -> torch.Tensor:
        return leaf.detach()

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> torch.Tensor:
        return grads[0]


def leaves_besides(tensor: torch.Tensor, known: Iterable[torch.Tensor]) -> dict[int, torch.Tensor]:
    """By id, the other leaves that `tensor` depends on. Empty ones have no gradient to lose."""
    waiting, seen, leaves = [tensor.grad_fn], set(), {}
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        waiting += [earlier for earlier, _ in node.next_functions]
        if hasattr(node, "variable") and node.variable.numel() > 0:
            leaves[id(node.variable)] = node.variable
    for leaf in known:
        leaves.pop(id(leaf), None)
    return leaves
