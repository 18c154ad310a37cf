"""The layers that weigh their neighbours by attention."""

from typing import Any

import torch_geometric
from torch import Tensor
from torch_geometric import nn
from torch_geometric.utils import add_self_loops, remove_self_loops

from ._edges import Edges
from ._layer import Accelerated
from ._operands import (
    dst_side,
    edge_rows,
    edges_of,
    is_flipped,
    is_sparse,
    linear,
    pair,
    run_layer,
    unbiased,
)
from ._paths import NotAccelerated

# The code that PyG generates for a subclass imports * from here.
__all__ = ["GATConv", "GATv2Conv", "TransformerConv"]

# Before that, any bool asked a GAT layer for its weights, as it still does a TransformerConv.
ONLY_TRUE_RETURNS_WEIGHTS = tuple(map(int, torch_geometric.__version__.split(".")[:2])) >= (2, 8)


def attend(
    layer: Any, name: str, edges: Edges, options: Any, inputs: Any, weighed_edges: Tensor | None
) -> Any:
    """`weighed_edges` is returned beside the weights, if those are wanted."""
    x_src, x_dst, *rest = inputs
    x_dst, differ = dst_side(edges, x_src, x_dst)
    dropout = float(layer.dropout) if layer.training else 0.0
    how = differ, int(layer.heads), bool(layer.concat), dropout, weighed_edges is not None
    outputs = run_layer(name, edges, (how, *options), (x_src, x_dst, *rest), dropout > 0)
    return outputs[0] if weighed_edges is None else (outputs[0], (weighed_edges, outputs[1]))


def attend_with_loops(
    layer: Any,
    name: str,
    x: Any,
    edge_index: Any,
    rows: Tensor | None,
    size: Any,
    flag: Any,
    parameters: Any,
) -> Any:
    """GAT's and GATv2's call."""
    returns_weights = bool(flag) if ONLY_TRUE_RETURNS_WEIGHTS else isinstance(flag, bool)
    edges = edges_of(layer, edge_index, x[0], x[1], size)
    if is_sparse(edges) and (returns_weights or rows is not None):
        raise NotAccelerated("it has a sparse adjacency, and edge_attr or returned weights")
    if layer.negative_slope < 0:
        raise NotAccelerated("its negative_slope is negative")

    adds_loops, fill = bool(layer.add_self_loops), layer.fill_value
    is_number = isinstance(fill, (int, float))
    # With a reversed flow, PyG still averages over the second row of edge_index.
    can_fill = (
        rows is None
        or is_number
        or (isinstance(fill, str) and fill == "mean" and not is_flipped(layer))
    )
    if adds_loops and (returns_weights or not can_fill):
        count = min(edges._sizes[0], edges._sizes[1])
        edge_index, rows = add_self_loops(*remove_self_loops(edge_index.long(), rows), fill, count)
        edges, adds_loops = Edges(plain(edge_index), *edges._sizes[:2], edges.flipped), False
    options = float(layer.negative_slope), adds_loops, float(fill) if is_number else None
    return attend(
        layer,
        name,
        edges,
        options,
        (*x, rows, *parameters),
        edge_index if returns_weights else None,
    )


def require_biases_alike(bias: Tensor | None, *linears: tuple[Any, Any]) -> None:
    for weight, other in linears:
        if weight is not None and (other is None) != (bias is None):
            raise NotAccelerated("only some of its parts have a bias")


def plain(edge_index: Any) -> Any:
    return (
        edge_index.as_tensor() if isinstance(edge_index, torch_geometric.EdgeIndex) else edge_index
    )


class GATConv(Accelerated, nn.GATConv):  # type: ignore[misc]
    """The graph attention layer of Velickovic and others."""

    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        size: Any = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        return self._either(
            super().forward, x, edge_index, edge_attr, size, return_attention_weights
        )

    def _native(self, _: str, x: Any, edge_index: Any, edge_attr: Any, size: Any, flag: Any) -> Any:
        child, (x_src, x_dst) = self._modules.get, pair(x)
        rows = None if edge_attr is None or child("lin_edge") is None else edge_rows(edge_attr)
        residual = unbiased(child("res"), x_dst)
        weights = (
            unbiased(child("lin") or child("lin_src"), x_src),
            unbiased(child("lin_dst"), x_dst),
        )
        of_edges = unbiased(child("lin_edge"), rows), None if rows is None else self.att_edge
        parameters = *weights, self.att_src, self.att_dst, *of_edges, residual, self.bias
        return attend_with_loops(
            self, "gat_conv", (x_src, x_dst), edge_index, rows, size, flag, parameters
        )


class GATv2Conv(Accelerated, nn.GATv2Conv):  # type: ignore[misc]
    """The attention layer of Brody, Alon and Yahav."""

    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        return self._either(super().forward, x, edge_index, edge_attr, return_attention_weights)

    def _native(self, _: str, x: Any, edge_index: Any, edge_attr: Any, flag: Any) -> Any:
        child, (x_src, x_dst), bias = self._modules.get, pair(x), self.bias
        rows = None if edge_attr is None else edge_rows(edge_attr)
        if x_dst is None or (rows is not None and child("lin_edge") is None):
            raise NotAccelerated("it lacks x_dst, or has edge_attr and no edge_dim")
        residual = unbiased(child("res"), x_dst)
        left, right = linear(child("lin_l"), x_src), linear(child("lin_r"), x_dst)
        require_biases_alike(bias, left, right)
        if child("lin_r") is child("lin_l"):
            right = None, None
        parameters = *left, *right, self.att, unbiased(child("lin_edge"), rows), residual, bias
        return attend_with_loops(
            self, "gatv2_conv", (x_src, x_dst), edge_index, rows, None, flag, parameters
        )


class TransformerConv(Accelerated, nn.TransformerConv):  # type: ignore[misc]
    """The graph transformer layer of Shi and others."""

    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        return self._either(super().forward, x, edge_index, edge_attr, return_attention_weights)

    def _native(self, _: str, x: Any, edge_index: Any, edge_attr: Any, flag: Any) -> Any:
        child, (x_src, x_dst) = self._modules.get, pair(x)
        if x_dst is None or (edge_attr is None) != (child("lin_edge") is None):
            raise NotAccelerated("it lacks x_dst, or has only one of edge_attr and edge_dim")
        if isinstance(flag, bool) and not isinstance(edge_index, Tensor):
            raise NotAccelerated("it returns its weights in a SparseTensor")
        rows = None if edge_attr is None else edge_rows(edge_attr)
        own = x_dst if self.root_weight else None
        query, key = linear(child("lin_query"), x_dst), linear(child("lin_key"), x_src)
        value, edge_weight = linear(child("lin_value"), x_src), unbiased(child("lin_edge"), rows)
        skip, gate = linear(child("lin_skip"), own), unbiased(child("lin_beta"), own)
        require_biases_alike(key[1], query, value, skip)
        # Keys and values come from the first of a pair, whichever way messages flow.
        first, second = (x_dst, x_src) if is_flipped(self) else (x_src, x_dst)
        edges = edges_of(self, edge_index, first, second)
        inputs = x_src, x_dst, rows, *key, *query, *value, edge_weight, *skip, gate
        weighed_edges = edge_index if isinstance(flag, bool) else None
        return attend(self, "transformer_conv", edges, (), inputs, weighed_edges)
