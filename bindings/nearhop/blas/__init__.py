"""Sparse BLAS: the contracts of cuSPARSE, rocSPARSE, bitsandbytes and torch.sparse.

A sparse operand is a SciPy or torch sparse matrix, a ``Sparse`` over plain arrays, or a ``Graph``.
A dense one is a matrix in either order of memory. Values are float16, bfloat16, float32, float64,
complex64 or complex128, and a call's operands have one type, but for these:

- Beside 16-bit operands, a sparse factor and the result may be float32.
- Beside complex operands, a sparse factor may be real.
- A ``Graph`` takes on the type of the others.

``trans_a`` and ``trans_b`` are False or "N", True or "T", or "C" for the conjugate transpose.
``alpha`` and ``beta`` are numbers, or arrays of one, which on a GPU are read without a wait. With
``beta=0``, ``c`` is never read, and with ``alpha=0`` the factors are not. A result may overlap an
operand. A call that is refused has changed nothing. There are no gradients.
"""

from ._calls import prepare, sddmm, spgemm, spmm, spmm_coo
from ._sparse import ComplexGraph, Sparse

__all__ = ["ComplexGraph", "Sparse", "prepare", "sddmm", "spgemm", "spmm", "spmm_coo"]
