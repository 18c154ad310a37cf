"""A case's graph as each library holds it, and one form in which their graphs can be compared."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from sweep.feature import Call, Case, Methods, sample
from sweep.inputs import Inputs

# A prime above any count of edges: its multiples put them in no order.
SHUFFLE = 2_654_435_761

# By feature and then by name, for features that keep nothing from one call to the next.
Calls = Mapping[str, Mapping[str, Call]]


class Forms:
    """Each is made when a call first needs it, which is before that call is timed."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.size = inputs, inputs.num_nodes
        self.shape = (self.size, self.size)
        self.is_large = inputs.num_edges > 1e7
        self.lists: dict[tuple[str, str], Any] = {}

    def edges(self, order: str, dtype: str = "int64") -> Any:
        """The rows `src` and `dst`, rearranged or edited as `order` says. C++ makes the same."""
        if (order, dtype) not in self.lists:
            edges, count = self.inputs.edge_index, self.inputs.num_edges
            if order == "by destination":
                edges = edges[::-1]
            elif order == "shuffled":
                edges = edges.take(np.arange(count) * SHUFFLE % count, axis=1)
            elif order == "one way":
                edges = edges.compress((edges[0] < edges[1]) == (edges.sum(0) % 2 == 0), axis=1)
            elif order == "repeated":
                edges = edges[::-1].repeat(1 + (edges.sum(0) % 3 == 0), axis=1)
            elif order == "looped":
                edges = np.stack([edges[0], np.where(edges.sum(0) % 5 == 0, *edges)])
            self.lists[order, dtype] = np.ascontiguousarray(edges, dtype)
        return self.lists[order, dtype]

    def tensor(self, order: str, dtype: str = "int64") -> Any:
        import torch

        return torch.from_numpy(self.edges(order, dtype))

    @cached_property
    def weight(self) -> Any:
        """Positive, for the edges by destination."""
        return 1 + self.inputs.values(0, self.inputs.num_edges)

    @cached_property
    def csr(self) -> Any:
        return self.matrix("by destination", self.weight)

    @cached_property
    def with_loops(self) -> Any:
        import scipy.sparse

        return self.csr + scipy.sparse.eye_array(self.size, dtype=np.float32, format="csr")

    def matrix(self, order: str, weight: Any = None) -> Any:
        """SciPy's, with any duplicates kept."""
        import scipy.sparse

        src, dst = self.edges(order)
        offsets, src, values = csr_of(self.size, src, dst, weight)
        values = np.ones(len(src), np.float32) if values is None else values
        return scipy.sparse.csr_array((values, src.astype("i4"), offsets.astype("i4")), self.shape)


@lru_cache(maxsize=1)
def forms_of(inputs: Inputs) -> Forms:
    return Forms(inputs)


def methods_from(calls: Callable[[Forms], Calls]) -> Callable[[Case], Methods]:
    def methods(case: Case) -> Methods:
        named = calls(forms_of(case.inputs)).get(case.feature, {})
        return {name: partial(lambda made: made, call) for name, call in named.items()}

    return methods


def csr_of(size: int, src: Any, dst: Any, weight: Any) -> tuple[Any, Any, Any]:
    keys = np.asarray(dst, np.int64) << 32 | np.asarray(src, np.int64)
    if (keys[1:] < keys[:-1]).any():
        weight = None if weight is None else np.asarray(weight)[np.argsort(keys)]
        keys.sort()
    return np.searchsorted(keys, np.arange(size + 1) << 32), keys & 0xFFFFFFFF, weight


def entries_of(result: Any) -> tuple[Any, Any, Any]:
    """The sources, destinations and weights of any library's graph."""
    library = type(result).__module__.partition(".")[0]
    if isinstance(result, tuple):
        return *entries_of(result[0])[:2], result[1]
    if library == "nearhop":
        return *result.edges(), result.weight()
    if library == "dgl":
        offsets, src, _ = result.adj_tensors("csc")
        return src, np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)), None
    if library == "graphblas":
        dst, src, weight = result.to_coo()
    elif library == "torch_sparse":
        dst, src, weight = result.coo()
    elif library in ("scipy", "mkl_sparse"):
        matrix = (result if library == "scipy" else result.view_in_scipy()).tocoo()
        dst, src, weight = matrix.row, matrix.col, matrix.data
    else:
        return result[0], result[1], None
    return src, dst, weight


def graph_digest(weighted: bool, result: Any) -> list[float]:
    """Of the sources in CSR order, and their weights, which is what C++ returns."""
    src, dst, weight = entries_of(result)
    _, src, weight = csr_of(0, src, dst, weight if weighted else None)
    return sample((src, weight) if weighted else src)
