from typing import Any, Literal, TypeAlias

import numpy as np

from .. import _core
from .._kinds import name_of_type
from ._crossing import Crossing, untraced
from ._sparse import Prepared, Sparse, matrix_like, prepared_from, read_sparse, shape_of

Trans: TypeAlias = bool | Literal["N", "T", "C", "n", "t", "c"]
TRANS_CODES = {False: 0, True: 1, "N": 0, "T": 1, "C": 2, "n": 0, "t": 1, "c": 2}


def trans_code(where: str, name: str, trans: Trans) -> int:
    if isinstance(trans, (int, str, np.bool_)) and trans in TRANS_CODES:
        return TRANS_CODES[trans]
    raise ValueError(f"{where}: {name} must be False, True, 'N', 'T' or 'C', found {trans!r}")


def dtype_name(dtype: Any) -> str | None:
    return None if dtype is None else name_of_type(dtype) or str(dtype)


def dense_result(crossing: Crossing, written: tuple[_core.Tensor, bool], b: Any, c: Any) -> Any:
    if c is None:
        return crossing.take(written[0], b)
    crossing.deliver(*written)
    return c


@untraced
def prepare(a: Any) -> Prepared:
    """A checked copy of ``a`` that keeps what calls derive from it, such as its transpose.

    It is a ``Graph`` whose edges are the entries in their order, or for complex values a
    ``ComplexGraph``.
    """
    where = "blas.prepare"
    matrix = read_sparse(where, "a", a)
    if not isinstance(matrix, Sparse):
        return matrix
    crossing = Crossing(where, matrix)
    return prepared_from(*_core.blas_prepare(crossing.sparse("a", matrix), crossing.host))


@untraced
def spmm(
    a: Any,
    b: Any,
    c: Any = None,
    alpha: Any = 1,
    beta: Any = 0,
    trans_a: Trans = False,
    trans_b: Trans = False,
    *,
    dtype: Any = None,
) -> Any:
    """``c = alpha * op(a) @ op(b) + beta * c``, for a sparse ``a``.

    A given ``c`` is updated in place and returned. Otherwise the result is a new array of the kind
    that ``b`` is, and of its type unless ``dtype`` asks for float32.
    """
    where = "blas.spmm"
    matrix = read_sparse(where, "a", a)
    crossing = Crossing(where, b, c, matrix, alpha, beta)
    written = _core.blas_spmm(
        crossing.sparse("a", matrix),
        crossing.dense("b", b),
        None if c is None else crossing.dense("c", c, is_result=True),
        (crossing.scalar("alpha", alpha), crossing.scalar("beta", beta)),
        (trans_code(where, "trans_a", trans_a), trans_code(where, "trans_b", trans_b)),
        dtype_name(dtype),
        crossing.host,
    )
    crossing.finish(matrix)
    return dense_result(crossing, written, b, c)


@untraced
def spmm_coo(
    a: Any,
    b: Any,
    scale: Any = None,
    out: Any = None,
    *,
    trans_b: Trans = False,
    dtype: Any = None,
) -> Any:
    """``out += a @ op(b)`` for an ``a`` with few entries, at a cost that follows their number.

    ``b`` may also be int8. Its column ``j`` then stands for its values times ``scale[j] / 127``, or
    without a scale for the integers themselves. A ``b`` of another type ignores the scale.

    A given ``out`` is updated in place and returned, and rows in which ``a`` has no entry are not
    touched. Otherwise it starts as zeros, of ``dtype`` or else of the type of ``a``.
    """
    where = "blas.spmm_coo"
    matrix = read_sparse(where, "a", a)
    crossing = Crossing(where, b, out, matrix, scale)
    written = _core.blas_spmm_coo(
        crossing.sparse("a", matrix),
        crossing.dense("b", b),
        None if out is None else crossing.dense("out", out, is_result=True),
        None if scale is None else crossing.array("scale", scale),
        trans_code(where, "trans_b", trans_b),
        dtype_name(dtype),
        crossing.host,
    )
    crossing.finish(matrix)
    return dense_result(crossing, written, b, out)


@untraced
def sddmm(
    a: Any,
    b: Any,
    c: Any,
    alpha: Any = 1,
    beta: Any = 0,
    trans_a: Trans = False,
    trans_b: Trans = False,
    algorithm: Literal["auto", "sampled", "dense"] = "auto",
) -> Any:
    """Each stored entry of ``c`` becomes ``alpha * (op(a) @ op(b))[i, j] + beta * c[i, j]``.

    Stored zeros and duplicates count like any other entry. ``c`` is updated in place and returned.
    A ``Graph`` is immutable, so there the result is a new one, with the same edges.

    "sampled" takes a dot product for each entry, and "dense" picks the entries from tiles of the
    whole product. "auto" goes by the density.
    """
    where = "blas.sddmm"
    matrix = read_sparse(where, "c", c, is_result=True)
    crossing = Crossing(where, a, b, matrix, alpha, beta)
    result, is_copy = _core.blas_sddmm(
        crossing.dense("a", a),
        crossing.dense("b", b),
        crossing.sparse("c", matrix, is_result=True),
        (crossing.scalar("alpha", alpha), crossing.scalar("beta", beta)),
        (trans_code(where, "trans_a", trans_a), trans_code(where, "trans_b", trans_b)),
        str(algorithm),
        crossing.host,
    )
    crossing.finish(matrix)
    if not isinstance(matrix, Sparse):
        return prepared_from(*result)
    crossing.deliver(result, is_copy)
    return c


@untraced
def spgemm(a: Any, b: Any, *, dtype: Any = None) -> Any:
    """``a @ b`` for two sparse matrices, which may have duplicate entries in any order.

    The result is sorted and merged, and a sum that cancels stays stored. It has the kind, format
    and index type of ``a``, or of ``b`` if ``a`` is a ``Graph``. ``dtype`` may ask for float32 from
    16-bit operands. A result that would not fit raises a MemoryError that states its size.
    """
    where = "blas.spgemm"
    left = read_sparse(where, "a", a)
    right = left if b is a else read_sparse(where, "b", b)
    crossing = Crossing(where, left, right)
    parts = _core.blas_spgemm(
        crossing.sparse("a", left), crossing.sparse("b", right), dtype_name(dtype), crossing.host
    )
    crossing.finish(left, right)
    model, arrays = (a, left) if isinstance(left, Sparse) else (b, right)
    if not isinstance(arrays, Sparse):
        return prepared_from(*parts)
    row_index, col_index, values = (crossing.take(part, arrays.values) for part in parts)
    shape = shape_of(left)[0], shape_of(right)[1]
    return matrix_like(
        model, Sparse(arrays.format, shape, row_index, col_index, values, arrays.base)
    )
