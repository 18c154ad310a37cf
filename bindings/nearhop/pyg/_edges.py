"""PyG's forms of a graph, standing for a Graph wherever an operator takes one."""

from __future__ import annotations

from typing import Any

import torch

from .. import _core, _formats
from .._graph import GraphLike
from .._torch_places import CPU, place_of
from ._cache import Entry, entry_for

# So small an index is copied and compared as bytes, since each of torch's calls would cost more.
FEW_BYTES = 1 << 14


class Edges(GraphLike, kind="edge_index"):
    """An ``edge_index`` of int32 or int64. If `flipped`, its first row holds the destinations."""

    __slots__ = (
        "_sizes",
        "flipped",
        "index",
        "more_loops",
        "num_relations",
        "values",
        "weight_type",
    )

    def __init__(self, index: Any, num_src: int, num_dst: int, flipped: bool = False) -> None:
        self.index, self.flipped = index, flipped
        self._sizes = num_src, num_dst, self.count_edges()
        # Constant weights, or with num_relations the types of the edges.
        self.values: torch.Tensor | None = None
        self.num_relations = 0
        # That of any weights, as they were given.
        self.weight_type: torch.dtype | None = None
        # The weight of a loop that each node of a weighted graph gets besides any that it has.
        self.more_loops = 0.0

    def count_edges(self) -> int:
        count: int = self.index.shape[1]
        return count

    def own_weights(self) -> Any:
        """A sparse matrix's values, if it has any."""
        return None

    def entry(self) -> Entry:
        index = self.index
        form = self._sizes, self.flipped, index.dtype
        if index.is_cpu and index.nbytes <= FEW_BYTES:
            return entry_for(index, (*form, _core.to_bytes(CPU.lend(index))), (), self.build)
        return entry_for(index, (*form, index.device), (index,), self.build)

    def build(self, *copies: torch.Tensor) -> _core.Graph:
        index = copies[0] if copies else self.index
        place, (num_src, num_dst, _) = place_of((index,)), self._sizes
        return _core.Graph.from_edge_index(
            place.lend(index), num_src, num_dst, self.flipped, place.host()
        )

    def from_edges(self, src: Any, dst: Any) -> _core.Graph:
        place = place_of((src,))
        counts = self._sizes[:2]
        return _core.Graph.from_edges(place.lend(src), place.lend(dst), counts, None, place.host())

    @property
    def _handle(self) -> Any:
        entry, values = self.entry(), self.values
        if values is None:
            return entry.graph

        def derive() -> Any:
            place = place_of((values,))
            lent, host = place.lend(values), place.host()
            if self.num_relations:
                return _core.Relations(entry.graph, lent, self.num_relations, host)
            weighted = entry.graph.with_weight(lent, host)
            return weighted.add_self_loops(self.more_loops, host) if self.more_loops else weighted

        return entry.variant((self.num_relations, self.more_loops), values, derive)

    def _parts(self) -> tuple[Any, ...]:
        return self.index, self.flipped, self.values, self.num_relations

    @classmethod
    def _restore(cls, sizes: list[int], parts: list[Any]) -> Any:
        index, flipped, values, num_relations = parts
        edges = Edges(index, sizes[0], sizes[1], flipped)
        edges.values, edges.num_relations = values, num_relations
        return edges._handle


class SparseEdges(Edges):
    """The entries of a torch sparse matrix whose rows are destinations, in their stored order."""

    __slots__ = ()

    def __init__(self, matrix: torch.Tensor) -> None:
        super().__init__(matrix, matrix.shape[1], matrix.shape[0])

    def count_edges(self) -> int:
        return int(self.index._nnz())

    def own_weights(self) -> Any:
        return self.index.values()

    def entry(self) -> Entry:
        matrix = self.index
        if matrix.layout == torch.sparse_csr:
            indices: tuple[torch.Tensor, ...] = matrix.crow_indices(), matrix.col_indices()
        elif matrix.layout == torch.sparse_csc:
            indices = matrix.ccol_indices(), matrix.row_indices()
        else:
            indices = (matrix.indices(),)
        form = self._sizes, matrix.layout, indices[0].dtype, matrix.device
        return entry_for(matrix, form, indices, self.build)

    def build(self, *_: torch.Tensor) -> _core.Graph:
        dst, src, _values = _formats.entries_of(self.index.detach())
        return self.from_edges(src, dst)


class TorchSparseEdges(Edges):
    """The same for the ``SparseTensor`` of the torch-sparse package."""

    __slots__ = ()

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix, matrix.size(1), matrix.size(0))

    def count_edges(self) -> int:
        return int(self.index.nnz())

    def own_weights(self) -> Any:
        return self.index.storage.value()

    def entry(self) -> Entry:
        offsets, src, _ = self.index.csr()
        return entry_for(self.index, (self._sizes, src.device), (offsets, src), self.build)

    def build(self, *indices: torch.Tensor) -> _core.Graph:
        offsets, src = indices
        return self.from_edges(src, _formats.expanded(offsets, src))
