"""Moves a message's first linear layers from the edges to the nodes.

``W [x_i, x_j - x_i, e]`` is ``(A x)[dst] + (B x)[src] + C e``, and nodes are far fewer than edges.
So the nodes' features go into ``message()`` as Sums, which remember how they are added and joined
until a linear layer takes them. A trial finds those layers; the blocks then gather their results.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map_only

from .._torch_formula import DST, SRC
from .._torch_hollow import Hollow, OtherForm, require
from ._message_call import MessageCall, Operand
from ._paths import NotAccelerated

# Narrower ones gain nothing, and may be coordinates, whose differences must be taken first.
LEAST_WIDTH = 16
JOINS = {torch.cat, torch.concat}
SIGNS = dict.fromkeys((Tensor.add, Tensor.__add__, torch.add), 1)
SIGNS |= dict.fromkeys((Tensor.sub, Tensor.__sub__, torch.sub), -1)


class Term(NamedTuple):
    #: The name of an operand of the nodes, or a tensor of the block's edges.
    source: str | Tensor
    sign: int
    first_column: int
    width: int

    def share_of(self, weight: Tensor) -> Tensor:
        return self.sign * weight.narrow(1, self.first_column, self.width)


class Sum(Hollow):
    terms: list[Term]
    value: Callable[[], Tensor]
    block: "Block"

    @classmethod
    def answer(cls, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        block = next(leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Sum)).block
        # What a message does without gradients, or in a custom function, has to be done as written.
        require(torch.is_grad_enabled() or not block.is_trial)

        def as_written() -> Any:
            real_args, real_kwargs = tree_map_only(Sum, lambda s: s.value(), (args, kwargs))
            return func(*real_args, **real_kwargs)

        if func is functional.linear and not kwargs and isinstance(args[0], Sum):
            result = block.linear(args[0].terms, *args[1:])
            return as_written() if result is None else result
        parts = args[0] if func in JOINS and args else args
        is_join = func in JOINS and (*args[1:], kwargs.get("dim"))[0] in (1, -1)
        is_sum = func in SIGNS and len(args) == 2 and all(isinstance(part, Sum) for part in parts)
        if not (is_join or is_sum) or kwargs.keys() - {"dim"} or not block.suits(parts):
            return as_written()
        terms, width = [], 0
        for position, part in enumerate(parts):
            own = part.terms if isinstance(part, Sum) else [Term(part, 1, 0, part.shape[1])]
            sign = SIGNS[func] if is_sum and position == 1 else 1
            terms += [Term(t.source, sign * t.sign, width + t.first_column, t.width) for t in own]
            width += part.shape[1] if is_join else 0
            block.watch(part)
        if is_sum and parts[0].shape != parts[1].shape:
            return as_written()
        return block.sum(terms, width if is_join else parts[0].shape[1], as_written)


def key_of(terms: list[Term], weight: Tensor, bias: Tensor | None) -> str:
    """By address, since propagate() swaps the parameters for other views of their memory."""
    places = [(t.data_ptr(), t.shape, t.stride()) for t in (weight, bias) if t is not None]
    return repr([*places, *(term for term in terms if isinstance(term.source, str))])


@dataclass
class Plan:
    """What a trial has found. It holds only parameters, and none of the operands."""

    #: The operands that go in as Sums, and those of them whose own rows are needed as well.
    widths: dict[str, int]
    needed: set[str] = field(default_factory=set)
    linears: dict[str, tuple[list[Term], Tensor, Tensor | None]] = field(default_factory=dict)

    def operands(self, call: MessageCall) -> dict[str, Operand]:
        """What the blocks must gather."""
        unneeded = self.widths.keys() - self.needed
        operands = {name: o for name, o in call.operands.items() if name not in unneeded}
        for key, (terms, weight, bias) in self.linears.items():
            shares: dict[Any, Tensor] = {}
            for term in terms:
                shares[term.source] = shares.get(term.source, 0) + term.share_of(weight)
            for position, (name, share) in enumerate(shares.items()):
                operand = call.operands[name]
                rows = functional.linear(operand.tensor, share, None if position else bias)
                earlier = operands.get(label := f"{operand.side}{key}")
                operands[label] = replace(
                    operand, tensor=earlier.tensor + rows if earlier else rows
                )
        return operands

    def send(self, message: Callable[..., Any], constants: Any, rows: dict[str, Tensor]) -> Any:
        try:
            return Block(self, rows).send(message, constants)
        except (OtherForm, KeyError) as error:
            raise NotAccelerated("message() has changed its course since its trial") from error


class Block:
    """One call of ``message()``. A trial is given the layer's parameters, and fills in the plan."""

    def __init__(self, plan: Plan, rows: dict[str, Tensor], parameters: Any = None) -> None:
        self.plan, self.rows, self.is_trial = plan, rows, parameters is not None
        self.parameters = set(map(id, parameters or ()))
        self.like = next(rows[name] for name in rows if self.is_of_nodes(name))
        self.num_edges = len(self.like)
        self.versions: list[tuple[Tensor, int]] = []

    def is_of_nodes(self, name: str) -> bool:
        return name in self.plan.widths or not name.isidentifier()

    def suits(self, parts: Any) -> bool:
        expected = 2, self.num_edges, self.like.dtype
        return all((part.ndim, len(part), part.dtype) == expected for part in parts)

    def watch(self, tensor: Tensor) -> Tensor:
        """An edit in place would reach the Sums that have been made of it, and not the others."""
        if self.is_trial and not isinstance(tensor, Sum):
            self.versions.append((tensor, tensor._version))
        return tensor

    def sum(self, terms: list[Term], width: int, make: Callable[[], Tensor]) -> Sum:
        result = Sum.of_shape((self.num_edges, width), self.like, self.is_trial)
        result.terms, result.block, result.value = terms, self, cache(lambda: self.watch(make()))
        return result

    def operand(self, name: str) -> Sum:
        def own_rows() -> Tensor:
            if self.is_trial:
                self.plan.needed.add(name)
            return self.rows[name]

        width = self.plan.widths[name]
        return self.sum([Term(name, 1, 0, width)], width, own_rows)

    def linear(self, terms: list[Term], weight: Tensor, bias: Tensor | None = None) -> Any:
        """None if this one stays with the edges."""
        if isinstance(weight, Sum) or isinstance(bias, Sum):
            return None
        key = key_of(terms, weight, bias)
        is_own = all(t is None or id(t) in self.parameters for t in (weight, bias))
        if self.is_trial and is_own and weight.ndim == 2:
            self.plan.linears[key] = [t for t in terms if isinstance(t.source, str)], weight, bias
            return weight.new_zeros(self.num_edges, len(weight)).requires_grad_().clone()
        parts = [self.rows[label] for side in (SRC, DST) if (label := f"{side}{key}") in self.rows]
        if not parts:
            return None
        result = parts[0] + parts[1] if len(parts) == 2 else parts[0].clone()
        for term in terms:
            if not isinstance(term.source, str):
                result.addmm_(term.source, term.share_of(weight).t())
        return result

    def send(self, message: Callable[..., Any], constants: dict[str, Any]) -> Any:
        plain = {name: rows for name, rows in self.rows.items() if not self.is_of_nodes(name)}
        sent = message(
            **constants, **plain, **{name: self.operand(name) for name in self.plan.widths}
        )
        return sent.value() if isinstance(sent, Sum) else sent


def plan_linears(layer: Any, call: MessageCall, sample: MessageCall) -> Plan | None:
    """Calls the message of `layer` on `sample`, some edges of `call`. None if nothing can move."""
    movable = {
        name: o.tensor
        for name, o in call.operands.items()
        if (o.side, o.axis, o.tensor.ndim) in ((SRC, 0, 2), (DST, 0, 2))
        and o.width >= LEAST_WIDTH
        and 2 * len(o.tensor) <= call.num_edges
        # In 16 bits, a difference of two rounded products would lose too much.
        and o.tensor.dtype in (torch.float32, torch.float64)
        # A NaN at a node that has no edge would reach the parameters' gradients.
        and o.tensor.detach().sum().isfinite()
    }
    dtypes = {tensor.dtype for tensor in movable.values()}
    if len(dtypes) != 1 or torch.is_autocast_enabled(call.device.type):
        return None
    plan = Plan({name: tensor.shape[1] for name, tensor in movable.items()})
    rows = {name: operand.tensor.clone() for name, operand in sample.operands.items()}
    block = Block(plan, rows, list(layer.parameters()))
    try:
        with torch.enable_grad():
            block.send(layer.message, call.constants)
    except OtherForm:
        return None
    is_unedited = all(tensor._version == version for tensor, version in block.versions)
    return plan if plan.linears and is_unedited else None
