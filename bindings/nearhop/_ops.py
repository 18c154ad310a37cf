"""Operators over a graph's edges.

Each takes NumPy arrays, torch tensors or other DLPack arrays of floats, reads them in place if each
row is contiguous, and returns the same kind. With torch, each is differentiable in every floating
input. Values per edge are in the graph's edge order.

float16 and bfloat16 are summed in float32 and rounded once. ``out_dtype`` asks for float32 from
those, or the reverse. Under autocast, products take their features in its type.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal

from . import _core, _foreign
from ._arrays import Quantized, as_count, as_optional_count
from ._dispatch import (
    ArrayT,
    Reduce,
    feature,
    features,
    graph_of,
    numbers,
    run_call,
    run_one,
    weights,
)
from ._graph import Graph
from ._kinds import bridge, is_torch, type_name
from ._native.operators import propagate_tensors
from ._native.tensor import Tensor
from ._precision import autocast_of, lowered, promoted, real_type
from ._quantize import parts_of


def spmm(
    g: Graph,
    x: ArrayT | Quantized | None,
    weight: ArrayT | None = None,
    reduce: Reduce = "sum",
    *,
    message: Literal["mul", "add", "src", "edge"] = "mul",
    out_dtype: Any = None,
    feature_tile: int | None = None,
    source_block: int | None = None,
    schedule: bool | None = None,
) -> ArrayT:
    """For each destination, reduces ``weight[e] * x[src]`` over the edges ``e`` that enter it.

    ``weight`` replaces the graph's own. For an ``x`` of ``[nodes, heads, width]`` it is
    ``[edges]``, ``[edges, heads]`` or ``[edges, heads, width]``. ``message`` can instead be their
    sum, ``x`` alone, or the weight alone, for which ``x`` is None. A node with no edges gets 0, and
    NaN propagates. A Quantized ``x`` gives float32, or ``out_dtype``.

    The last three arguments override how the caches are used: columns per pass, sources per block,
    and whether rows are visited by community. They never change the result.
    """
    where = "spmm"
    tile = None if feature_tile is None else as_count(where, "feature_tile", feature_tile)
    block = None if source_block is None else as_count(where, "source_block", source_block)
    dtype = None if out_dtype is None else real_type(where, "out_dtype", out_dtype)
    if isinstance(x, Quantized):
        values, scale = parts_of(where, x)
        dtype = dtype or autocast_of([values])[0] or "float32"
        inputs: tuple[Any, ...] = values, weights(where, weight, "float32"), scale
    else:
        (rows,) = lowered([feature(where, "x", x)])
        inputs = rows, None if weight is None else weights(where, weight, type_name(rows))
    options = str(message), str(reduce), tile, block, schedule, dtype
    result: ArrayT = run_one(where, [graph_of(where, g)], options, *inputs)
    return result


def sddmm(
    g: Graph,
    x_src: ArrayT | None,
    x_dst: ArrayT | None,
    op: Literal["dot", "add", "sub", "mul", "div", "src", "dst"] = "dot",
    *,
    out_dtype: Any = None,
) -> ArrayT:
    """For each edge, ``op(x_src[src], x_dst[dst])``.

    A dot product removes the last axis: ``[nodes, heads, width]`` gives ``[edges, heads]``. "src"
    and "dst" copy the row of one end, and the other argument is None.
    """
    where = "sddmm"
    rows = (lowered if op == "dot" else promoted)(features(where, x_src=x_src, x_dst=x_dst))
    options = str(op), real_type(where, "out_dtype", out_dtype)
    result: ArrayT = run_one(where, [graph_of(where, g)], options, *rows)
    return result


def edge_softmax(g: Graph, scores: ArrayT) -> ArrayT:
    """The softmax over the edges into each node, for each column. All -inf gives zeros."""
    where = "edge_softmax"
    result: ArrayT = run_one(where, [graph_of(where, g)], [], feature(where, "scores", scores))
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
    options = bool(add_self_loops), bool(improved)
    scaled = run_one(where, [graph_of(where, g)], options, weights(where, weight))
    if not add_self_loops:
        return g, scaled
    if is_torch(scaled) and bridge().is_compiling():
        return bridge()._torch_compile.with_loops_replaced(g, scaled.shape[0]), scaled
    return Graph(g._handle.replace_self_loops()), scaled


class UsesTensors(Exception):
    """A message function on arrays has captured a Tensor, which may need a gradient."""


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
    With torch, a graph that is no more than one block keeps its messages instead, and a formula of
    each element, such as ``x_j * e``, may run as one kernel.
    """
    where = "propagate"
    if not callable(message):
        raise TypeError(f"{where}: message must be a function, found {type(message).__name__}")
    graph_of(where, g)
    size = as_optional_count(where, "block_edges", block_edges)
    inputs: list[Any] = numbers(where, x_src=x_src, x_dst=x_dst, edge=edge)
    result: ArrayT
    if any(map(is_torch, inputs)):
        import nearhop._torch_propagate as on_torch  # noqa: PLC0415

        result = on_torch.propagate(g, message, inputs, str(reduce), size)  # type: ignore[assignment]
        return result
    make = _foreign.maker_of(inputs)

    def on_capsules(capsules: Sequence[Any], *_: object) -> tuple[Any, None]:
        messages = message(*[None if capsule is None else make(capsule) for capsule in capsules])
        if isinstance(messages, Tensor):
            raise UsesTensors
        return _foreign.lend(feature(where, "the result of message", messages)), None

    if not any(isinstance(values, Tensor) for values in inputs):
        with suppress(UsesTensors):
            call = _core.propagate(g._handle, on_capsules, str(reduce), size)
            return run_call(call, [*inputs, None])[0]  # type: ignore[no-any-return]
    return propagate_tensors(g._handle, message, inputs, str(reduce), size)  # type: ignore[return-value]
