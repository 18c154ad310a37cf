"""Operators on rows that an index or offsets name, with no graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

from sweep import grouped
from sweep.calls import through_numpy, through_torch
from sweep.feature import Case, Cost, Feature, Methods
from sweep.grouped import Groups, shape_of
from sweep.indexing_peers import PEERS

LIBRARIES = ("nearhop", *PEERS)

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operator:
    name: str
    reduce: str
    groups: Callable[[Case], Groups]
    large_widths: tuple[int, ...] = (47,)

    def shapes(self, groups: Groups, width: int) -> list[Shape]:
        """Of the operands, and last of the result."""
        rows, totals = shape_of(groups.rows, width), shape_of(groups.size, width)
        outputs = min(width, grouped.MOST_OUTPUTS)
        if self.name.endswith("matmul"):
            return [(groups.rows, width), (groups.size, width, outputs), (groups.rows, outputs)]
        if self.name.endswith("softmax"):
            return [rows, rows]
        if self.name == "concat":
            return [(groups.size, width), (groups.size, width), (groups.size, 2 * width)]
        if self.name == "pair_dot":
            return [(groups.size, width), (groups.size, width), (groups.rows,)]
        return [totals, rows] if self.name == "gather" else [rows, totals]

    def operands(self, case: Case, groups: Groups) -> tuple[list[Any], Shape]:
        *shapes, result = self.shapes(groups, case.width)
        return [case.inputs.values(i, *shape) for i, shape in enumerate(shapes)], result

    def ours(self, groups: Groups, convert: Callable[[Any], Any]) -> Callable[..., Any]:
        import nearhop as nh

        function, size, reduce = getattr(nh, self.name), groups.size, self.reduce
        by_offsets = self.name.startswith(("segment", "global"))
        where = convert(groups.offsets if by_offsets else groups.index)
        if self.name == "concat":
            return lambda *parts: function(parts)
        if self.name == "pair_dot":
            other = convert(groups.other)
            return lambda a, b: function(a, b, other, where)
        if self.name == "scatter":
            return lambda x: function(x, where, size, reduce)
        if self.name.endswith("matmul"):
            return lambda x, weight: function(x, weight, where)
        return (lambda x: function(x, where, reduce)) if reduce else lambda x: function(x, where)

    def for_nearhop(self, case: Case) -> Methods:
        import torch

        import nearhop as nh

        groups = self.groups(case)
        operands = self.operands(case, groups)
        # Beside a Tensor, a NumPy index would be copied at each call.
        for_numpy = nh.Tensor if case.backward else lambda array: array
        return {
            "NumPy": partial(through_numpy(case, *operands), self.ours(groups, for_numpy)),
            "torch": partial(through_torch(case, *operands), self.ours(groups, torch.tensor)),
        }

    def for_peer(self, library: str, case: Case) -> Methods:
        if library == "scipy" and case.backward:
            return {}
        groups = self.groups(case)
        ways = PEERS[library](self.name, self.reduce, groups, case.width)
        if not ways:
            return {}
        through: Any = through_numpy if library == "scipy" else through_torch
        caller = through(case, *self.operands(case, groups))
        return {name: partial(caller, way) for name, way in ways.items()}

    def cost(self, case: Case) -> Cost:
        groups = self.groups(case)
        shapes = self.shapes(groups, case.width)
        has_index = not self.name.startswith(("segment", "global", "concat"))
        moved = 4 * sum(map(prod, shapes)) + 8 * groups.rows * has_index
        flops = 2 * prod(shapes[-1]) * case.width * self.name.endswith("matmul")
        return Cost(moved * (1 + case.backward), flops * (1 + 2 * case.backward))


OPERATORS = [
    Operator("gather", "", grouped.by_destination, (1, 47)),
    Operator("scatter", "sum", grouped.by_destination, (1, 47)),
    Operator("scatter", "mean", grouped.by_destination, ()),
    Operator("scatter", "max", grouped.by_destination),
    Operator("scatter_softmax", "", grouped.by_destination),
    Operator("segment_reduce", "sum", grouped.by_source, (1,)),
    Operator("segment_reduce", "max", grouped.by_source),
    Operator("segment_softmax", "", grouped.by_source),
    Operator("global_pool", "mean", grouped.by_graph),
    Operator("segment_matmul", "", grouped.by_sorted_relation),
    Operator("relation_matmul", "", grouped.by_relation, ()),
    Operator("pair_dot", "", grouped.by_destination),
    Operator("concat", "", grouped.by_destination, ()),
]

FEATURES = [
    Feature(
        f"{op.name} {op.reduce}".strip(),
        {"nearhop": op.for_nearhop, **{name: partial(op.for_peer, name) for name in PEERS}},
        op.cost,
        large_widths=op.large_widths,
        prepares=False,
    )
    for op in OPERATORS
]
