"""When a layer must take PyG's own path, and how it shows which path it took."""

import logging
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.nn.modules import module as torch_module
from torch_geometric.nn import aggr

logger = logging.getLogger("nearhop.pyg")

NOT_CALLED = "it has not been called yet"
REDUCERS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MaxAggregation: "max",
    aggr.MinAggregation: "min",
}


class NotAccelerated(Exception):
    """Raised before any effect, with the reason, so that the call can start again on PyG's path."""


def note_path(layer: torch.nn.Module, reason: str | None) -> None:
    """Sets `fallback_reason`. Compiled code would be compiled again at each change."""
    if not is_compiling() and layer.fallback_reason != reason:
        layer.__dict__["fallback_reason"] = reason
        if reason is not None:
            logger.info("%s takes PyG's own path: %s", type(layer).__name__, reason)


def require_unobserved(layer: Any) -> None:
    """Our path never holds the messages, and torch cannot transform or trace it."""
    if "_is_decelerated" in layer.__dict__:
        raise NotAccelerated("decelerate() has been called on it")
    if layer._explain:
        raise NotAccelerated("it is being explained")
    if (
        layer._propagate_forward_pre_hooks
        or layer._propagate_forward_hooks
        or layer._message_forward_pre_hooks
        or layer._message_forward_hooks
        or layer._aggregate_forward_pre_hooks
        or layer._aggregate_forward_hooks
        or layer._message_and_aggregate_forward_pre_hooks
        or layer._message_and_aggregate_forward_hooks
        or layer._edge_update_forward_pre_hooks
        or layer._edge_update_forward_hooks
    ):
        raise NotAccelerated("its message passing has a hook")
    if torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks:
        raise NotAccelerated("all modules have a hook")
    if not is_compiling() and torch._C._is_tracing():
        raise NotAccelerated("torch.jit is tracing it")
    if getattr(
        torch.compiler, "_is_exporting_flag", False
    ):  # is_exporting() may say so of compiling
        raise NotAccelerated("it is being exported, for use without nearhop")
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        raise NotAccelerated("it is inside torch.func or forward-mode differentiation")


def has_hook(module: torch.nn.Module) -> bool:
    return bool(
        module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
    )


def reducer_of(layer: Any) -> str:
    module = layer._modules.get("aggr_module")
    if type(module) not in REDUCERS:
        raise NotAccelerated("its aggr is not one of sum, mean, max and min")
    if has_hook(module):
        raise NotAccelerated("its aggregation has a hook")
    return REDUCERS[type(module)]
