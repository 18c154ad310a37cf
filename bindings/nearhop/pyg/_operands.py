"""Reads the arguments and parameters of a PyG layer, or says why they need PyG's own path."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.compiler import is_compiling
from torch.nn import Parameter
from torch_geometric import EdgeIndex
from torch_geometric.nn import Linear
from torch_geometric.typing import SparseTensor

from .. import _core, _torch
from .._torch_places import engine_device
from ._autocast import precision_of
from ._edges import Edges, SparseEdges, TorchSparseEdges
from ._paths import NotAccelerated, has_hook

Tensor = torch.Tensor
PLAIN = (Tensor, Parameter)
INDEX_TYPES = (torch.int64, torch.int32)
SPARSE = (torch.sparse_csr, torch.sparse_coo, torch.sparse_csc)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def can_use(device: torch.device) -> bool:
    return engine_device(device) in _core.devices()


def is_dense(value: Any) -> bool:
    plain = type(value) in PLAIN or (is_compiling() and isinstance(value, Tensor))
    return plain and value.layout == torch.strided


def matrix(x: Any) -> Tensor:
    if not is_dense(x) or x.ndim != 2:
        raise NotAccelerated("x is not a plain, dense matrix")
    if x.dtype not in _torch.FLOATS:
        raise NotAccelerated("x does not hold floats")
    if not x.is_cpu:
        if not can_use(x.device):
            raise NotAccelerated("this build of nearhop cannot use the device of x")
        if not is_compiling() and torch.cuda.is_current_stream_capturing():
            raise NotAccelerated(
                "a CUDA graph is being captured, which cannot compare an edge_index"
            )
    return x  # type: ignore[no-any-return]


def pair(x: Any) -> tuple[Tensor, Tensor | None]:
    """The two are one object if they were given so."""
    if not isinstance(x, (tuple, list)):
        x = matrix(x)
        return x, x
    first = matrix(x[0])
    if x[1] is x[0]:
        return first, first
    return first, None if x[1] is None else matrix(x[1])


def editable(x: Tensor) -> Tensor:
    """For a layer that saves x where PyG does not, so that `h += layer(h)` goes on working."""
    return (
        x.clone() if not is_compiling() and x.grad_fn is not None and torch.is_grad_enabled() else x
    )


def is_flipped(layer: Any) -> bool:
    return bool(layer.flow == "target_to_source")


def edges_of(
    layer: Any, edge_index: Any, first: Tensor, second: Tensor | None, size: Any = None
) -> Edges:
    """`first` and `second` have a row for each node that the two rows of `edge_index` name.

    A reversed flow swaps the rows but, in PyG's generated code, not the features. So it works only
    if the two have equally many rows.
    """
    if isinstance(edge_index, EdgeIndex):
        if size is not None and tuple(size) != edge_index.sparse_size():
            raise NotAccelerated("size disagrees with that of the EdgeIndex")
        size, edge_index = edge_index.sparse_size(), edge_index.as_tensor()
    if not is_dense(edge_index):
        return sparse_edges_of(layer, edge_index, first)
    if edge_index.ndim != 2 or edge_index.shape[0] != 2 or edge_index.dtype not in INDEX_TYPES:
        raise NotAccelerated("edge_index is not two rows of int32 or int64")
    require_together(edge_index, first)
    rows, columns = first.shape[0], None if second is None else second.shape[0]
    if size is not None:
        columns = size[1] if columns is None else columns
        if (size[0] is not None and size[0] != rows) or (
            size[1] is not None and size[1] != columns
        ):
            raise NotAccelerated("size disagrees with x")
    if columns is None:
        columns = rows
    return (
        Edges(edge_index, columns, rows, True)
        if is_flipped(layer)
        else Edges(edge_index, rows, columns)
    )


def sparse_edges_of(layer: Any, adj_t: Any, x_src: Tensor) -> Edges:
    if is_flipped(layer) or is_compiling():
        raise NotAccelerated(
            "it has no plain edge_index, and has a reversed flow or is being compiled"
        )
    if isinstance(adj_t, SparseTensor):
        edges: Edges = TorchSparseEdges(adj_t)
        require_together(adj_t.storage.col(), x_src)
    elif type(adj_t) in PLAIN and adj_t.layout in SPARSE and adj_t.ndim == 2:
        if adj_t.is_sparse and not adj_t.is_coalesced():
            raise NotAccelerated("the sparse adjacency is not coalesced")
        edges = SparseEdges(adj_t)
        require_together(adj_t, x_src)
    else:
        raise NotAccelerated("edge_index is neither a plain tensor nor a sparse matrix")
    if getattr(edges.own_weights(), "ndim", 1) != 1:
        raise NotAccelerated("the sparse adjacency has several values for each edge")
    return edges


def dst_side(edges: Edges, x_src: Tensor, x_dst: Tensor | None) -> tuple[Tensor | None, bool]:
    """x_dst as the engine's layers take it, and whether the call is bipartite."""
    if x_dst is x_src and edges._sizes[0] == edges._sizes[1]:
        return None, False
    return x_dst, True


def require_together(a: Tensor, b: Tensor) -> None:
    if not (a.is_cpu and b.is_cpu) and a.device != b.device:
        raise NotAccelerated("its tensors are on different devices")


def is_sparse(edges: Edges) -> bool:
    return type(edges) is not Edges


def with_torchs_values(edges: Edges, x: Tensor) -> Tensor | None:
    """For layers without edge_weight, which in PyG use the values of torch's sparse matrices."""
    return with_weights(edges, None, x) if type(edges) is SparseEdges else None


def with_weights(edges: Edges, edge_weight: Any, x: Tensor) -> Tensor | None:
    """Constant weights go into `edges`, where what is derived from them is remembered, and learned
    ones are returned. A sparse matrix has its own."""
    weight = edges.own_weights() if is_sparse(edges) else edge_weight
    if weight is None:
        return None
    if not is_dense(weight) or weight.numel() != edges._sizes[2]:
        raise NotAccelerated("edge_weight is not one number for each edge")
    require_together(weight, x)
    if weight.dtype != x.dtype:
        wider = torch.promote_types(weight.dtype, x.dtype)
        if wider != x.dtype and not (wider == torch.float32 and _torch.autocast_type(x)):
            raise NotAccelerated("edge_weight is of a wider type than x")
    edges.weight_type = weight.dtype
    summed = torch.float64 if x.dtype == torch.float64 else torch.float32
    if weight.dtype != summed:
        weight = weight.to(summed)
    if weight.ndim != 1:
        weight = weight.reshape(-1)
    if weight.requires_grad and torch.is_grad_enabled():
        learned: Tensor = weight
        return learned
    edges.values = weight
    return None


def edge_rows(edge_attr: Any) -> Tensor:
    if not is_dense(edge_attr) or edge_attr.ndim not in (1, 2):
        raise NotAccelerated("edge_attr is not a plain, dense vector or matrix")
    return edge_attr  # type: ignore[no-any-return]


def linear(module: Any, x: Tensor | None) -> tuple[Any, Any]:
    """The weight and bias of a child that PyG would apply to `x`, if there are both.

    A lazy one gets its size here, so ask in the order in which PyG calls them. Leaving that call to
    PyG would give a checkpoint one path forward, and another when it runs again.
    """
    if module is None or x is None:
        return None, None
    if (
        type(module) is not Linear and type(module) is not torch.nn.Linear
    ) or "forward" in module.__dict__:
        raise NotAccelerated("one of its linear layers has been replaced or parametrized")
    if has_hook(module):
        if hasattr(module, "_hook") and not is_compiling():
            module.initialize_parameters(module, (x if x.ndim > 1 else x[:, None],))
        if has_hook(module):
            raise NotAccelerated("one of its linear layers has a hook")
    found = module._parameters
    if "weight" in found and "bias" in found:
        return found["weight"], found["bias"]
    return module.weight, module.bias


def unbiased(module: Any, x: Tensor | None) -> Any:
    weight, bias = linear(module, x)
    if bias is not None:
        raise NotAccelerated("one of its linear layers has been given a bias")
    return weight


def may_differ(value: Tensor, inputs: Sequence[Any], edges: Edges, autocast: str | None) -> bool:
    """Whether an input need not have the type of x: under autocast, or as widened edge weights."""
    if autocast is not None:
        return value.dtype in (torch.float32, getattr(torch, autocast))
    return value is inputs[2] and edges.weight_type is not None


def run_layer(
    name: str, edges: Edges, options: Sequence[Any], inputs: Sequence[Any], is_random: bool = False
) -> Sequence[Tensor]:
    """The inputs are x, x_dst, the values per edge, and the parameters; see bindings/layers.cpp."""
    x, x_dst = inputs[0], inputs[1]
    dtype, is_cpu = x.dtype, x.is_cpu
    autocast = None if dtype == torch.float64 else _torch.autocast_type(x)
    for value in inputs:
        if value is None or value is x:
            continue
        is_plain = type(value) in PLAIN or is_compiling()
        if not (is_plain and (value.dtype == dtype or may_differ(value, inputs, edges, autocast))):
            raise NotAccelerated("its arguments and parameters are not plain tensors of one type")
        if not (is_cpu and value.is_cpu):
            require_together(value, x)
    if x.shape[0] != edges._sizes[0] or (x_dst is not None and x_dst.shape[0] != edges._sizes[1]):
        raise NotAccelerated("x does not have a row for each node")
    precision = None if autocast is None else precision_of(name, edges, options, inputs, autocast)
    return _torch.run(name, (edges,), options, inputs, is_random, precision)
