"""Each library's ways to compute an SpMM case, set up as well as we know how.

A library is imported only by the worker process that times it.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

Methods = dict[str, Callable[[], Any]]

KINDS = {
    "sum": "sum",
    "weighted": "weighted sum, with the weights stored in the graph",
    "max": "max",
    "shuffled": "weighted sum, with the weights given at each call for edges in random order",
}


class Inputs:
    """The same arrays in every worker."""

    def __init__(self, path: str) -> None:
        arrays = np.load(path)
        self.offsets, self.src = arrays["offsets"], arrays["src"]
        self.size = len(self.offsets) - 1

    @cached_property
    def weight(self) -> Any:
        return np.random.default_rng(1).random(len(self.src), np.float32)

    @cached_property
    def shuffled(self) -> tuple[Any, Any, Any, Any]:
        """Sources, destinations and weights in random order, and each one's position in CSR."""
        order = np.random.default_rng(2).permutation(len(self.src)).astype(np.int32)
        dst = np.repeat(np.arange(self.size, dtype=np.int32), np.diff(self.offsets))
        return self.src[order], dst[order], self.weight[order], order

    def features(self, width: int) -> Any:
        x = np.random.default_rng(3).random((self.size, width), np.float32)
        x -= 0.5
        return x

    def digest(self, result: Any) -> list[float]:
        """A random projection of each of about 500 rows with edges, spread evenly."""
        degrees = np.diff(self.offsets)
        rows = np.flatnonzero(degrees)
        rows = np.append(rows[:: len(rows) // 500 + 1], degrees.argmax())
        sample = np.asarray(result)[rows].astype(np.float64)
        return list(sample @ np.random.default_rng(4).random(sample.shape[1]))


def for_nearhop(inputs: Inputs, kind: str) -> Callable[[Any], Methods]:
    import nearhop as nh

    weight = None
    if kind == "shuffled":
        src, dst, weight, _ = inputs.shuffled
        g = nh.Graph.from_edges(src, dst, inputs.size)
    else:
        stored = inputs.weight if kind == "weighted" else None
        g = nh.Graph.from_csr(inputs.offsets, inputs.src, inputs.size, stored)
    # x is an ordinary NumPy array, so its rows need not start on cache lines as the peers' do.
    return lambda x: {"nearhop": lambda: nh.spmm(g, x, weight, "max" if kind == "max" else "sum")}


def for_torch(inputs: Inputs, kind: str) -> Callable[[Any], Methods]:
    import torch

    offsets, src = torch.tensor(inputs.offsets), torch.tensor(inputs.src)
    values = torch.tensor(inputs.weight) if kind == "weighted" else torch.ones(len(src))
    a = torch.sparse_csr_tensor(offsets, src, values, (inputs.size, inputs.size))
    if kind == "shuffled":
        weight = torch.tensor(inputs.shuffled[2])
        gather = torch.tensor(inputs.shuffled[3]).argsort().int()

    def matrix() -> Any:
        if kind == "shuffled":
            torch.index_select(weight, 0, gather, out=a.values())
        return a

    def methods(array: Any) -> Methods:
        x = torch.tensor(array)
        if kind == "max":
            return {"torch reduce": lambda: torch.sparse.mm(a, x, "amax")}
        return {
            "torch MKL": lambda: matrix() @ x,
            "torch reduce": lambda: torch.sparse.mm(matrix(), x, "sum"),
        }

    return methods


def for_dgl(inputs: Inputs, kind: str) -> Callable[[Any], Methods]:
    import dgl
    import torch

    if kind == "shuffled":
        src, dst, weight = (torch.tensor(array) for array in inputs.shuffled[:3])
        g = dgl.graph((src, dst), num_nodes=inputs.size).formats("csc")
    else:
        weight = torch.tensor(inputs.weight)
        parts = (torch.tensor(inputs.offsets), torch.tensor(inputs.src), torch.tensor([]).int())
        g = dgl.graph(("csc", parts), num_nodes=inputs.size)

    def methods(array: Any) -> Methods:
        x = torch.tensor(array)
        if kind == "sum":
            return {"DGL": lambda: dgl.ops.copy_u_sum(g, x)}
        if kind == "max":
            return {"DGL": lambda: dgl.ops.copy_u_max(g, x)}
        return {"DGL": lambda: dgl.ops.u_mul_e_sum(g, x, weight)}

    return methods


def for_scipy(inputs: Inputs, kind: str) -> Callable[[Any], Methods]:
    import scipy.sparse

    if kind not in ("sum", "weighted"):
        return lambda _: {}
    values = inputs.weight if kind == "weighted" else np.ones_like(inputs.weight)
    a = scipy.sparse.csr_array((values, inputs.src, inputs.offsets), (inputs.size, inputs.size))
    return lambda x: {"SciPy": lambda: a @ x}


PREPARE = {"nearhop": for_nearhop, "torch": for_torch, "dgl": for_dgl, "scipy": for_scipy}
