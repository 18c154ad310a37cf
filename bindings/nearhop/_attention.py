"""Attention over a graph: for each destination, a softmax-weighted sum over its edges.

Features are ``[nodes, heads, width]``, or ``[nodes, width]`` for one head. Each function is one
pass over the edges, and keeps nothing per edge for the backward pass. ``dropout`` zeroes attention
weights. With ``return_weights`` the result is a pair, whose second item holds the weights after
dropout, ``[edges, heads]``.
"""

from typing import Any

from ._arrays import as_real
from ._dispatch import ArrayT, features, graph_of, run
from ._graph import Graph


def attend(
    where: str,
    g: Graph,
    operands: dict[str, Any],
    dropout: float,
    return_weights: bool,
    scale: float | None = None,
    negative_slope: float = 0,
) -> Any:
    probability = as_real(where, "dropout", dropout)
    factor = None if scale is None else as_real(where, "scale", scale)
    slope = as_real(where, "negative_slope", negative_slope)
    options = where, factor, slope, probability, bool(return_weights)
    inputs = features(where, **operands)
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
) -> Any:
    """With the score ``scale * dot(q[dst], k[src])``. ``scale`` defaults to ``width ** -0.5``.

    ``edge`` is added to both the key and the value of each edge.
    """
    operands = {"q": q, "k": k, "v": v, "edge": edge}
    return attend("attention", g, operands, dropout, return_weights, scale)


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
) -> Any:
    """With the score ``leaky_relu(score_src[src] + score_dst[dst] + edge)``, a number per head."""
    operands = {"score_src": score_src, "score_dst": score_dst, "v": v, "edge": edge}
    return attend("gat_attention", g, operands, dropout, return_weights, None, negative_slope)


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
) -> Any:
    """With the score ``dot(att, leaky_relu(x_src[src] + x_dst[dst] + edge))``.

    The values are ``x_src``.
    """
    operands = {"x_src": x_src, "x_dst": x_dst, "att": att, "edge": edge}
    return attend("gatv2_attention", g, operands, dropout, return_weights, None, negative_slope)
