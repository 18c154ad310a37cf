"""Every type, transpose, order, base and index width, beside SciPy in double precision."""

from itertools import cycle, product

import numpy as np
import pytest
import scipy.io
from blas_support import (
    FORMS,
    HALVES,
    TYPE_PAIRS,
    TYPES,
    Entries,
    assert_within_bound,
    check_sddmm,
    check_spgemm,
    check_spmm,
    in_order,
    is_complex,
    name_of,
    op,
    random,
    wide,
)

import nearhop as nh
from nearhop import blas

LAYOUTS = list(product(product("NTC", repeat=2), product("CF", repeat=2)))
each_type = pytest.mark.parametrize(("dtype", "out_dtype"), TYPE_PAIRS, ids=name_of)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def layouts_and_forms():
    """Each layout in each format. Bases and widths are read before a layout matters, and rotate."""
    for format in ("csr", "csc", "coo"):
        yield from zip(LAYOUTS, cycle(form for form in FORMS if form[0] == format))


@each_type
def test_spmm(rng, dtype, out_dtype):
    entries = Entries.random(rng, (37, 21), 150, dtype)
    for layout, form in layouts_and_forms():
        check_spmm(entries, entries.described(*form), rng, out_dtype, 35, *layout)
    prepared = blas.prepare(entries.described("coo"))
    for layout in LAYOUTS:
        check_spmm(entries, prepared, rng, out_dtype, 3, *layout)


@each_type
@pytest.mark.parametrize("algorithm", ["sampled", "dense"])
def test_sddmm(rng, dtype, out_dtype, algorithm):
    entries = Entries.random(rng, (37, 21), 150, out_dtype)
    for layout, form in layouts_and_forms():
        check_sddmm(entries, form, rng, dtype, 35, algorithm, *layout)


@each_type
def test_spgemm(rng, dtype, out_dtype):
    left, right = (Entries.random(rng, shape, 70, dtype) for shape in ((17, 12), (12, 23)))
    for first, second in zip(FORMS, cycle(FORMS[::5])):
        a = left.described(*first)
        found = blas.spgemm(a, right.described(*second), dtype=out_dtype)
        assert (found.format, found.base, found.values.dtype) == (a.format, a.base, out_dtype)
        assert (found.row_index.dtype, found.col_index.dtype) == first[2]
        check_spgemm(left, right, found)


@pytest.mark.parametrize(
    ("dtype", "b_dtype"),
    [*((t, t) for t in TYPES), *((t, np.int8) for t in (*HALVES, np.float32))],
    ids=name_of,
)
@pytest.mark.parametrize("shape", [(9, 7), (5000, 4000)], ids=["crowded", "very sparse"])
def test_spmm_coo(rng, dtype, b_dtype, shape):
    entries = Entries.random(rng, shape, 100, dtype)
    entries.rows[:40] = 3  # more than bitsandbytes allows in a row
    scale = rng.uniform(-2, 2, 5).astype(np.float32)
    b = (random(rng, (shape[1], 5), np.float32) * 30).clip(-128, 127).astype(b_dtype)
    scaled = wide(b) * (scale / 127 if b_dtype == np.int8 else 1)
    exact, sizes = entries.exact @ scaled, entries.sizes @ abs(scaled)
    terms = entries.counts.sum(1)[:, None]
    before = random(rng, exact.shape, dtype)
    matrices = [
        *(entries.described(*form) for form in FORMS[::5]),
        blas.prepare(entries.described("coo")),
    ]
    for a, (trans, order) in zip(matrices * 2, cycle(["NC", "TF", "CC", "NF", "TC"])):
        given = np.asarray(op(b, trans), order=order)
        out = in_order(before, order)
        assert blas.spmm_coo(a, given, scale, out, trans_b=trans) is out
        assert_within_bound(out, exact + wide(before), sizes + abs(wide(before)), terms)
    found = blas.spmm_coo(matrices[-2], b, scale)
    assert found.dtype == dtype
    assert_within_bound(found, exact, sizes, terms)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128, np.float16], ids=name_of)
def test_sizes_that_take_several_tiles_tasks_and_pieces_of_a_row(rng, dtype):
    entries = Entries.random(rng, (300, 4200), 9000, dtype)
    entries.rows[:5000] = 1
    for format, layout in zip(("csr", "coo", "csc"), ("NNFF", "CTCF", "TNCC"), strict=True):
        check_spmm(entries, entries.described(format), rng, dtype, 150, layout[:2], layout[2:])
        check_sddmm(entries, (format,), rng, dtype, 5, "dense", layout[:2], layout[2:])
    check_sddmm(entries, ("csr",), rng, dtype, 150, "sampled")


@pytest.mark.parametrize("b_dtype", [np.int8, np.float16, np.float32], ids=name_of)
def test_spmm_coo_on_column_major_matrices_of_several_strips(rng, b_dtype):
    entries = Entries.random(rng, (900, 800), 700, np.float32)
    entries.values = np.round(entries.values * 3)
    b, out = (np.asfortranarray(rng.integers(-9, 9, (rows, 150))) for rows in (800, 900))
    found = blas.spmm_coo(entries.described("coo"), b.astype(b_dtype), out=out.astype(np.float32))
    np.testing.assert_array_equal(found, entries.exact @ b + out)


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
@pytest.mark.parametrize(("dtype", "index"), [(np.float32, np.int32), (np.float64, np.int64)])
def test_a_few_columns_straight_from_the_arrays(rng, format, dtype, index):
    for count, widths in ((90, range(1, 10)), (70_000, (1, 7))):
        entries = Entries.random(rng, (70, 50), count, dtype)
        a = entries.described(format, 0, (index, index))
        for width in widths:
            check_spmm(entries, a, rng, dtype, width, "NT"[width % 2] + "N")
            b = random(rng, (50, width), dtype)
            np.testing.assert_allclose(blas.spmm_coo(a, b), entries.exact @ b, atol=1e-3)


@pytest.mark.parametrize("width", [3, 9])
def test_the_threads_change_no_bit(rng, width):
    entries = Entries.random(rng, (700, 600), 100_000, np.float32)
    a, b = entries.described("coo"), random(rng, (600, width), np.float32)
    results = []
    try:
        for threads in (1, 3):
            nh.set_num_threads(threads)
            results.append(blas.spmm(a, b))
    finally:
        nh.set_num_threads(0)
    assert results[0].tobytes() == results[1].tobytes()
    np.testing.assert_allclose(results[0], entries.exact @ b, atol=1e-4)


@pytest.mark.parametrize("name", ["bcspwr10", "bcsstk13", "karate", "lp_e226", "young1c"])
def test_suitesparse_matrices(public_data, rng, name):
    matrix = scipy.io.mmread(public_data / "mtx" / "suitesparse" / f"{name}.mtx")
    turns = zip(LAYOUTS[::5], FORMS[::3], cycle(["sampled", "dense", "auto"]))
    for (dtype, out_dtype), (layout, form, algorithm) in zip(TYPE_PAIRS, turns, strict=True):
        entries = Entries.of(matrix, dtype)
        check_spmm(entries, entries.described(*form), rng, out_dtype, 4, *layout)
        check_sddmm(Entries.of(matrix, out_dtype), form, rng, dtype, 4, algorithm, *layout)
        if matrix.nnz < 50_000 or is_complex(dtype):
            turned = Entries.of(matrix.T, dtype)
            found = blas.spgemm(entries.described(*form), turned.described("csr"), dtype=out_dtype)
            check_spgemm(entries, turned, found)
