"""Attention over a graph: for each destination, a softmax-weighted sum over its edges.

Features are ``[nodes, heads, width]``, or ``[nodes, width]`` for one head. Each function is one
pass over the edges, and keeps nothing per edge for the backward pass. ``dropout`` zeroes attention
weights. With ``return_weights`` the result is a pair, whose second item holds the weights after
dropout, ``[edges, heads]``.

Beside 16-bit features, scores and ``att`` may be float32, and ``out_dtype`` may ask for float32.
"""

from collections.abc import Sequence
from typing import Any

from ._arrays import as_real
from ._dispatch import ArrayT, features, graph_of, run
from ._graph import Graph
from ._precision import autocast_of, lowered, promoted, real_type


def attend(
    where: str,
    g: Graph,
    inputs: Sequence[Any],
    dropout: float,
    return_weights: bool,
    out_dtype: Any,
    scale: float | None = None,
    negative_slope: float = 0,
) -> Any:
    probability = as_real(where, "dropout", dropout)
    factor = None if scale is None else as_real(where, "scale", scale)
    slope = as_real(where, "negative_slope", negative_slope)
    dtype = real_type(where, "out_dtype", out_dtype)
    options = where, factor, slope, probability, bool(return_weights), dtype
    outputs = run("attention", [graph_of(where, g)], options, inputs, is_random=probability > 0)
    return tuple(outputs) if return_weights else outputs[0]


def attention(
    g: Graph,
    q: ArrayT,
    k: ArrayT,
    v: ArrayT,
    scale: float | None = None,
    *,
    edge: ArrayT | None = None,
    dropout: float = 0,
    return_weights: bool = False,
    out_dtype: Any = None,
) -> Any:
    """With the score ``scale * dot(q[dst], k[src])``. ``scale`` defaults to ``width ** -0.5``.

    ``edge`` is added to both the key and the value of each edge.
    """
    where = "attention"
    inputs = lowered(features(where, q=q, k=k, v=v, edge=edge))
    return attend(where, g, inputs, dropout, return_weights, out_dtype, scale)


def gat_attention(
    g: Graph,
    score_src: ArrayT,
    score_dst: ArrayT,
    v: ArrayT,
    *,
    edge: ArrayT | None = None,
    negative_slope: float = 0.2,
    dropout: float = 0,
    return_weights: bool = False,
    out_dtype: Any = None,
) -> Any:
    """With the score ``leaky_relu(score_src[src] + score_dst[dst] + edge)``, a number per head."""
    where = "gat_attention"
    inputs = features(where, score_src=score_src, score_dst=score_dst, v=v, edge=edge)
    if autocast_of(inputs)[0] is not None:
        score_src, score_dst, v, edge = inputs
        v, score_src, score_dst, edge = lowered([v], promoted([score_src, score_dst, edge]))
        inputs = [score_src, score_dst, v, edge]
    return attend(where, g, inputs, dropout, return_weights, out_dtype, None, negative_slope)


def gatv2_attention(
    g: Graph,
    x_src: ArrayT,
    x_dst: ArrayT,
    att: ArrayT,
    *,
    edge: ArrayT | None = None,
    negative_slope: float = 0.2,
    dropout: float = 0,
    return_weights: bool = False,
    out_dtype: Any = None,
) -> Any:
    """With the score ``dot(att, leaky_relu(x_src[src] + x_dst[dst] + edge))``.

    The values are ``x_src``.
    """
    where = "gatv2_attention"
    rows = features(where, x_src=x_src, x_dst=x_dst, edge=edge)
    x_src, x_dst, edge, att = lowered(rows, features(where, att=att))
    inputs = x_src, x_dst, att, edge
    return attend(where, g, inputs, dropout, return_weights, out_dtype, None, negative_slope)
