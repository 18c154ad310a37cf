"""The layers that scale edges by degree, as GCN does."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from ._edges import Edges, TorchSparseEdges
from ._layer import Accelerated
from ._operands import (
    edges_of,
    editable,
    is_dense,
    is_sparse,
    linear,
    matrix,
    run_layer,
    unbiased,
    with_weights,
)
from ._paths import NotAccelerated

# The code that PyG generates for a subclass imports * from here.
__all__ = ["APPNP", "GCN2Conv", "GCNConv", "LGConv", "SGConv"]

# The edges, any learned weights, and whether the engine is to normalise and to add loops.
ScaledEdges = tuple[Edges, Tensor | None, bool, bool]


def with_shared_loops(edges: Edges, weight: Tensor) -> Tensor:
    """The same weights. Only a node's last loop is used, but PyG gives its gradient to all."""
    node, other = edges.index.unbind()
    is_loop = node == other
    if not torch.compiler.is_compiling() and int(is_loop.count_nonzero()) < 2:
        return weight
    totals = weight.new_zeros(edges._sizes[0]).index_add(0, node, weight.where(is_loop, 0))
    return (weight.detach() + (totals - totals.detach())[node]).where(is_loop, weight)


def as_given(layer: Any, x: Tensor, graph: Any) -> ScaledEdges:
    """`graph` is a sparse matrix, or a pair of an edge_index and its weights."""
    edge_index, edge_weight = graph if isinstance(graph, tuple) else (graph, None)
    edges = edges_of(layer, edge_index, x, x)
    return edges, with_weights(edges, edge_weight, x), False, False


def scaled_edges(layer: Any, x: Tensor, edge_index: Any, edge_weight: Any) -> ScaledEdges:
    options = layer.__dict__  # each layer has only some of them
    if not options.get("normalize", True):
        return as_given(layer, x, (edge_index, edge_weight))
    add_loops, improved = bool(options.get("add_self_loops")), bool(options.get("improved"))

    def scaled_by_pyg() -> Any:
        graph = edge_index.long() if is_dense(edge_index) else edge_index
        return gcn_norm(graph, edge_weight, x.shape[0], improved, add_loops, layer.flow, x.dtype)

    cache = "_cached_edge_index" if isinstance(edge_index, Tensor) else "_cached_adj_t"
    if cache in options:
        if layer.cached and getattr(layer, cache) is None:
            setattr(layer, cache, scaled_by_pyg())
        if getattr(layer, cache) is not None:
            return as_given(layer, x, getattr(layer, cache))

    edges = edges_of(layer, edge_index, x, x)
    learned = with_weights(edges, edge_weight, x)
    if not add_loops:
        return edges, learned, True, False
    if not is_sparse(edges):
        return edges, learned if learned is None else with_shared_loops(edges, learned), True, True
    # PyG replaces the diagonal of a SparseTensor, and adds to that of torch's own matrices.
    if type(edges) is TorchSparseEdges:
        is_plain = edges.own_weights() is None and not improved
        return (edges, None, True, True) if is_plain else as_given(layer, x, scaled_by_pyg())
    if learned is not None:
        return as_given(layer, x, scaled_by_pyg())
    edges.more_loops = 2.0 if improved else 1.0
    return edges, None, True, False


def hops_of(layer: Any) -> int:
    if not 1 <= layer.K <= 10_000:
        raise NotAccelerated("K is not from 1 to 10,000")
    return int(layer.K)


def alpha_of(layer: Any) -> float:
    if isinstance(layer.alpha, Tensor) or not 0 <= layer.alpha <= 1:
        raise NotAccelerated("alpha is not a number from 0 to 1")
    return float(layer.alpha)


class GCNConv(Accelerated, nn.GCNConv):  # type: ignore[misc]
    """The graph convolution of Kipf and Welling."""

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Any:
        return self._either(super().forward, x, edge_index, edge_weight)

    def _native(self, _: str, x: Any, edge_index: Any, edge_weight: Any) -> Tensor:
        x, improved = matrix(x), bool(self.improved)
        weight = unbiased(self._modules["lin"], x)
        edges, learned, *scaling = scaled_edges(self, x, edge_index, edge_weight)
        return run_layer(
            "gcn_conv", edges, (*scaling, improved), (x, None, learned, weight, self.bias)
        )[0]


class SGConv(Accelerated, nn.SGConv):  # type: ignore[misc]
    """The simplified graph convolution of Wu and others."""

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Any:
        return self._either(super().forward, x, edge_index, edge_weight)

    def _native(self, _: str, x: Any, edge_index: Any, edge_weight: Any) -> Any:
        cache = self.__dict__["_cached_x"]
        if cache is not None:
            return self.lin(cache.detach())
        x, hops = matrix(x), hops_of(self)
        parameters = () if self.cached else linear(self._modules["lin"], x)
        edges, learned, normalize, add_loops = scaled_edges(self, x, edge_index, edge_weight)
        if normalize and not self.cached:
            return run_layer(
                "sg_conv", edges, (hops, add_loops), (editable(x), None, learned, *parameters)
            )[0]
        # Without restarts, APPNP is the hops alone.
        (smoothed,) = run_layer(
            "appnp", edges, (normalize, add_loops, hops, 0.0, 0.0), (x, None, learned)
        )
        if self.cached:
            self._cached_x = smoothed
        return self.lin(smoothed)


class APPNP(Accelerated, nn.APPNP):  # type: ignore[misc]
    """The propagation by personalised PageRank of Gasteiger and others."""

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Any:
        return self._either(super().forward, x, edge_index, edge_weight)

    def _native(self, _: str, x: Any, edge_index: Any, edge_weight: Any) -> Tensor:
        x, steps = matrix(x), (hops_of(self), alpha_of(self))
        dropout = float(self.dropout) if self.training else 0.0
        edges, learned, *scaling = scaled_edges(self, x, edge_index, edge_weight)
        return run_layer(
            "appnp", edges, (*scaling, *steps, dropout), (x, None, learned), dropout > 0
        )[0]


class GCN2Conv(Accelerated, nn.GCN2Conv):  # type: ignore[misc]
    """The layer of Chen and others' deep GCN, with initial residuals and identity mapping."""

    def forward(
        self, x: Tensor, x_0: Tensor, edge_index: Any, edge_weight: Tensor | None = None
    ) -> Any:
        return self._either(super().forward, x, x_0, edge_index, edge_weight)

    def _native(self, _: str, x: Any, x_0: Any, edge_index: Any, edge_weight: Any) -> Tensor:
        x, x_0, alpha = matrix(x), matrix(x_0), alpha_of(self)
        if isinstance(self.beta, Tensor) or not 0 <= self.beta <= 100:
            raise NotAccelerated("beta is not a number from 0 to 100")
        edges, learned, *scaling = scaled_edges(self, x, edge_index, edge_weight)
        if x_0.shape[1] != x.shape[1]:
            raise NotAccelerated("x and x_0 have different widths")
        if x_0.shape[0] > edges._sizes[1]:
            x_0 = x_0[: edges._sizes[1]]
        inputs = x, x_0, learned, self.weight1, self.weight2
        return run_layer("gcn2_conv", edges, (*scaling, alpha, float(self.beta)), inputs)[0]


class LGConv(Accelerated, nn.LGConv):  # type: ignore[misc]
    """The layer of He and others' LightGCN."""

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Any:
        return self._either(super().forward, x, edge_index, edge_weight)

    def _native(self, _: str, x: Any, edge_index: Any, edge_weight: Any) -> Tensor:
        x = matrix(x)
        edges, learned, normalize, _loops = scaled_edges(self, x, edge_index, edge_weight)
        return run_layer("lg_conv", edges, (normalize,), (x, None, learned))[0]
