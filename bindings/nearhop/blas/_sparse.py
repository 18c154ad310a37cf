"""The kinds of sparse operand, read as their arrays and made again from those of a result."""

from __future__ import annotations

import sys
from typing import Any, Literal, NamedTuple, TypeAlias

from .. import _core
from .._graph import Graph
from .._kinds import is_torch
from .._native.tensor import Tensor

Format: TypeAlias = Literal["csr", "csc", "coo"]
FORMATS: tuple[Format, ...] = ("csr", "csc", "coo")


class Sparse(NamedTuple):
    """A sparse matrix over the caller's arrays, of any library, which it does not copy.

    Offsets and indices count from ``base``, which is 0 or 1. In CSR the index of the rows is their
    offsets, and in CSC that of the columns is.
    """

    format: Format
    shape: tuple[int, int]
    row_index: Any
    col_index: Any
    values: Any
    base: int = 0

    @staticmethod
    def csr(shape: tuple[int, int], offsets: Any, cols: Any, values: Any, base: int = 0) -> Sparse:
        return Sparse("csr", shape, offsets, cols, values, base)

    @staticmethod
    def csc(shape: tuple[int, int], offsets: Any, rows: Any, values: Any, base: int = 0) -> Sparse:
        return Sparse("csc", shape, rows, offsets, values, base)

    @staticmethod
    def coo(shape: tuple[int, int], rows: Any, cols: Any, values: Any, base: int = 0) -> Sparse:
        return Sparse("coo", shape, rows, cols, values, base)


class ComplexGraph(NamedTuple):
    """A complex matrix from ``prepare``: two graphs that share their edges."""

    real: Graph
    imag: Graph

    def to_scipy(self) -> Any:
        """As ``Graph.to_scipy``."""
        matrix = self.real.to_scipy()
        matrix.data = matrix.data + 0j
        matrix.data.imag = self.imag.to_scipy().data
        return matrix

    def to(self, device: str) -> ComplexGraph:
        return joined(self.real.to(device), self.imag.weight())

    def __reduce__(self) -> tuple[Any, ...]:
        return joined, (self.real, self.imag.weight())


Prepared: TypeAlias = Graph | ComplexGraph


def joined(real: Graph, imag: Any) -> ComplexGraph:
    weight = Tensor(imag, device=real.device)._handle.capsule()
    return ComplexGraph(real, Graph(real._handle.with_weight(weight, None)))


def prepared_from(real: _core.Graph, imag: _core.Graph | None) -> Prepared:
    return Graph(real) if imag is None else ComplexGraph(Graph(real), Graph(imag))


def shape_of(a: Sparse | Prepared) -> tuple[int, int]:
    if isinstance(a, Sparse):
        return a.shape
    graph = a.real if isinstance(a, ComplexGraph) else a
    return graph.num_dst, graph.num_src


def require_no_gradient(where: str, name: str, values: Any) -> None:
    """For a tensor of torch's or of the engine's own."""
    if (
        values.requires_grad
        and (sys.modules["torch"] if is_torch(values) else _core).is_grad_enabled()
    ):
        raise ValueError(
            f"{where}: {name} would get no gradient here; detach() it, or use the operators "
            "outside blas, such as nearhop.spmm"
        )


def read_torch(where: str, name: str, a: Any) -> Sparse:
    layout = str(a.layout).removeprefix("torch.")
    if layout not in ("sparse_csr", "sparse_csc", "sparse_coo"):
        raise TypeError(f"{where}: {name} must be a CSR, CSC or COO tensor, found {layout}")
    shape = tuple(a.shape)
    if len(shape) != 2 or a.dense_dim() != 0:
        raise ValueError(f"{where}: {name} must be a matrix of numbers, found shape {shape}")
    require_no_gradient(where, name, a)
    if layout == "sparse_csr":
        return Sparse("csr", shape, a.crow_indices(), a.col_indices(), a.values())
    if layout == "sparse_csc":
        return Sparse("csc", shape, a.row_indices(), a.ccol_indices(), a.values())
    rows, cols = a._indices().unbind()
    return Sparse("coo", shape, rows, cols, a._values())


def read_scipy(where: str, name: str, a: Any, is_result: bool) -> Sparse:
    if len(a.shape) != 2:
        raise ValueError(f"{where}: {name} must be a matrix, found shape {a.shape}")
    if a.format == "coo":
        return Sparse("coo", a.shape, a.row, a.col, a.data)
    if a.format not in FORMATS:
        if is_result:
            raise TypeError(f"{where}: {name} must be in CSR, CSC or COO, found {a.format}")
        a = a.tocsr()
    count, indices, values = a.indptr.item(-1), a.indices, a.data
    if len(indices) != count or len(values) != count:  # the arrays may have room for more
        indices, values = indices[:count], values[:count]
    make = Sparse.csr if a.format == "csr" else Sparse.csc
    return make(a.shape, a.indptr, indices, values)


def read_sparse(where: str, name: str, a: Any, is_result: bool = False) -> Sparse | Prepared:
    if isinstance(a, (Graph, Sparse, ComplexGraph)):
        return a
    if is_torch(a):
        return read_torch(where, name, a)
    if hasattr(a, "tocsr"):
        return read_scipy(where, name, a, is_result)
    kinds = "a SciPy or torch sparse matrix, a blas.Sparse or a Graph"
    raise TypeError(f"{where}: {name} must be {kinds}, found {type(a).__name__}")


def matrix_like(model: Any, a: Sparse) -> Any:
    """`a`, which is sorted and has no duplicates, as the kind of matrix that `model` is."""
    if isinstance(model, Sparse):
        return a
    offsets, indices = a[2:4] if a.format == "csr" else a[3:1:-1]
    if is_torch(model):
        import torch  # noqa: PLC0415 (torch is optional)

        if a.format != "coo":
            return torch.sparse_compressed_tensor(
                offsets, indices, a.values, a.shape, layout=model.layout, check_invariants=False
            )
        return torch.sparse_coo_tensor(
            torch.stack(a[2:4]), a.values, a.shape, check_invariants=False, is_coalesced=True
        )
    kind = type(model if model.format == a.format else model.tocsr())
    result = kind(
        (a.values, a[2:4]) if a.format == "coo" else (a.values, indices, offsets), a.shape
    )
    result.has_canonical_format = True
    return result
