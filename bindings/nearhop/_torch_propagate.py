"""Chooses how propagate() runs a torch function: as one kernel, by blocks, or on all the edges."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from . import _torch
from ._graph import Graph, GraphLike
from ._torch_message import checked, in_blocks
from ._torch_places import place_of
from ._torch_replay import RandomStates, refuse_batch_norm
from ._torch_symbols import as_formula

# Up to here the messages of all edges are no more than a block's, and are kept for the gradient.
MOST_EDGES_AT_ONCE = 1 << 15
MOST_BYTES_AT_ONCE = 1 << 23
# Below this, gathering the arguments takes less time than writing a formula down.
LEAST_BYTES_FOR_FORMULA = 1 << 18
MOST_COURSES = 64

# By a function's code, the courses in which it has passed a trial on a graph of one block. No
# result rests on that: it keeps a function from being accepted there and refused on a larger graph.
_accepted: WeakKeyDictionary[Any, set[tuple[Any, ...]]] = WeakKeyDictionary()


class Course(TorchFunctionMode):
    """Notes what a function asks of torch, since the same code may run any layer, in any mode."""

    def __init__(self, function: Callable[..., Any], num_edges: int) -> None:
        super().__init__()
        self.function, self.num_edges = function, num_edges
        self.steps: list[Any] = []

    def __call__(self, *arguments: Any) -> Any:
        with self:
            return self.function(*arguments)

    def note_axes_and_flags(self, values: Any) -> None:
        for value in values:
            if type(value) in (int, bool):
                self.steps.append("edges" if value == self.num_edges else value)
            elif type(value) in (list, tuple):
                self.note_axes_and_flags(value)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        refuse_batch_norm(func, kwargs)
        self.steps.append(getattr(func, "__name__", None))
        self.note_axes_and_flags((*args, *kwargs.values()))
        return func(*args, **kwargs)


def all_edges_at_once(
    g: GraphLike, function: Callable[..., Any], reduce: str, x_src: Any, x_dst: Any, edge: Any
) -> Tensor:
    def at(end: str, x: Any) -> Any:
        if x is None:
            return None
        if not x.is_floating_point():
            # Exact for the integers that a message is likely to use, such as types and positions.
            return at(end, x.double()).to(x.dtype)
        return _torch.run("sddmm", [g], [end, None], (x, None) if end == "src" else (None, x))[0]

    messages = checked(function(at("src", x_src), at("dst", x_dst), edge))
    if messages.shape[:1] != (g._sizes[2],):
        raise ValueError(
            f"propagate: message must return a row for each of the {g._sizes[2]} edges that it is "
            f"given, found shape {list(messages.shape)}"
        )
    return _torch.run("spmm", [g], ["edge", reduce, None, None, None, None], [None, messages])[0]


def gathered_bytes(g: Graph, inputs: Sequence[Any]) -> int | None:
    """None for operands that are left to the blocks, whose checks name any that are wrong."""
    row_bytes = 0
    for position, (x, rows) in enumerate(zip(inputs, g._sizes, strict=True)):
        if x is None:
            continue
        if not isinstance(x, Tensor) or x.shape[:1] != (rows,) or rows == 0:
            return None
        if position < 2 and not x.is_floating_point():
            return None
        row_bytes += x.nbytes // rows
    return g._sizes[2] * row_bytes


def as_one_block(
    g: Graph, function: Callable[..., Any], inputs: Sequence[Any], reduce: str
) -> Tensor:
    x_src, x_dst, edge = inputs
    course = Course(function, g._sizes[2])
    if edge is None:
        out = all_edges_at_once(g.sorted(), course, reduce, x_src, x_dst, None)
    else:  # The function may edit its arguments.
        out = all_edges_at_once(g, course, reduce, x_src, x_dst, edge.clone())
    inner = function.func if type(function) is partial else function
    accepted = _accepted.setdefault(getattr(inner, "__code__", type(inner)), set())
    if (steps := tuple(course.steps)) not in accepted:
        random = RandomStates(place_of(inputs).device)
        states = random.states()
        with torch.no_grad():
            in_blocks(g, function, inputs, reduce, None)
        random.restore(states)
        if len(accepted) == MOST_COURSES:
            accepted.clear()
        accepted.add(steps)
    return out


def propagate(
    g: GraphLike,
    function: Callable[..., Any],
    inputs: Sequence[Any],
    reduce: str,
    block_edges: int | None,
) -> Tensor:
    # The compiler must see the function, and so cannot have it run for each block.
    if torch.compiler.is_compiling():
        whole: Tensor = checkpoint(
            all_edges_at_once, g, function, reduce, *inputs, use_reentrant=False
        )
        return whole
    if block_edges is None and isinstance(g, Graph) and (size := gathered_bytes(g, inputs)):
        if size >= LEAST_BYTES_FOR_FORMULA and reduce in ("sum", "mean"):
            formula = as_formula(function, inputs)
            if formula is not None:
                return formula.aggregate(g, reduce)
        if size <= MOST_BYTES_AT_ONCE and g._sizes[2] <= MOST_EDGES_AT_ONCE:
            return as_one_block(g, function, inputs, reduce)
    return in_blocks(g, function, inputs, reduce, block_edges)
