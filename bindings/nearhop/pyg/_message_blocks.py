"""Runs a ``message()`` of any number of arguments through ``propagate``, which has three."""

import math
from typing import Any

import torch
from torch import Tensor

from .._ops import propagate
from .._torch import FLOATS
from .._torch_formula import DST, EDGE, SRC
from ._message_call import MessageCall, Operand, snapshot
from ._message_linear import Plan
from ._message_trial import Verdict
from ._paths import NotAccelerated

# In edges x features.
BLOCK_ELEMENTS = 1 << 20
ENGINE_TYPES = (*FLOATS, torch.int32, torch.int64)


def flat(tensor: Tensor, axis: int) -> tuple[Tensor, torch.Size]:
    """A matrix with a row for each entry along `axis`, and the shape of a row."""
    rows = tensor.movedim(axis, 0) if axis != 0 else tensor
    shape = rows.shape[1:]
    return rows if rows.ndim == 2 else rows.reshape(rows.shape[0], math.prod(shape)), shape


def unflat(matrix: Tensor, axis: int, shape: torch.Size) -> Tensor:
    rows = matrix if len(shape) == 1 else matrix.reshape(matrix.shape[0], *shape)
    return (rows.movedim(0, axis) if axis != 0 else rows).contiguous()


class Bundle:
    """The operands of one side as one matrix.

    Those that need gradients are its columns. The others can be of any type and are not copied:
    a block looks them up by its rows' numbers, whose bits ride in the last columns.
    """

    def __init__(self, operands: dict[str, Operand], needs_copies: bool) -> None:
        def rides(tensor: Tensor) -> bool:
            is_alone = len(operands) == 1 and tensor.dtype in ENGINE_TYPES
            return is_alone or (tensor.requires_grad and torch.is_grad_enabled())

        self.needs_copies = needs_copies
        self.looked_up = {name: o for name, o in operands.items() if not rides(o.tensor)}
        self.layouts: dict[str, tuple[int, torch.Size]] = {}
        parts = []
        for name, operand in operands.items():
            if name not in self.looked_up:
                matrix, shape = flat(operand.tensor, operand.axis)
                parts.append(matrix)
                self.layouts[name] = operand.axis, shape
        if len({part.dtype for part in parts}) > 1:
            raise NotAccelerated("the arguments of message() that need gradients differ in type")
        if parts and parts[0].dtype not in ENGINE_TYPES:
            raise NotAccelerated("an argument of message() that needs a gradient is complex")
        for operand in list(self.looked_up.values())[:1]:
            numbers = torch.arange(
                operand.tensor.shape[operand.axis], device=operand.tensor.device
            )[:, None]
            parts.append(numbers.view(parts[0].dtype) if parts else numbers)
        self.widths = [part.shape[1] for part in parts]
        self.parts = parts

    def take_matrix(self) -> Tensor | None:
        """Once only: the message function lives until the backward pass, and must not hold it."""
        parts, self.parts = self.parts, []
        return torch.cat(parts, dim=1) if len(parts) > 1 else next(iter(parts), None)

    def arguments(self, block: Any) -> dict[str, Tensor]:
        parts = [block] if len(self.widths) < 2 else block.split(self.widths, dim=1)
        arguments = {}
        for (name, layout), part in zip(self.layouts.items(), parts, strict=False):
            # Autograd forbids an edit to a split. A Plan only reads its own, which have no names.
            if self.needs_copies and name.isidentifier():
                arguments[name] = unflat(part.clone() if len(parts) > 1 else part, *layout)
            else:
                arguments[name] = part if layout == (0, part.shape[1:]) else unflat(part, *layout)
        if self.looked_up:
            rows = (
                parts[-1]
                .detach()
                .clone(memory_format=torch.contiguous_format)
                .view(torch.int64)
                .view(-1)
            )
            for name, operand in self.looked_up.items():
                arguments[name] = operand.tensor.detach().index_select(operand.axis, rows)
        return arguments


def in_blocks(
    layer: Any, call: MessageCall, plan: Plan | None, verdict: Verdict, edges: Any, reduce: Any
) -> Tensor:
    operands = call.operands if plan is None else plan.operands(call)
    bundles = [
        Bundle(
            {name: operand for name, operand in operands.items() if operand.side == side},
            verdict.needs_copies,
        )
        for side in (SRC, DST, EDGE)
    ]
    # The message runs again in the backward pass, when the layer may have other attributes.
    twin, constants, node_dim = snapshot(layer), call.constants, call.node_dim
    row_shape = torch.Size()

    def message(*blocks: Any) -> Tensor:
        nonlocal row_shape
        rows: dict[str, Tensor] = {}
        for bundle, block in zip(bundles, blocks, strict=True):
            rows |= bundle.arguments(block)
        if plan is None:
            sent = twin.message(**constants, **rows)
        else:
            sent = plan.send(twin.message, constants, rows)
        matrix, row_shape = flat(sent, node_dim % sent.ndim)
        return matrix

    x_src, x_dst, edge = (bundle.take_matrix() for bundle in bundles)
    width = max(verdict.width, sum(operand.width for operand in operands.values()))
    block_edges = (
        min(max(BLOCK_ELEMENTS // width, 256), 16384) if call.device.type == "cpu" else None
    )
    out = propagate(edges, message, x_src, x_dst, edge, reduce, block_edges=block_edges)
    return unflat(out, node_dim % (len(row_shape) + 1), row_shape)
