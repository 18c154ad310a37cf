"""Operators over a graph's edges.

Each takes NumPy arrays or torch tensors of float32 or float64, reads them in place if each row is
contiguous, and returns the same kind. With torch, each is differentiable in every floating input.
Values per edge are in the graph's edge order.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from . import _core
from ._arrays import Array, as_features, as_optional_count
from ._dispatch import ArrayT, Reduce, features, handle_of, is_torch, numbers, run_one, weights
from ._graph import Graph


def spmm(
    g: Graph,
    x: ArrayT | None,
    weight: ArrayT | None = None,
    reduce: Reduce = "sum",
    *,
    message: Literal["mul", "add", "src", "edge"] = "mul",
    feature_tile: int | None = None,
    source_block: int | None = None,
    schedule: bool | None = None,
) -> ArrayT:
    """For each destination, reduces ``weight[e] * x[src]`` over the edges ``e`` that enter it.

    ``weight`` replaces the graph's own. For an ``x`` of ``[nodes, heads, width]`` it is
    ``[edges]``, ``[edges, heads]`` or ``[edges, heads, width]``. ``message`` can instead be their
    sum, ``x`` alone, or the weight alone, for which ``x`` is None. A node with no edges gets 0, and
    NaN propagates.

    The last three arguments override how the caches are used: columns per pass, sources per block,
    and whether rows are visited by community. They never change the result.
    """
    where = "spmm"
    tile = as_optional_count(where, "feature_tile", feature_tile)
    block = as_optional_count(where, "source_block", source_block)
    call = _core.spmm(handle_of(where, g), str(message), str(reduce), tile, block, schedule)
    (rows,) = features(where, x=x)
    result: ArrayT = run_one(call, rows, weights(where, weight, rows))
    return result


def sddmm(
    g: Graph,
    x_src: ArrayT | None,
    x_dst: ArrayT | None,
    op: Literal["dot", "add", "sub", "mul", "div", "src", "dst"] = "dot",
) -> ArrayT:
    """For each edge, ``op(x_src[src], x_dst[dst])``.

    A dot product removes the last axis: ``[nodes, heads, width]`` gives ``[edges, heads]``. "src"
    and "dst" copy the row of one end, and the other argument is None.
    """
    call = _core.sddmm(handle_of("sddmm", g), str(op))
    result: ArrayT = run_one(call, *features("sddmm", x_src=x_src, x_dst=x_dst))
    return result


def edge_softmax(g: Graph, scores: ArrayT) -> ArrayT:
    """The softmax over the edges into each node, for each column. All -inf gives zeros."""
    call = _core.edge_softmax(handle_of("edge_softmax", g))
    result: ArrayT = run_one(call, *features("edge_softmax", scores=scores))
    return result


def gcn_weights(
    g: Graph, weight: ArrayT, *, add_self_loops: bool = True, improved: bool = False
) -> tuple[Graph, ArrayT]:
    """GCN's scaling of edge weights by the square roots of the in-degrees at both ends.

    Returns a graph and weights for ``spmm``. With ``add_self_loops``, its edges are those of ``g``
    that are not loops, and then one loop for each node: the last that it had, or a new one of
    weight 1, or 2 if ``improved``.
    """
    where = "gcn_weights"
    handle, call = _core.gcn_weights(handle_of(where, g), bool(add_self_loops), bool(improved))
    return Graph(handle), run_one(call, weights(where, weight))


def propagate(
    g: Graph,
    message: Callable[[Any, Any, Any], ArrayT],
    x_src: ArrayT | None,
    x_dst: ArrayT | None = None,
    edge: ArrayT | None = None,
    reduce: Reduce = "sum",
    *,
    block_edges: int | None = None,
) -> ArrayT:
    """For each destination, reduces ``message(x_j, x_i, e)`` over the edges that enter it.

    ``message`` gets the rows of ``x_src``, ``x_dst`` and ``edge`` for one block of edges, or None
    for any that is not given, and returns a row for each of those edges. It runs again in the
    backward pass, with torch's random state replayed, so edges x features never exists. Tensors
    that it captures get gradients too. It is refused if one edge's message depends on other edges.
    """
    where = "propagate"
    if not callable(message):
        raise TypeError(f"{where}: message must be a function, found {type(message).__name__}")
    handle, size = handle_of(where, g), as_optional_count(where, "block_edges", block_edges)
    inputs = numbers(where, x_src=x_src, x_dst=x_dst, edge=edge)

    def bind(callback: Callable[..., Any]) -> _core.Call:
        return _core.propagate(handle, callback, str(reduce), size)

    def on_arrays(arrays: Sequence[Array | None], *_: object) -> tuple[Array, None]:
        return as_features(where, "the result of message", message(*arrays)), None

    result: Any
    if any(map(is_torch, inputs)):
        from . import _torch_message  # noqa: PLC0415

        result = _torch_message.propagate(bind, message, inputs)
    else:
        result = run_one(bind(on_arrays), *inputs, None)
    return result  # type: ignore[no-any-return]
