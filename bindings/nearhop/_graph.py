"""The graph type."""

from __future__ import annotations

from operator import attrgetter
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from . import _core, _formats
from ._arrays import Array, as_count
from ._formats import lent
from ._keys import key_for, value_of


class GraphLike:
    """What an operator takes as its graph.

    torch.compile cannot see `_handle`. It carries `_sizes` and `_parts()`, which are tensors and
    plain values, to `_restore` of the class that `_kind` names.
    """

    __slots__ = ()

    kinds: ClassVar[dict[str, type[GraphLike]]] = {}
    _kind: ClassVar[str]
    _handle: Any
    _sizes: tuple[int, int, int]

    def __init_subclass__(cls, kind: str = "") -> None:
        if kind:
            cls._kind, cls.kinds[kind] = kind, cls

    def _parts(self) -> tuple[Any, ...]:
        raise NotImplementedError

    @classmethod
    def _restore(cls, sizes: list[int], parts: list[Any]) -> Any:
        raise NotImplementedError


get_handle = attrgetter("_handle")


class Graph(GraphLike, kind="graph"):
    """An immutable directed multigraph. An edge ``src -> dst`` sends ``x[src]`` to ``dst``.

    Duplicate edges and self loops are kept, and each counts. Values per edge go in and come out in
    the order in which the edges were given. A graph copies what it is built from, and remembers
    what operators derive from it, so build it once and use it many times.
    """

    __slots__ = ("__weakref__", "_handle", "_key", "_sizes")

    _handle: _core.Graph

    def __init__(self, handle: _core.Graph) -> None:
        if not isinstance(handle, _core.Graph):
            raise TypeError("build a Graph with from_edges or another of its from_ methods")
        self._handle, self._sizes, self._key = handle, handle.sizes, key_for(handle)

    def _parts(self) -> tuple[Any, ...]:
        return (self._key,)

    @classmethod
    def _restore(cls, sizes: list[int], parts: list[Any]) -> Any:
        return value_of(parts[0])

    @staticmethod
    def from_edges(
        src: ArrayLike,
        dst: ArrayLike,
        num_nodes: int | tuple[int, int] | None = None,
        weight: ArrayLike | None = None,
    ) -> Graph:
        """``num_nodes`` is a count, or ``(num_src, num_dst)``.

        Without it the graph is square, and its last node is the largest one named. It is built
        on the device that holds the edges.
        """
        where = "from_edges"
        counts = None
        if isinstance(num_nodes, int):
            counts = (as_count(where, "num_nodes", num_nodes),) * 2
        elif num_nodes is not None:
            if np.shape(num_nodes) not in ((), (2,)):
                raise ValueError(f"{where}: num_nodes must be a count or a pair, found {num_nodes}")
            num_src, num_dst = np.broadcast_to(num_nodes, 2)
            counts = as_count(where, "num_nodes", num_src), as_count(where, "num_nodes", num_dst)
        sources, destinations, weights, host = lent(where, {"src": src, "dst": dst}, weight)
        return Graph(_core.Graph.from_edges(sources, destinations, counts, weights, host))

    @staticmethod
    def from_edge_index(
        edge_index: Any,
        num_nodes: int | tuple[int, int] | None = None,
        weight: ArrayLike | None = None,
    ) -> Graph:
        """From PyTorch Geometric's ``[2, num_edges]`` array, whose rows are ``src`` and ``dst``."""
        rows = edge_index if hasattr(edge_index, "shape") else np.asarray(edge_index)
        if len(rows.shape) != 2 or rows.shape[0] != 2:
            found = tuple(rows.shape)
            raise ValueError(f"from_edge_index: expected shape (2, num_edges), found {found}")
        return Graph.from_edges(rows[0, :], rows[1, :], num_nodes, weight)

    @staticmethod
    def from_csr(
        offsets: ArrayLike, src: ArrayLike, num_src: int, weight: ArrayLike | None = None
    ) -> Graph:
        """The edges into node ``d`` come from ``src[offsets[d]:offsets[d + 1]]``, in any order."""
        where = "from_csr"
        count = as_count(where, "num_src", num_src)
        begins, sources, weights, host = lent(where, {"offsets": offsets, "src": src}, weight)
        return Graph(_core.Graph.from_csr(begins, sources, count, weights, host))

    @staticmethod
    def from_scipy(a: Any) -> Graph:
        """The graph ``g`` for which ``spmm(g, x) == a @ x``, with an edge per stored entry.

        For CSR, CSC and COO, the edges are in the order of ``a.data``.
        """
        if not hasattr(a, "tocoo") or len(a.shape) != 2:
            raise TypeError(f"from_scipy: expected a SciPy sparse matrix, found {type(a).__name__}")
        num_dst, num_src = a.shape
        if a.format == "csr":
            return Graph.from_csr(a.indptr, a.indices[: a.nnz], num_src, a.data[: a.nnz])
        entries = a.tocoo(copy=False)
        return Graph.from_edges(entries.col, entries.row, (num_src, num_dst), entries.data)

    @staticmethod
    def from_torch_sparse(a: Any) -> Graph:
        """As ``from_scipy``, for a torch tensor in the COO, CSR or CSC layout."""
        dst, src, values = _formats.entries_of(a)
        return Graph.from_edges(src, dst, (a.shape[1], a.shape[0]), values)

    @staticmethod
    def from_networkx(graph: Any, weight: str | None = "weight") -> Graph:
        """Node ``i`` is ``list(graph)[i]``. An undirected edge gives one each way, a loop only one.

        If any edge has the attribute that ``weight`` names, the graph is weighted, and the other
        edges weigh 1.
        """
        src, dst, values = _formats.edges_of_networkx(graph, weight)
        return Graph.from_edges(src, dst, len(graph), values)

    @property
    def device(self) -> str:
        return self._handle.device

    @property
    def num_src(self) -> int:
        return self._sizes[0]

    @property
    def num_dst(self) -> int:
        return self._sizes[1]

    @property
    def num_edges(self) -> int:
        return self._sizes[2]

    def edges(self) -> tuple[Array, Array]:
        """``(src, dst)``, as new int32 arrays."""
        return self._handle.edges()

    def weight(self) -> Array | None:
        """The weights as a new array, or None for an unweighted graph."""
        return self._handle.weight()

    def sorted(self) -> Graph:
        """The same graph with its edges ordered by ``(dst, src)``, the order that kernels use."""
        return Graph(self._handle.sorted())

    def transposed(self) -> Graph:
        """Edge ``i`` of the result is edge ``i`` reversed."""
        return Graph(self._handle.transposed())

    def to(self, device: str) -> Graph:
        """``device`` is one of ``devices()``."""
        return Graph(self._handle.to(str(device)))

    def to_scipy(self) -> Any:
        """A ``csr_array`` whose rows are destinations. Duplicate edges stay separate entries."""
        import scipy.sparse  # noqa: PLC0415 (SciPy is optional)

        offsets, src, weight = self._handle.csr()
        values = np.ones(self.num_edges, np.float32) if weight is None else weight
        return scipy.sparse.csr_array((values, src, offsets), shape=(self.num_dst, self.num_src))

    def to_edge_index(self) -> Any:
        """PyG's form: an int64 tensor of ``[2, num_edges]``, on the graph's device."""
        import torch  # noqa: PLC0415 (torch is optional)

        device = self.device.replace("hip", "cuda")
        return torch.from_numpy(np.stack(self.edges())).to(device, torch.int64)

    def to_torch_sparse(self) -> Any:
        """A CSR tensor whose rows are destinations. Duplicate edges are summed."""
        import torch  # noqa: PLC0415

        weight, indices = self.weight(), self.to_edge_index().flip(0)
        values = np.ones(self.num_edges, np.float32) if weight is None else weight
        size = (self.num_dst, self.num_src)
        entries = torch.sparse_coo_tensor(
            indices, torch.from_numpy(values).to(indices.device), size, check_invariants=False
        )
        return entries.coalesce().to_sparse_csr()

    def to_networkx(self) -> Any:
        """A ``MultiDiGraph`` on the nodes 0, 1, ..., with any weights as the attribute "weight"."""
        import networkx  # noqa: PLC0415 (NetworkX is optional)

        if self.num_src != self.num_dst:
            found = f"{self.num_src} sources and {self.num_dst} destinations"
            raise ValueError(f"to_networkx: the graph must be square, found {found}")
        graph, weight = networkx.MultiDiGraph(), self.weight()
        graph.add_nodes_from(range(self.num_dst))
        src, dst = (nodes.tolist() for nodes in self.edges())
        if weight is None:
            graph.add_edges_from(zip(src, dst, strict=True))
        else:
            graph.add_weighted_edges_from(zip(src, dst, weight.tolist(), strict=True))
        return graph

    def __reduce__(self) -> tuple[Any, ...]:
        if self.device != "cpu":
            return Graph.to, (self.to("cpu"), self.device)
        return Graph.from_edges, (*self.edges(), (self.num_src, self.num_dst), self.weight())

    def __repr__(self) -> str:
        sizes = f"num_src={self.num_src}, num_dst={self.num_dst}, num_edges={self.num_edges}"
        device = "" if self.device == "cpu" else f", device={self.device!r}"
        return f"Graph({sizes}, weighted={self._handle.is_weighted}{device})"
