"""The shapes and types of operators' results, which torch.compile needs before anything has run.

Each function takes the operator's graphs as (num_src, num_dst, num_edges), then its options, and
then the shapes of its inputs, with None for an absent one. An extent of None depends on values.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ._kinds import HALVES

Shape: TypeAlias = tuple[Any, ...]
SRC, DST, EDGES = range(3)
NUM_SPMM_OPTIONS = 6
LOSSES = ("binary_cross_entropy_with_logits", "bpr_loss", "cross_entropy", "mse_loss")


def spmm(g: Shape, *rest: Any) -> list[Shape]:
    x, weight = rest[NUM_SPMM_OPTIONS:][:2]
    return [(g[DST], *(x or weight or ())[1:])]


def sddmm(g: Shape, op: str, _: Any, x_src: Shape | None, x_dst: Shape | None) -> list[Shape]:
    row = (x_dst if op == "dst" else x_src or x_dst) or ()
    return [(g[EDGES], *(row[1:-1] if op == "dot" else row[1:]))]


def attention(g: Shape, score: str, *rest: Any) -> list[Shape]:
    *_, return_weights, _, first, _, third, _ = rest
    values = first if score == "gatv2_attention" else third
    return [(g[DST], *values[1:]), (g[EDGES], *values[1:-1])][: 1 + return_weights]


def concat(axis: int, first: Shape, *others: Shape) -> list[Shape]:
    return [(*first[:axis], sum(part[axis] for part in (first, *others)), *first[axis + 1 :])]


def attention_layer(g: Shape, how: Any, weight: Shape) -> list[Shape]:
    _, heads, concat, _, return_weights = how
    width = weight[0] if concat else weight[0] // heads
    return [(g[DST], width), (g[EDGES], heads)][: 1 + return_weights]


def layer(num_options: int, width: Callable[..., Any]) -> Callable[..., list[Shape]]:
    """`width` takes the shapes of x and of the parameters."""
    return lambda g, *rest: [(g[DST], width(rest[num_options], *rest[num_options + 3 :]))]


def rows_of_weight(_: Shape, weight: Shape, *__: Any) -> Any:
    return weight[0]


def width_of_x(x: Shape, *_: Any) -> Any:
    return x[1]


SHAPES: dict[str, Callable[..., list[Shape]]] = {
    "attention": attention,
    "dequantize": lambda dtype, values, scale: [values],
    "edge_softmax": lambda g, scores: [scores],
    "epilogue": lambda activation, dropout, x: [x],
    "formula": lambda g, sides, steps, reduce, first, *_: [(g[DST], first[1])],
    "gather": lambda x, index: [(index[0], *x[1:])],
    "gcn_weights": lambda g, add_loops, improved, weight: [(None,) if add_loops else weight],
    "linear": lambda x, weight, bias: [(x[0], weight[0])],
    "quantize": lambda x, scale: [x, (math.prod(x[1:]),)],
    "relation_matmul": lambda x, weight, relation: [(x[0], weight[2])],
    "scatter": lambda size, reduce, x, index: [(size, *x[1:])],
    "scatter_softmax": lambda x, index: [x],
    "sddmm": sddmm,
    "segment_matmul": lambda x, weight, offsets: [(x[0], weight[2])],
    "segment_reduce": lambda reduce, x, offsets: [(offsets[0] - 1, *x[1:])],
    "segment_softmax": lambda x, offsets: [x],
    "spgemm_values": lambda a, b, pattern, *_: [(pattern[EDGES],)],
    "spmm": spmm,
    # Functions and losses
    **dict.fromkeys(LOSSES, lambda *_: [()]),
    "batch_norm": lambda eps, x, *_: [x],
    "clamp": lambda low, high, x: [x],
    "concat": concat,
    "exp": lambda x: [x],
    "global_pool": lambda reduce, x, offsets: [(offsets[0] - 1 if offsets else 1, *x[1:])],
    "graph_layer_norm": lambda eps, x, *_: [x],
    "layer_norm": lambda eps, x, *_: [x],
    "maximum": lambda a, b: [a],
    "pair_dot": lambda x_src, x_dst, src, dst: [src],
    "sqrt": lambda x: [x],
    # Layers
    "appnp": layer(5, width_of_x),
    "gat_conv": lambda g, how, *rest: attention_layer(g, how, rest[6]),
    "gatv2_conv": lambda g, how, *rest: attention_layer(g, how, rest[6]),
    "gcn2_conv": layer(4, width_of_x),
    "gcn_conv": layer(3, rows_of_weight),
    "gin_sum": layer(2, lambda x, eps, weight, bias: weight[0] if weight else x[1]),
    "graph_conv": layer(2, rows_of_weight),
    "lg_conv": layer(1, width_of_x),
    "rgcn_conv": layer(2, lambda x, weight, *_: weight[2]),
    "sage_conv": layer(2, rows_of_weight),
    "sg_conv": layer(2, rows_of_weight),
    "transformer_conv": lambda g, how, *rest: attention_layer(g, how, rest[3]),
}


def result_type(name: str, options: Sequence[Any], inputs: Sequence[str], position: int) -> str:
    """`inputs` has the name of each one's type, which is empty for an absent one."""
    first = next(filter(None, inputs))
    if name in ("attention", "dequantize", "sddmm", "spmm") and options[-1]:
        return str(options[-1])
    if name == "attention" and options[0] != "gatv2_attention":
        return inputs[2]
    if name == "linear" and inputs[1] in HALVES:
        return inputs[1]
    if name == "quantize":
        return ("int8", "float32")[position]
    return "float32" if name in LOSSES and first in HALVES else first
