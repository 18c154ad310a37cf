"""Chooses how propagate() runs a torch function: block by block, or once on all the edges."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from . import _torch
from ._graph import Graph, GraphLike
from ._torch_message import checked, in_blocks
from ._torch_places import place_of
from ._torch_replay import RandomStates

# Up to here the messages of all edges are no more than a block's, and are kept for the gradient.
MOST_EDGES_AT_ONCE = 1 << 15
MOST_BYTES_AT_ONCE = 1 << 23

# The code of the functions that have been tried on such a graph. Its result does not rest on that
# trial, which only keeps a function from being accepted here and then refused on a larger graph.
_accepted: WeakSet[Any] = WeakSet()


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


def is_one_block(g: GraphLike, inputs: Sequence[Any]) -> bool:
    """False too for operands that are wrong, which the blocks' checks then name."""
    num_edges, row_bytes = g._sizes[2], 0
    for position, (x, rows) in enumerate(zip(inputs, g._sizes, strict=True)):
        if x is None:
            continue
        if not isinstance(x, Tensor) or x.shape[:1] != (rows,) or rows == 0:
            return False
        if position < 2 and not x.is_floating_point():
            return False
        row_bytes += x.nbytes // rows
    return num_edges <= MOST_EDGES_AT_ONCE and num_edges * row_bytes <= MOST_BYTES_AT_ONCE


def try_once(g: Graph, function: Callable[..., Any], inputs: Sequence[Any], reduce: str) -> None:
    inner = function.func if type(function) is partial else function
    code = getattr(inner, "__code__", type(inner))
    if code in _accepted:
        return
    random = RandomStates(place_of(inputs).device)
    states = random.states()
    with torch.no_grad():
        in_blocks(g, function, inputs, reduce, None)
    random.restore(states)
    _accepted.add(code)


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
    if block_edges is not None or not isinstance(g, Graph) or not is_one_block(g, inputs):
        return in_blocks(g, function, inputs, reduce, block_edges)
    try_once(g, function, inputs, reduce)
    x_src, x_dst, edge = inputs
    if edge is None:
        return all_edges_at_once(g.sorted(), function, reduce, x_src, x_dst, None)
    # The function may edit its arguments.
    return all_edges_at_once(g, function, reduce, x_src, x_dst, edge.clone())
