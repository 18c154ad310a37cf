"""Operands in every form, and the error bound of docs/blas.md."""

from functools import cached_property

import ml_dtypes
import numpy as np
import scipy.sparse

from nearhop import blas

HALVES = [np.float16, ml_dtypes.bfloat16]
TYPES = [np.float32, np.float64, np.complex64, np.complex128, *HALVES]
# The type of the operands, and that of the result.
TYPE_PAIRS = [(dtype, dtype) for dtype in TYPES] + [(dtype, np.float32) for dtype in HALVES]
WIDTHS = [(rows, cols) for rows in (np.int32, np.int64) for cols in (np.int32, np.int64)]
# Format, base and the two index types.
FORMS = [(f, base, widths) for f in ("csr", "csc", "coo") for base in (0, 1) for widths in WIDTHS]


def name_of(dtype):
    return np.dtype(dtype).name


def is_complex(dtype):
    return np.dtype(dtype).kind == "c"


def wide(x):
    return np.asarray(x).astype(np.complex128 if is_complex(x.dtype) else np.float64)


def random(rng, shape, dtype):
    values = rng.normal(size=shape)
    return (values + 1j * rng.normal(size=shape) if is_complex(dtype) else values).astype(dtype)


def scalars_for(dtype):
    return (0.75 - 0.5j, -1.25 + 2j) if is_complex(dtype) else (0.75, -1.25)


def op(x, trans):
    return {"N": x, "T": x.T, "C": x.conj().T}[trans]


def in_order(x, order):
    """A copy with NaN in the gaps of its leading dimension."""
    padded = np.full((x.shape[0] + 3, x.shape[1] + 2), np.nan, x.dtype, order)
    view = padded[1:-2, 1:-1]
    view[...] = x
    return view


class Entries:
    """A sparse matrix in no order."""

    def __init__(self, shape, rows, cols, values):
        self.shape, self.rows, self.cols, self.values = shape, rows, cols, values

    @staticmethod
    def random(rng, shape, count, dtype):
        """With duplicates, stored zeros, and an empty last row and column."""
        rows, cols = (rng.integers(max(extent - 1, 1), size=count) for extent in shape)
        values = random(rng, count, dtype)
        rows[-2:], cols[-2:], values[::7] = rows[:2], cols[:2], 0
        return Entries(shape, rows, cols, values)

    @staticmethod
    def of(matrix, dtype):
        coo = matrix.tocoo()
        values = coo.data if is_complex(dtype) else coo.data.real
        return Entries(coo.shape, coo.row, coo.col, (values / abs(values).max()).astype(dtype))

    def order_in(self, format):
        key = {"csr": self.rows, "csc": self.cols}.get(format)
        return np.arange(len(self.values)) if key is None else np.argsort(key, kind="stable")

    def described(self, format, base=0, widths=WIDTHS[0]):
        order = self.order_in(format)
        indices = [self.rows[order], self.cols[order]]
        if format != "coo":
            axis = int(format == "csc")
            indices[axis] = np.searchsorted(indices[axis], np.arange(self.shape[axis] + 1))
        arrays = [(index + base).astype(w) for index, w in zip(indices, widths, strict=True)]
        return blas.Sparse(format, self.shape, *arrays, self.values[order], base)

    def matrix(self, values):
        return scipy.sparse.csr_array((values, (self.rows, self.cols)), self.shape)

    @cached_property
    def exact(self):
        return self.matrix(wide(self.values))

    @cached_property
    def sizes(self):
        """Duplicates each add their own magnitude."""
        return self.matrix(abs(wide(self.values)))

    @cached_property
    def counts(self):
        return self.matrix(np.ones(len(self.values)))


def assert_within_bound(found, exact, sizes, terms):
    """`sizes` is the sum of the magnitudes of each result's terms, of which there are `terms`."""
    name = name_of(found.dtype)
    # A reference in double precision may be as far off as we are.
    unit = 2 * 2.0**-53 if name in ("float64", "complex128") else 2.0**-24
    bound = (terms + 4) * unit * sizes * (3 if is_complex(found.dtype) else 1)
    if name in ("float16", "bfloat16"):
        bound = bound + (2.0**-11 if name == "float16" else 2.0**-8) * (abs(exact) + bound)
    bound = bound + (2.0**-25 if name == "float16" else 2.0**-126)
    assert found.shape == exact.shape
    assert np.all(abs(wide(found) - exact) <= bound)


def check_spmm(entries, a, rng, out_dtype, width, trans="NN", orders="CC"):
    dtype = entries.values.dtype
    exact, sizes, counts = (op(m, trans[0]) for m in (entries.exact, entries.sizes, entries.counts))
    b = random(rng, (exact.shape[1], width), dtype)
    given_b = in_order(op(b, trans[1]), orders[0])
    product, sizes, terms = exact @ wide(b), sizes @ abs(wide(b)), counts.sum(1)[:, None]
    alpha, beta = scalars_for(dtype)

    before = random(rng, product.shape, out_dtype)
    c = in_order(before, orders[1])
    assert blas.spmm(a, given_b, c, alpha, beta, *trans) is c
    total = abs(alpha) * sizes + abs(beta * wide(before))
    assert_within_bound(c, alpha * product + beta * wide(before), total, terms)
    assert np.isnan(wide(c.base)).sum() == c.base.size - c.size

    c[...] = np.nan
    assert_within_bound(blas.spmm(a, given_b, c, 1, 0, *trans), product, sizes, terms)


def check_sddmm(entries, form, rng, dtype, depth, algorithm, trans="NN", orders="CC"):
    a, b = (random(rng, (extent, depth), dtype) for extent in entries.shape)
    given = in_order(op(a, trans[0]), orders[0]), in_order(op(b.T, trans[1]), orders[1])
    order = entries.order_in(form[0])
    products = wide(a)[entries.rows[order]] * wide(b)[entries.cols[order]]
    product, sizes, before = products.sum(1), abs(products).sum(1), wide(entries.values[order])
    alpha, beta = scalars_for(dtype)

    c = entries.described(*form)
    assert blas.sddmm(*given, c, alpha, beta, *trans, algorithm) is c
    total = abs(alpha) * sizes + abs(beta * before)
    assert_within_bound(c.values, alpha * product + beta * before, total, depth)

    c.values[...] = np.nan
    blas.sddmm(*given, c, 1, 0, *trans, algorithm)
    assert_within_bound(c.values, product, sizes, depth)


def check_spgemm(left, right, found):
    """`found` is a blas.Sparse."""
    indices = [index - found.base for index in (found.row_index, found.col_index)]
    axis = int(found.format == "csc")
    if found.format != "coo":
        indices[axis] = np.repeat(np.arange(found.shape[axis]), np.diff(indices[axis]))
    counts = (left.counts @ right.counts).asformat("csc" if axis else "csr")
    counts.sort_indices()
    pattern = counts.tocoo()
    np.testing.assert_array_equal(indices, [pattern.row, pattern.col])
    exact, sizes = (
        product[pattern.row, pattern.col]
        for product in (left.exact @ right.exact, left.sizes @ right.sizes)
    )
    assert_within_bound(found.values, exact, sizes, pattern.data)
