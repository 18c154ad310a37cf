"""Each peer's ways to compute the indexing family, as functions of the floating operands."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sweep.grouped import Groups

Ways = dict[str, Callable[..., Any]]
# A product for each row holds rows x in x out values, so it is tried only up to this width.
MOST_BATCHED_WIDTH = 3


def in_numpy(op: str, reduce: str, groups: Groups, width: int) -> Ways:
    index, size = groups.index, groups.size
    ufunc = np.maximum if reduce == "max" else np.add

    def at(x: Any) -> Any:
        out = np.full(size, -np.inf if reduce == "max" else 0, x.dtype)
        ufunc.at(out, index, x)
        return out

    def reduceat(x: Any) -> Any:
        out = ufunc.reduceat(x, groups.offsets[:-1])
        return (out.T / groups.lengths).T if reduce == "mean" else out

    # Elsewhere these give an empty group another value than 0.
    are_full = groups.lengths.all()
    if op == "gather":
        return {"np.take": lambda x: x.take(index, 0)}
    if op == "concat":
        return {"np.concatenate": lambda *parts: np.concatenate(parts, 1)}
    if op == "scatter" and width == 1 and reduce != "mean" and are_full:
        counted = {"np.bincount": lambda x: np.bincount(index, x, size)}
        return {"ufunc.at": at} | (counted if reduce == "sum" else {})
    if op == "global_pool" and size == 1:
        return {"NumPy's own": lambda x: getattr(x, reduce)(0)}
    return {"reduceat": reduceat} if op in ("segment_reduce", "global_pool") and are_full else {}


def products_in_torch(op: str, groups: Groups, width: int) -> Ways:
    import torch

    index, lengths = torch.tensor(groups.index), groups.lengths.tolist()

    def each(x: Any, weight: Any, lengths: list[int] = lengths) -> Any:
        return torch.cat([rows @ w for rows, w in zip(x.split(lengths), weight, strict=True)])

    def after_sorting(x: Any, weight: Any) -> Any:
        order = index.to(torch.uint8).argsort(stable=True)
        products = each(
            x.index_select(0, order), weight, index.bincount(None, len(weight)).tolist()
        )
        return torch.empty_like(products).index_copy_(0, order, products)

    def with_every_weight(x: Any, weight: Any) -> Any:
        products = (x @ weight.transpose(0, 1).flatten(1)).view(len(x) * len(weight), -1)
        return products.index_select(0, torch.arange(0, len(products), len(weight)) + index)

    def by_rows(x: Any, weight: Any) -> Any:
        return (x.unsqueeze(2) * weight.index_select(0, index)).sum(1)

    ways: Ways = {"torch, by rows": by_rows} if width <= MOST_BATCHED_WIDTH else {}
    if op == "segment_matmul":
        return ways | {"torch, by segments": each}
    return ways | {"torch, sorted": after_sorting, "torch, every weight": with_every_weight}


def in_torch(op: str, reduce: str, groups: Groups, width: int) -> Ways:
    import torch
    from torch.nn.functional import embedding_bag
    from torch_geometric.utils import scatter, softmax

    if op.endswith("matmul"):
        return products_in_torch(op, groups, width)
    index, offsets, size = torch.tensor(groups.index), torch.tensor(groups.offsets), groups.size
    shape = (size, width) if width > 1 else (size,)
    spread = index[:, None].expand(-1, width) if width > 1 else index
    name = reduce.replace("max", "amax")
    if op == "gather":
        return {
            "index_select": lambda x: x.index_select(0, index),
            "torch.gather": lambda x: x.gather(0, spread),
        }
    if op == "concat":
        return {"torch.cat": lambda *parts: torch.cat(parts, 1)}
    if op == "pair_dot":
        other = torch.tensor(groups.other)
        return {
            "index_select": lambda a, b: (a.index_select(0, other) * b.index_select(0, index)).sum(
                1
            )
        }
    if op.endswith("softmax"):
        return {"PyG": lambda x: softmax(x, index, num_nodes=size)}
    if op == "scatter" and reduce == "sum":
        return {
            "index_add": lambda x: x.new_zeros(shape).index_add_(0, index, x),
            "scatter_add": lambda x: x.new_zeros(shape).scatter_add_(0, spread, x),
        }
    if op == "scatter":
        ways: Ways = (
            {"PyG": lambda x: scatter(x, index, 0, size, reduce)} if reduce == "mean" else {}
        )
        return ways | {
            "scatter_reduce": lambda x: x.new_zeros(shape).scatter_reduce_(
                0, spread, x, name, include_self=False
            )
        }
    if size == 1:
        ways = {"torch.max": lambda x: x.max(0)[0]} if reduce == "max" else {}
        return ways | {f"torch.{name}": lambda x: getattr(x, name)(0)}
    every = torch.arange(groups.rows)
    by_offsets: Ways = {
        "embedding_bag": lambda x: embedding_bag(
            every, x.view(-1, width), offsets, mode=reduce, include_last_offset=True
        )
    }
    if groups.lengths.all():
        by_offsets["segment_reduce"] = lambda x: torch.segment_reduce(
            x, reduce, offsets=offsets, unsafe=True
        )
    return by_offsets


def in_pyg_lib(op: str, reduce: str, groups: Groups, width: int) -> Ways:
    import pyg_lib
    import torch
    import torch_scatter

    index, offsets, size = torch.tensor(groups.index), torch.tensor(groups.offsets), groups.size
    if op == "scatter" and reduce == "max":  # its others call torch's
        return {"torch_scatter": lambda x: torch_scatter.scatter(x, index, 0, None, size, reduce)}
    if op in ("segment_reduce", "global_pool"):
        return {"torch_scatter": lambda x: torch_scatter.segment_csr(x, offsets, None, reduce)}
    if op == "segment_softmax":
        return {"pyg_lib": lambda x: pyg_lib.ops.softmax_csr(x, offsets)}
    if op == "segment_matmul":
        return {"pyg_lib": lambda x, weight: pyg_lib.ops.segment_matmul(x, offsets, weight)}
    return {}


def in_dgl(op: str, reduce: str, groups: Groups, width: int) -> Ways:
    """On the CPU its products and its softmax of segments are made of the other peers' calls."""
    import torch
    from dgl import backend

    index, offsets = torch.tensor(groups.index), torch.tensor(groups.offsets)
    if op == "scatter" and reduce == "sum":
        return {"DGL": lambda x: backend.scatter_add(x, index, groups.size)}
    if op not in ("segment_reduce", "global_pool") or not groups.lengths.all():
        return {}
    if reduce == "mean":
        lengths = torch.tensor(groups.lengths).view(-1, *[1] * (width > 1))
        return {"DGL": lambda x: backend.segment_reduce("sum", x, offsets) / lengths}
    return {"DGL": lambda x: backend.segment_reduce(reduce, x, offsets)}


PEERS = {"scipy": in_numpy, "torch": in_torch, "pyg_lib": in_pyg_lib, "dgl": in_dgl}
