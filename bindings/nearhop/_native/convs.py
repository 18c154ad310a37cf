"""The message-passing layers. Formulas, options and the names of state are PyTorch Geometric's.

``dst_channels`` is the width of the destinations' features, where ``x`` is a pair.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._dispatch import Reduce
from .._graph import Graph
from .builtin import Layer, Relations
from .functional import Activation
from .layers import Norm
from .tensor import Tensor


class Conv(Layer):
    _is_bipartite = False

    def _convolve(
        self, g: Graph, x: Any, activation: Activation, dropout: float, reals: Any = None
    ) -> Tensor:
        if g is None or isinstance(g, Relations):
            raise TypeError(f"{self._kind}: g must be a nearhop.Graph, found {type(g).__name__}")
        result: Tensor = self._run(
            g, x, activation, dropout, reals=reals, is_bipartite=self._is_bipartite
        )
        return result


class PlainConv(Conv):
    def forward(
        self, g: Graph, x: Any, *, activation: Activation = None, dropout: float = 0.0
    ) -> Tensor:
        """A row for each destination."""
        return self._convolve(g, x, activation, dropout)


class WeightedConv(Conv):
    def forward(
        self,
        g: Graph,
        x: Any,
        edge_weight: Any = None,
        *,
        activation: Activation = None,
        dropout: float = 0.0,
    ) -> Tensor:
        """``edge_weight``, which may need a gradient, takes the place of the graph's own."""
        return self._convolve(g, x, activation, dropout, edge_weight)


class AttentionConv(Layer):
    def forward(
        self,
        g: Graph,
        x: Any,
        edge_attr: Any = None,
        *,
        return_attention_weights: bool = False,
        activation: Activation = None,
        dropout: float = 0.0,
    ) -> Any:
        """On request, it returns ``out, (graph, weights)``: the graph has any loops it added."""
        wanted = bool(return_attention_weights)
        return self._run(
            g, x, activation, dropout, reals=edge_attr, is_bipartite=True, return_weights=wanted
        )


class GCNConv(WeightedConv):
    """Kipf and Welling's ``D^-1/2 (A + I) D^-1/2 x W^T + b``."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        improved: bool = False,
        add_self_loops: bool = True,
        normalize: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__("GCNConv", locals())


class SAGEConv(PlainConv):
    """GraphSAGE's ``lin_l(aggregate of the sources) + lin_r(x)``. ``x`` may be a pair."""

    _is_bipartite = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        aggr: Reduce = "mean",
        *,
        root_weight: bool = True,
        bias: bool = True,
        dst_channels: int | None = None,
    ) -> None:
        super().__init__("SAGEConv", locals())


class GraphConv(WeightedConv):
    """``lin_rel(aggregate of weight * x[src]) + lin_root(x)``. ``x`` may be a pair."""

    _is_bipartite = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        aggr: Reduce = "sum",
        *,
        bias: bool = True,
        dst_channels: int | None = None,
    ) -> None:
        super().__init__("GraphConv", locals())


class GATConv(AttentionConv):
    """Graph attention. ``out_channels`` is for each head, and ``dropout`` is on the attention.

    An added loop has ``fill_value`` as its edge features, or else the mean of the node's edges.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 1,
        *,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        edge_dim: int | None = None,
        fill_value: float | None = None,
        bias: bool = True,
        residual: bool = False,
        dst_channels: int | None = None,
    ) -> None:
        super().__init__("GATConv", locals())


class GATv2Conv(AttentionConv):
    """As GATConv, but a node's ranking of its neighbours depends on the node."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 1,
        *,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        edge_dim: int | None = None,
        fill_value: float | None = None,
        bias: bool = True,
        share_weights: bool = False,
        residual: bool = False,
        dst_channels: int | None = None,
    ) -> None:
        super().__init__("GATv2Conv", locals())


class TransformerConv(AttentionConv):
    """Dot-product attention, plus a node's own features, which ``beta`` mixes in by a gate."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 1,
        *,
        concat: bool = True,
        beta: bool = False,
        dropout: float = 0.0,
        edge_dim: int | None = None,
        bias: bool = True,
        root_weight: bool = True,
        dst_channels: int | None = None,
    ) -> None:
        super().__init__("TransformerConv", locals())


class GINConv(PlainConv):
    """``nn((1 + eps) x + the sum of the sources)``, where ``nn`` is an MLP of these options."""

    _is_bipartite = True

    def __init__(
        self,
        channel_list: Sequence[int],
        eps: float = 0.0,
        train_eps: bool = False,
        *,
        dropout: float = 0.0,
        act: Activation = "relu",
        norm: Norm = "batch",
        plain_last: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__("GINConv", locals())


class GINEConv(Conv):
    """As GINConv, but it sums ``relu(x[src] + edge_attr)``. With ``edge_dim`` that is projected."""

    _is_bipartite = True

    def __init__(
        self,
        channel_list: Sequence[int],
        eps: float = 0.0,
        train_eps: bool = False,
        edge_dim: int | None = None,
        *,
        dropout: float = 0.0,
        act: Activation = "relu",
        norm: Norm = "batch",
        plain_last: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__("GINEConv", locals())

    def forward(
        self,
        g: Graph,
        x: Any,
        edge_attr: Any,
        *,
        activation: Activation = None,
        dropout: float = 0.0,
    ) -> Tensor:
        """``edge_attr`` has a row for each edge."""
        return self._convolve(g, x, activation, dropout, edge_attr)


class RGCNConv(Layer):
    """A weight for each type of edge, or a mixture of ``num_bases`` shared ones."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_relations: int,
        num_bases: int | None = None,
        *,
        aggr: Reduce = "mean",
        root_weight: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__("RGCNConv", locals())

    def forward(
        self, relations: Relations, x: Any, *, activation: Activation = None, dropout: float = 0.0
    ) -> Tensor:
        """``relations`` is ``Relations(g, edge_type, num_relations)``."""
        if not isinstance(relations, Relations):
            raise TypeError(f"RGCNConv: expected Relations, found {type(relations).__name__}")
        result: Tensor = self._run(relations, x, activation, dropout, is_bipartite=True)
        return result


class SGConv(PlainConv):
    """A linear layer after ``K`` of GCN's aggregations."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        K: int = 1,
        *,
        add_self_loops: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__("SGConv", locals())


class APPNP(PlainConv):
    """``K`` steps of ``h = (1 - alpha) A h + alpha x``. ``dropout`` is of edges."""

    def __init__(
        self,
        K: int,
        alpha: float,
        dropout: float = 0.0,
        *,
        add_self_loops: bool = True,
        normalize: bool = True,
        cumulative_dropout: bool = True,
    ) -> None:
        super().__init__("APPNP", locals())


class GCN2Conv(Conv):
    """GCNII's ``((1 - alpha) A x + alpha x_0) ((1 - beta) I + beta W)``.

    ``beta`` is ``log(theta / layer + 1)``, or 1 without those two. Layers count from 1.
    """

    def __init__(
        self,
        channels: int,
        alpha: float,
        theta: float | None = None,
        layer: int | None = None,
        *,
        shared_weights: bool = True,
        add_self_loops: bool = True,
        normalize: bool = True,
    ) -> None:
        super().__init__("GCN2Conv", locals())

    def forward(
        self, g: Graph, x: Any, x_0: Any, *, activation: Activation = None, dropout: float = 0.0
    ) -> Tensor:
        """``x_0`` is the first representation."""
        return self._convolve(g, x, activation, dropout, x_0)


class LGConv(PlainConv):
    """LightGCN's layer: GCN's aggregation, with no loops added and no parameters."""

    def __init__(self, normalize: bool = True) -> None:
        super().__init__("LGConv", locals())
