"""Swaps a model's layers for ours, in place."""

from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.models.rev_gnn import InvertibleModule

from ._between_layers import set_watched
from ._layer import REPLACEMENTS, Accelerated
from ._operands import is_dense
from ._paths import NOT_CALLED, NotAccelerated, logger

ModuleT = TypeVar("ModuleT", bound=torch.nn.Module)


@dataclass(frozen=True)
class Report:
    """A model's message-passing layers, by their names in ``named_modules()``."""

    accelerated: list[str]
    left_alone: dict[str, str]
    """Each of the others, and why it runs PyG's own code."""

    def __str__(self) -> str:
        total = len(self.accelerated) + len(self.left_alone)
        lines = [f"  {name or 'the model'}: {why}" for name, why in self.left_alone.items()]
        return "\n".join([f"nearhop runs {len(self.accelerated)} of {total} layers.", *lines])


def why_left_alone(layer: MessagePassing) -> str | None:
    kind = type(layer)
    if hasattr(kind, "fallback_reason"):
        if isinstance(layer, Accelerated):
            try:
                layer._reducer()
            except NotAccelerated as refusal:
                return str(refusal)
        reason: str | None = layer.fallback_reason
        return None if reason == NOT_CALLED else reason
    if kind in REPLACEMENTS:
        return "accelerate() has not been called on it"
    if kind.__module__.startswith("torch_geometric."):
        return f"nearhop has no {kind.__name__}"
    if isinstance(layer, tuple(REPLACEMENTS)):
        return f"{kind.__name__} is a subclass, which may compute something else"
    return f"{kind.__name__} is your own layer; derive it from nearhop.pyg.MessagePassing"


def report(model: torch.nn.Module) -> Report:
    """Which layers nearhop runs. After a call of the model, it goes by what each did in that."""
    layers = [(name, m) for name, m in model.named_modules() if isinstance(m, MessagePassing)]
    reasons = {name: why_left_alone(layer) for name, layer in layers}
    return Report(
        [name for name, why in reasons.items() if why is None],
        {name: why for name, why in reasons.items() if why is not None},
    )


def accelerate(model: ModuleT, *, dropout: bool = True) -> ModuleT:
    """Makes each PyG layer in ``model`` that nearhop has into nearhop's, and returns ``model``.

    The layers stay the same objects, so their parameters, hooks and optimisers carry on. A subclass
    of a layer is left alone. What is left alone is logged as a warning, with the reasons; see
    ``report``.

    With ``dropout``, the model's own large dropouts and ReLUs on the CPU are sped up too. Their
    masks follow ``torch.manual_seed``, and differ from torch's.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"accelerate: expected a torch.nn.Module, found {type(model).__name__}")
    for module in model.modules():
        if type(module) in REPLACEMENTS:
            module.__class__ = REPLACEMENTS[type(module)]
        module.__dict__.pop("_is_decelerated", None)
        hooks = module._forward_pre_hooks.values()
        if isinstance(module, InvertibleModule) and with_resizable_inputs not in hooks:
            module.register_forward_pre_hook(with_resizable_inputs)
    found = report(model)
    if found.left_alone or not found.accelerated:
        logger.warning("%s", found)
    if not isinstance(model, MessagePassing):
        set_watched(model, dropout and bool(found.accelerated))
    return model


def decelerate(model: ModuleT) -> ModuleT:
    """Makes every layer run PyG's own code, as second derivatives need, and returns ``model``.

    ``accelerate`` undoes it.
    """
    for module in model.modules():
        if hasattr(type(module), "fallback_reason"):
            module.__dict__["_is_decelerated"] = True
    set_watched(model, False)
    return model


def with_resizable_inputs(_: torch.nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """An invertible module frees its input by resizing it, which the engine's memory refuses."""
    return tuple(
        x.clone() if is_dense(x) and not x.untyped_storage().resizable() else x for x in inputs
    )
