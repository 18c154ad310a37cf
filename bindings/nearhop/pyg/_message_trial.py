"""Tries ``message()`` on a few edges, leaving no trace, to learn how it can be run on all."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._torch import FLOATS, HALVES
from .._torch_formula import EDGE
from .._torch_replay import RandomStates
from ._message_call import MessageCall, has_changed, snapshot
from ._message_formula import as_formula
from ._message_linear import Plan, plan_linears
from ._message_product import NARROW, as_product
from ._message_trace import EdgeTrace, HasEffects

PRIMES = (37, 41, 43, 47, 53, 59, 61, 67, 71, 73)


@dataclass(frozen=True)
class Verdict:
    #: Why it cannot run a block of edges at a time, if it cannot.
    obstacle: str | None
    is_product: bool = False
    #: Whether the product's weight is itself a new tensor of edges x features.
    makes_wide_weight: bool = False
    #: The most elements that it holds in one tensor for each edge.
    width: int = 0
    #: Whether it has linear layers that can move to the nodes.
    has_linears: bool = False
    #: Whether each argument must have memory of its own.
    needs_copies: bool = True
    is_formula: bool = False
    has_16_bits: bool = False


@contextmanager
def leaving_no_trace(device: torch.device) -> Iterator[None]:
    random = RandomStates(device)
    states = random.states()
    # A checkpoint counts the tensors that are saved, and may recompute without a trial.
    unsaved = torch.autograd.graph.saved_tensors_hooks(lambda _: None, torch.as_tensor)
    try:
        with torch.inference_mode(False), torch.no_grad(), unsaved:
            yield
    finally:
        random.restore(states)


def unused_primes(layer: Any, call: MessageCall) -> list[int]:
    """Two that divide no size. A size that we cannot see only makes the trace refuse more."""
    constants = (value for value in call.constants.values() if isinstance(value, Tensor))
    tensors = itertools.chain(layer.parameters(), layer.buffers(), constants)
    sizes = {size for tensor in tensors for size in tensor.shape}
    sizes |= {operand.width for operand in call.operands.values()}
    return sorted(PRIMES, key=lambda prime: any(n and n % prime == 0 for n in sizes))[:2]


def traced(layer: Any, call: MessageCall) -> tuple[EdgeTrace, str | None, Any]:
    """What the message does, any obstacle that this shows, and the type of its result."""
    trace, twin = EdgeTrace(call.num_edges), snapshot(layer)
    arguments = {name: operand.tensor.clone() for name, operand in call.operands.items()}
    for name, operand in call.operands.items():
        # PyG passes the caller's own tensors of edges, and copies of the nodes' rows.
        trace.follow(arguments[name], is_own=operand.side != EDGE)
    is_clear = all(trace.axes_of(arguments[name]) == [o.axis] for name, o in call.operands.items())
    if not is_clear:
        trace.mixer = "a width that cannot be told from the number of edges"
    with trace:
        result = twin.message(**call.constants, **arguments)
    obstacle, dtype = None, getattr(result, "dtype", None)
    if trace.mixer is not None:
        obstacle = f"message() may mix edges, through {trace.mixer}"
    elif not isinstance(result, Tensor) or result.dtype not in FLOATS:
        obstacle = "message() does not return floats"
    elif id(result) not in trace.followed or result.shape[call.node_dim] != call.num_edges:
        obstacle = "message() does not return a row for each edge"
    del result, arguments
    if obstacle is None and (trace.is_kept() or has_changed(twin, layer)):
        obstacle = "message() stores something for later"
    return trace, obstacle, dtype


def examine(layer: Any, call: MessageCall) -> tuple[Verdict, Plan | None]:
    first, second = (call.on_some_edges(count) for count in unused_primes(layer, call))
    trace, obstacle, dtype = traced(layer, first)
    if obstacle is None and traced(layer, second)[0].numbers != trace.numbers:
        obstacle = "message() depends on the number of edges"
    plan = plan_linears(snapshot(layer), call, first) if obstacle is None else None
    width = max(trace.width, call.width, 1)
    product = as_product(snapshot(layer).message, first)
    weight = None if product is None else product.weight
    given = {operand.tensor.untyped_storage().data_ptr() for operand in first.operands.values()}
    is_wide = (
        weight is not None
        and weight.shape[1] > max(NARROW * call.width, 1)
        and weight.untyped_storage().data_ptr() not in given
    )
    is_formula = obstacle is None and first.device.type == "cpu" and bool(as_formula(layer, first))
    verdict = Verdict(
        obstacle,
        is_product=product is not None,
        makes_wide_weight=is_wide,
        width=width,
        has_linears=plan is not None,
        needs_copies=trace.needs_copies,
        is_formula=is_formula,
        has_16_bits=dtype in HALVES,
    )
    return verdict, plan


def try_message(layer: Any, call: MessageCall) -> tuple[Verdict, Plan | None]:
    try:
        with leaving_no_trace(call.device):
            return examine(layer, call)
    except HasEffects as effect:
        return Verdict(str(effect)), None
    except Exception as error:  # If it fails on all the edges too, PyG's path will say so.
        return Verdict(f"message() fails on a part of the edges, with {type(error).__name__}"), None
