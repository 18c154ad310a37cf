"""The shapes of each operator's results, which torch.compile needs before anything has run.

Each function takes the operator's graphs as (num_src, num_dst, num_edges), then its options, and
then the shapes of its inputs, with None for an absent one. An extent of None depends on values.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

Shape: TypeAlias = tuple[Any, ...]
SRC, DST, EDGES = range(3)


def spmm(g: Shape, *rest: Any) -> list[Shape]:
    *_, x, weight = rest
    return [(g[DST], *(x or weight or ())[1:])]


def sddmm(g: Shape, op: str, x_src: Shape | None, x_dst: Shape | None) -> list[Shape]:
    row = (x_dst if op == "dst" else x_src or x_dst) or ()
    return [(g[EDGES], *(row[1:-1] if op == "dot" else row[1:]))]


def attention(g: Shape, score: str, *rest: Any) -> list[Shape]:
    *_, return_weights, first, _, third, _ = rest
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
    "edge_softmax": lambda g, scores: [scores],
    "epilogue": lambda activation, dropout, x: [x],
    "formula": lambda g, sides, steps, reduce, first, *_: [(g[DST], first[1])],
    "gather": lambda x, index: [(index[0], *x[1:])],
    "gcn_weights": lambda g, add_loops, improved, weight: [(None,) if add_loops else weight],
    "linear": lambda x, weight, bias: [(x[0], weight[0])],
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
    "batch_norm": lambda eps, x, *_: [x],
    "binary_cross_entropy_with_logits": lambda *_: [()],
    "bpr_loss": lambda *_: [()],
    "clamp": lambda low, high, x: [x],
    "concat": concat,
    "cross_entropy": lambda *_: [()],
    "exp": lambda x: [x],
    "global_pool": lambda reduce, x, offsets: [(offsets[0] - 1 if offsets else 1, *x[1:])],
    "graph_layer_norm": lambda eps, x, *_: [x],
    "layer_norm": lambda eps, x, *_: [x],
    "maximum": lambda a, b: [a],
    "mse_loss": lambda *_: [()],
    "pair_dot": lambda x_src, x_dst, src, dst: [src],
    "sqrt": lambda x: [x],
    # Layers
    "appnp": layer(5, width_of_x),
    "gat_conv": lambda g, how, *rest: attention_layer(g, how, rest[6]),
    "gatv2_conv": lambda g, how, *rest: attention_layer(g, how, rest[6]),
    "gcn2_conv": layer(4, width_of_x),
    "gcn_conv": layer(3, rows_of_weight),
    "gin_sum": layer(2, width_of_x),
    "graph_conv": layer(2, rows_of_weight),
    "lg_conv": layer(1, width_of_x),
    "rgcn_conv": layer(2, lambda x, weight, *_: weight[2]),
    "sage_conv": layer(2, rows_of_weight),
    "sg_conv": layer(2, rows_of_weight),
    "transformer_conv": lambda g, how, *rest: attention_layer(g, how, rest[3]),
}
