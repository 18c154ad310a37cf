"""The layers that reduce their neighbours' features, and add a term for the node's own."""

from typing import Any

from torch import Tensor
from torch.nn import LazyLinear, Linear, Module, Sequential, functional
from torch_geometric import nn

from ._layer import Accelerated
from ._operands import (
    INDEX_TYPES,
    dst_side,
    edge_rows,
    edges_of,
    editable,
    is_dense,
    is_sparse,
    linear,
    matrix,
    pair,
    require_together,
    run_layer,
    unbiased,
    with_torchs_values,
    with_weights,
)
from ._paths import NotAccelerated, has_hook

# The code that PyG generates for a subclass imports * from here.
__all__ = ["GINConv", "GINEConv", "GraphConv", "RGCNConv", "SAGEConv"]


class SAGEConv(Accelerated, nn.SAGEConv):  # type: ignore[misc]
    """The GraphSAGE layer of Hamilton, Ying and Leskovec."""

    _takes_any_reducer = True

    def forward(self, x: Any, edge_index: Any, size: Any = None) -> Any:
        return self._either(super().forward, x, edge_index, size)

    def _native(self, reducer: str, x: Any, edge_index: Any, size: Any) -> Tensor:
        x_src, second = pair(x)
        own = second if self.root_weight else None
        parameters = (
            *linear(self._modules["lin_l"], x_src),
            unbiased(self._modules.get("lin_r"), own),
        )
        edges = edges_of(self, edge_index, x_src, second, size)
        # With weights, it is a GraphConv.
        name = "graph_conv" if is_sparse(edges) else "sage_conv"
        learned = with_torchs_values(edges, x_src)
        if self.project:
            x_src = matrix(functional.linear(x_src, *linear(self.lin, x_src)).relu())
        x_dst, differ = dst_side(edges, x_src, second)
        inputs = x_src, x_dst if self.root_weight else None, learned, *parameters
        (out,) = run_layer(name, edges, (differ, reducer), inputs)
        return functional.normalize(out, dim=-1) if self.normalize else out


class GraphConv(Accelerated, nn.GraphConv):  # type: ignore[misc]
    """The layer of Morris and others."""

    _takes_any_reducer = True

    def forward(
        self, x: Any, edge_index: Any, edge_weight: Tensor | None = None, size: Any = None
    ) -> Any:
        return self._either(super().forward, x, edge_index, edge_weight, size)

    def _native(self, reducer: str, x: Any, edge_index: Any, edge_weight: Any, size: Any) -> Tensor:
        x_src, second = pair(x)
        parameters = (
            *linear(self._modules["lin_rel"], x_src),
            unbiased(self._modules["lin_root"], second),
        )
        edges = edges_of(self, edge_index, x_src, second, size)
        x_dst, differ = dst_side(edges, x_src, second)
        inputs = x_src, x_dst, with_weights(edges, edge_weight, x_src), *parameters
        return run_layer("graph_conv", edges, (differ, reducer), inputs)[0]


def require_one_width(x_src: Tensor, other: Tensor | None) -> None:
    if other is not None and (other.ndim != 2 or other.shape[1] != x_src.shape[1]):
        raise NotAccelerated("the terms of its sum have different widths")


def is_unaltered(module: Any, kind: type[Module]) -> bool:
    return type(module) is kind and "forward" not in module.__dict__ and not has_hook(module)


def split_nn(layer: Any, x: Tensor) -> tuple[Any, Any, list[Any]]:
    """The weight and bias of any plain Linear that GIN's `nn` starts with, and the rest of it."""
    whole = layer.nn
    steps = list(whole._modules.values()) if is_unaltered(whole, Sequential) else [whole]
    first = steps[0] if steps else None
    # It is about to become a plain one, and a checkpoint must take the same path both times.
    if isinstance(first, LazyLinear):
        layer.__dict__["_was_lazy"] = True
    if is_unaltered(first, Linear) and "_was_lazy" not in layer.__dict__:
        weight, bias = linear(first, x)
        if is_dense(weight) and weight.shape[1] == x.shape[1]:
            return weight, bias, steps[1:]
    return None, None, [whole]


def run_gin(layer: Any, edges: Any, options: Any, inputs: tuple[Any, ...]) -> Any:
    weight, bias, rest = split_nn(layer, inputs[0])
    (out,) = run_layer("gin_sum", edges, options, (*inputs, layer.eps, weight, bias))
    for step in rest:
        out = step(out)
    return out


class GINConv(Accelerated, nn.GINConv):  # type: ignore[misc]
    """Xu and others' graph isomorphism layer. Its ``nn`` runs in torch, but for a first Linear."""

    def forward(self, x: Any, edge_index: Any, size: Any = None) -> Any:
        return self._either(super().forward, x, edge_index, size)

    def _native(self, _: str, x: Any, edge_index: Any, size: Any) -> Any:
        x_src, second = pair(x)
        edges = edges_of(self, edge_index, x_src, second, size)
        x_dst, differ = dst_side(edges, x_src, second)
        require_one_width(x_src, x_dst)
        return run_gin(
            self, edges, (differ, False), (x_src, x_dst, with_torchs_values(edges, x_src))
        )


class GINEConv(Accelerated, nn.GINEConv):  # type: ignore[misc]
    """Hu and others' GINConv with edge features."""

    def forward(
        self, x: Any, edge_index: Any, edge_attr: Tensor | None = None, size: Any = None
    ) -> Any:
        return self._either(super().forward, x, edge_index, edge_attr, size)

    def _native(self, _: str, x: Any, edge_index: Any, edge_attr: Any, size: Any) -> Any:
        x_src, second = pair(x)
        edges = edges_of(self, edge_index, x_src, second, size)
        x_dst, differ = dst_side(edges, x_src, second)
        rows, lin = edge_rows(edge_attr), self._modules.get("lin")
        if lin is not None:
            rows = edge_rows(functional.linear(rows, *linear(lin, rows)))
        require_one_width(x_src, x_dst)
        require_one_width(x_src, rows)
        if rows.shape[0] != edges._sizes[2]:
            raise NotAccelerated("edge_attr does not have a row for each edge")
        return run_gin(self, edges, (differ, True), (editable(x_src), x_dst, rows))


class RGCNConv(Accelerated, nn.RGCNConv):  # type: ignore[misc]
    """The relational layer of Schlichtkrull and others."""

    _takes_any_reducer = True

    def forward(self, x: Any, edge_index: Any, edge_type: Tensor | None = None) -> Any:
        return self._either(super().forward, x, edge_index, edge_type)

    def _native(self, reducer: str, x: Any, edge_index: Any, edge_type: Any) -> Tensor:
        if self.num_blocks is not None:
            raise NotAccelerated("its weights are block-diagonal")
        x_src, second = pair(x)
        edges = edges_of(self, edge_index, x_src, matrix(second))
        if is_sparse(edges) or not is_dense(edge_type) or edge_type.dtype not in INDEX_TYPES:
            raise NotAccelerated("it needs a plain edge_index, and an edge_type of int32 or int64")
        require_together(edge_type, x_src)
        edges.values, edges.num_relations = edge_type, int(self.num_relations)
        x_dst, differ = dst_side(edges, x_src, second)
        inputs = x_src, x_dst, None, self.weight, self.comp, self.root, self.bias
        return run_layer("rgcn_conv", edges, (differ, reducer), inputs)[0]
