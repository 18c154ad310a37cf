"""Finds the chain of layers and functions that a model applies, by watching one call of it.

Unlike symbolic tracing, that copes with any ``forward``: loops, branches, or a Data argument.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

import torch
import torch_geometric.nn as gnn
from torch.overrides import TorchFunctionMode

LINEAR = (torch.nn.Linear, gnn.Linear)
NORMS = (torch.nn.BatchNorm1d, torch.nn.LayerNorm, gnn.LayerNorm)
ACTIVATIONS = ("relu", "leaky_relu", "elu", "sigmoid", "tanh")
ENDINGS = ("log_softmax", "softmax")
# They change no value, as long as the rows stay.
HARMLESS = ("clone", "contiguous", "detach", "flatten", "float", "reshape", "squeeze", "to", "view")


def refuse(cause: str) -> NoReturn:
    raise ValueError(f"export: {cause}")


@dataclass(eq=False)
class Step:
    """An input, a call of a layer, or a call of a torch function outside any layer."""

    op: str
    name: str
    value: torch.Tensor
    inputs: list[Step] = field(default_factory=list)
    arguments: dict[str, Any] = field(default_factory=dict)
    module: Any = None

    def is_known(self) -> bool:
        return self.module is not None or self.op in (*ACTIVATIONS, *ENDINGS, "dropout", "cat")


def is_layer(module: torch.nn.Module) -> bool:
    """Whether it is recorded whole. PyG's other norms are, so that a refusal can name them."""
    is_norm = ".norm." in type(module).__module__ and not isinstance(module, gnn.BatchNorm)
    return is_norm or isinstance(
        module, (gnn.MessagePassing, gnn.JumpingKnowledge, *LINEAR, *NORMS)
    )


def tensors_in(values: Any) -> Iterator[torch.Tensor]:
    if isinstance(values, torch.Tensor):
        yield values
    elif isinstance(values, list | tuple):
        for value in values:
            yield from tensors_in(value)


class Trace(TorchFunctionMode):
    def __init__(self, model: torch.nn.Module, x: torch.Tensor, call: Callable[[], Any]) -> None:
        super().__init__()
        self.steps = [Step("input", "x", x)]
        self._makers = {id(x): self.steps[0]}
        self._depth = 0
        with ExitStack() as stack:
            for name, module in model.named_modules():
                if not is_layer(module):
                    continue
                stack.enter_context(module.register_forward_pre_hook(self._enter))
                leave = partial(self._leave, f"{name} ({type(module).__name__})".lstrip())
                stack.enter_context(module.register_forward_hook(leave, with_kwargs=True))
            stack.enter_context(self)
            self.output = call()
        if not isinstance(self.output, torch.Tensor):
            refuse(f"the model must return one tensor, found a {type(self.output).__name__}")

    def _enter(self, *_: object) -> None:
        self._depth += 1

    def _leave(self, name: str, module: Any, args: Any, kwargs: Any, result: Any) -> None:
        if self._depth == 1:
            arguments = inspect.signature(module.forward).bind(*args, **kwargs).arguments
            self._record("layer", name, next(tensors_in(result)), dict(arguments), module)
        self._depth -= 1

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if self._depth == 0 and isinstance(result, torch.Tensor):
            op = getattr(func, "__name__", str(func)).strip("_")
            op = {"iadd": "add", "radd": "add", "concat": "cat"}.get(op, op)
            self._record(op, op, result, {str(i): x for i, x in enumerate(args)} | (kwargs or {}))
        return result

    def _record(self, op: str, name: str, value: Any, arguments: Any, module: Any = None) -> None:
        makers = (self._makers.get(id(x)) for x in tensors_in(list(arguments.values())))
        inputs = [step for step in makers if step is not None]
        if not inputs:
            return
        step = Step(op, name, value, inputs, arguments, module)
        self.steps.append(step)  # which also keeps its tensor's id from being used again
        is_harmless = op in HARMLESS and value.shape[:1] == inputs[0].value.shape[:1]
        self._makers[id(value)] = inputs[0] if is_harmless else step

    def chain(self, batch: torch.Tensor | None = None) -> list[Step]:
        """The longest way from x to the output. Pooling is one step, whose op is "pool"."""
        step = self._makers.get(id(self.output))
        if step is None:
            refuse("the output does not come from x, and a model file has no other input")
        chain = []
        while step.op != "input":
            if not step.is_known() and batch is not None:
                step = self._as_pooling(step, batch) or step
            chain.append(step)
            step = max(step.inputs, key=self.steps.index)
        return chain[::-1]

    def _as_pooling(self, step: Step, batch: torch.Tensor) -> Step | None:
        """PyG pools in plain functions, which leave only their pieces, so values must tell."""
        if step.value.ndim != 2 or len(step.value) == len(batch):
            return None
        pools = {
            "sum": gnn.global_add_pool,
            "mean": gnn.global_mean_pool,
            "max": gnn.global_max_pool,
        }
        for nodes in reversed(self.steps[: self.steps.index(step)]):
            if not nodes.is_known() or nodes.value.shape != (len(batch), step.value.shape[1]):
                continue
            for name, pool in pools.items():
                pooled = pool(nodes.value, batch)
                if pooled.shape == step.value.shape and torch.allclose(pooled, step.value, 1e-4):
                    return Step("pool", f"{name} pooling", step.value, [nodes], {"reduce": name})
        return None
