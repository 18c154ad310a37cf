"""What the calls read, write, return and refuse, on NumPy and SciPy."""

import pickle
import resource

import numpy as np
import pytest
import scipy.sparse
from blas_support import HALVES, TYPES, Entries, name_of, random

import nearhop as nh
from nearhop import blas

RNG = np.random.default_rng(0)
ENTRIES = Entries.random(RNG, (6, 6), 20, np.float64)
A, B = ENTRIES.exact, RNG.normal(size=(6, 6))
COMPLEX = Entries.random(RNG, (6, 6), 20, np.complex128)
close = np.testing.assert_allclose


@pytest.mark.parametrize("kind", ["csr_matrix", "csc_array", "coo_array", "lil_array", "bsr_array"])
def test_scipys_formats_are_read_and_left_as_they_were(kind):
    a = getattr(scipy.sparse, kind)(A)
    before = pickle.dumps(a)
    close(blas.spmm(a, B, trans_a=True), A.T @ B)
    close(blas.spmm_coo(a, B), A @ B)
    square = blas.spgemm(a, a)
    assert type(square) is (scipy.sparse.csr_array if kind[0] in "lb" else type(a))
    close(square.toarray(), (A @ A).toarray())
    assert pickle.dumps(a) == before


def test_an_unsorted_row_is_multiplied_as_it_is():
    a = scipy.sparse.csr_array(([5.0, 2, 3], [2, 0, 1], [0, 3]))
    assert blas.spmm(a, [[1.0], [10], [100]]) == 532
    blas.sddmm([[1.0]], [[1.0, 10, 100]], a, beta=1)
    assert (a.indices.tolist(), a.data.tolist()) == ([2, 0, 1], [105, 3, 13])


@pytest.mark.parametrize("dtype", TYPES, ids=name_of)
def test_a_factor_of_zero_keeps_its_operands_from_being_read(dtype):
    entries = Entries.random(RNG, (6, 6), 20, dtype)
    a, nan, before = (
        entries.described("csr"),
        np.full((6, 6), np.nan, dtype),
        random(RNG, (6, 6), dtype),
    )
    before[0, 0] = -0.0
    c = before.copy()
    assert blas.spmm(a, nan, c, alpha=0, beta=1).tobytes() == before.tobytes()
    assert np.array_equal(blas.spmm(a, nan, c, alpha=0, beta=2), before + before)
    assert not blas.spmm(a, nan, nan.copy(), alpha=0).any()
    assert not blas.spmm(a, nan, alpha=np.zeros(1)).any()
    values = a.values.copy()
    assert blas.sddmm(nan, nan, a, alpha=0, beta=1).values.tobytes() == values.tobytes()
    assert np.array_equal(blas.sddmm(nan, nan, a, alpha=0, beta=2).values, values + values)


def test_a_real_factor_leaves_an_infinite_part_to_itself():
    a = blas.Sparse.coo((1, 1), [0], [0], np.array([2.0]))
    assert blas.spmm(a, [[complex(np.inf, 1)]], alpha=3, trans_b="C") == complex(np.inf, -6)


@pytest.mark.parametrize("dtype", HALVES, ids=name_of)
def test_16_bit_sums_are_rounded_once(dtype):
    a = blas.Sparse.coo((1, 4096), np.zeros(4096, int), np.arange(4096), np.ones(4096, dtype))
    ones = np.ones((4096, 1), dtype)
    assert blas.spmm(a, ones) == blas.spmm_coo(a, ones) == 4096
    assert blas.spmm(a, ones, np.full((1, 1), -4096, dtype), alpha=1 + 2**-12, beta=1) == 1
    assert (
        blas.sddmm(ones.T, ones, blas.Sparse.coo((1, 1), [0], [0], ones[0].copy())).values == 4096
    )


@pytest.mark.parametrize("entries", [ENTRIES, COMPLEX], ids=["real", "complex"])
def test_a_result_may_overlap_an_operand(entries):
    a, dtype = entries.exact, entries.values.dtype
    for view in (lambda x: x[:6], lambda x: x[1:], lambda x: x[:6].T):
        memory = random(RNG, (7, 6), dtype)
        expected = a @ memory[:6] + 2 * view(memory)
        close(blas.spmm(a, memory[:6], view(memory), beta=2), expected)
        expected = a @ memory[:6] + view(memory)
        close(blas.spmm_coo(a, memory[:6], out=view(memory)), expected)
    full = scipy.sparse.csr_array(random(RNG, (6, 6), dtype))
    inside, expected = full.data.reshape(6, 6), full @ B
    close(blas.spmm(full, B.astype(dtype), inside), expected)
    for algorithm in ("sampled", "dense"):
        expected = inside @ inside.T
        close(blas.sddmm(inside, inside.T, full, algorithm=algorithm).toarray(), expected)


def test_results_of_any_layout_are_updated_in_place():
    misaligned = np.zeros(8 * 36 + 1, np.uint8)[1:].view(np.float64).reshape(6, 6)
    for c in (np.ones((6, 12))[:, ::2], np.ones((6, 6))[::-1], np.ones((6, 6), ">f8"), misaligned):
        expected = A @ B + c
        assert blas.spmm(A, B[::-1].copy()[::-1], c, beta=1) is c
        close(c, expected)
    c = ENTRIES.described("coo")._replace(values=np.ones(40)[::2])
    close(blas.sddmm(B, B, c, beta=1).values, (B @ B)[ENTRIES.rows, ENTRIES.cols] + 1)


def test_a_leading_dimension_may_pass_2_to_the_31(tmp_path):
    memory = np.memmap(tmp_path / "holes", np.float32, "w+", shape=(2, 2**31 + 4))
    b, c = memory[:, :2], memory[:, -2:]
    b[...] = [[1, 2], [3, 4]]
    swap = scipy.sparse.csr_array(np.float32([[0, 1], [1, 0]]))
    assert blas.spmm(swap, b, c).tolist() == [[3, 4], [1, 2]]
    assert blas.spmm(swap, b.T, c.T).tolist() == [[2, 4], [1, 3]]


def test_the_very_sparse_product_touches_only_the_rows_that_take_part(tmp_path):
    size = 2**31 - 1
    b = np.memmap(tmp_path / "b", np.int8, "w+", shape=(2, size)).T
    out = np.memmap(tmp_path / "out", np.float16, "w+", shape=(size, 2))
    b[-1], out[-2], out[-1] = [127, -127], [-0.0, np.nan], [1, 1]
    a = blas.Sparse.coo((size, size), [size - 1] * 2, [size - 1, 0], np.float16([3, 9]))
    blas.spmm_coo(a, b, np.float32([1, 2]), out)
    assert out[-2:].tobytes() == np.float16([[-0.0, np.nan], [4, -5]]).tobytes()


def test_a_tall_new_result_is_not_cleared_row_by_row():
    a = blas.Sparse.coo((2**22, 1), [5], [0], np.float32([2]))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    out = blas.spmm_coo(a, np.ones((1, 64), np.float32))
    # All of it would be 512 pages, even of the huge kind.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 256
    assert (out[:9].sum(1).tolist(), out[-1].any()) == ([0] * 5 + [128] + [0] * 3, False)


def test_the_scale_is_for_int8_only_and_optional():
    a = blas.Sparse.coo((1, 1), [0], [0], np.float16([2]))
    assert blas.spmm_coo(a, np.int8([[50]])) == blas.spmm_coo(a, np.float16([[50]]), [3.0]) == 100


@pytest.mark.parametrize("dtype", [np.float32, np.complex64], ids=name_of)
@pytest.mark.parametrize(("m", "k", "n"), [(0, 3, 2), (3, 0, 2), (3, 2, 0), (3, 2, 4)])
def test_empty_operands(dtype, m, k, n):
    b = np.ones((k, n), dtype)
    for format in ("csr", "csc", "coo"):
        a, right, c = (
            scipy.sparse.coo_array(s, dtype=dtype).asformat(format)
            for s in ((m, k), (k, n), (m, n))
        )
        assert np.array_equal(
            blas.spmm(a, b, np.ones((m, n), dtype, "F"), beta=2), np.full((m, n), 2)
        )
        assert np.array_equal(blas.spmm_coo(a, np.asfortranarray(b)), np.zeros((m, n)))
        assert (blas.spgemm(a, right).shape, blas.sddmm(a.toarray(), b, c).nnz) == ((m, n), 0)
    ones = scipy.sparse.csr_array(np.ones((m, n), dtype))
    assert np.all(blas.sddmm(np.ones((m, k), dtype), b, ones, beta=2).data == k + 2)


def test_a_graph_takes_on_the_others_type_and_is_never_changed():
    g = nh.Graph.from_edges(ENTRIES.cols, ENTRIES.rows, 6)
    ones = ENTRIES.counts
    for b in (B.astype(np.float32), B * (1 + 2j)):
        found = blas.spmm(g, b, trans_a="C")
        assert found.dtype == b.dtype
        close(found, ones.T @ b, atol=1e-5)
    sampled = blas.sddmm(B, B, g, beta=2)
    assert g.weight() is None
    np.testing.assert_array_equal(sampled.edges(), g.edges())
    close(sampled.weight(), (B @ B)[ENTRIES.rows, ENTRIES.cols] + 2)
    close(blas.spgemm(g, g).to_scipy().toarray(), (ones @ ones).toarray())
    close(blas.spgemm(g, A.tocsc()).toarray(), (ones @ A).toarray())


def test_a_prepared_matrix_is_a_copy_and_may_be_complex():
    given = COMPLEX.described("coo")
    prepared, a, b = blas.prepare(given), COMPLEX.exact, B * (1 - 2j)
    given.values[:], given.row_index[:] = 0, 0
    for g in (prepared, pickle.loads(pickle.dumps(prepared)), prepared.to("cpu")):
        close(blas.spmm(g, b, trans_a="C"), a.conj().T @ b)
        close(blas.spgemm(g, blas.prepare(A)).to_scipy().toarray(), (a @ A).toarray())
        sampled = blas.sddmm(b, b, g, beta=1j)
        expected = (b @ b)[COMPLEX.rows, COMPLEX.cols] + 1j * COMPLEX.values
        close(sampled.real.weight() + 1j * sampled.imag.weight(), expected)


def test_spgemm_keeps_a_sum_that_cancels_and_refuses_what_cannot_fit():
    found = blas.spgemm(*map(scipy.sparse.coo_array, ([[1.0, -1]], [[1.0], [1]])))
    assert found.data.tolist() == [0]
    column = scipy.sparse.csr_array(np.ones((10**6, 1), np.float32))
    with pytest.raises(MemoryError, match=r"blas\.spgemm"):
        blas.spgemm(column, column.T)


def test_the_engines_tensors_are_updated_in_place():
    c = nh.Tensor(B)
    assert blas.spmm(A, nh.Tensor(B), c, nh.Tensor(2.0), 1) is c
    close(c.numpy(), 2 * A @ B + B)
    assert isinstance(blas.spmm(A, c), nh.Tensor)
    with pytest.raises(ValueError, match="b would get no gradient"):
        blas.spmm(A, nh.Tensor(B, requires_grad=True))


CSR = blas.Sparse.csr((6, 6), np.array([1, 2, 2, 2, 2, 2, 3]), np.array([1, 6]), np.ones(2), 1)
READ_ONLY = np.broadcast_to(B, (6, 6))
REFUSALS = [
    ({"b": B.astype(np.float32)}, "no product of float64 values in a with float32 values in b"),
    ({"a": COMPLEX.exact}, "no product of complex128 values in a with float64 values in b"),
    ({"a": blas.prepare(COMPLEX.exact)}, "no product of a complex a with a float64 b"),
    ({"a": A.astype(int)}, "no product of int64 values in a"),
    ({"b": B.astype(np.int32)}, "b must be float16, .* found int32"),
    ({"b": B.astype(np.uint8)}, "b has the unsupported type uint8"),
    ({"b": B[0]}, r"b must be a matrix, found shape \[6\]"),
    ({"b": B[:5]}, r"the columns of a \[6, 6\] must match the rows of b \[5, 6\]"),
    ({"b": B[:, :5]}, r"c must have the product's shape \[6, 5\], found \[6, 6\]"),
    ({"b": A}, "b must be dense, found csr_array"),
    ({"a": B}, "a must be a SciPy or torch sparse matrix"),
    (
        {"c": np.ones((6, 6), np.float32)},
        "c must be float64 for operands of float64, found float32",
    ),
    ({"c": READ_ONLY}, "c takes the result, but is read-only"),
    ({"c": B.tolist()}, "c must be an array, found list"),
    ({"c": None}, "without a c to scale, beta must be the number 0"),
    ({"dtype": "float32"}, "c is float64, but dtype is float32"),
    ({"alpha": 1j}, "alpha is complex, but the operands are float64"),
    ({"alpha": np.ones(2)}, "alpha must be one number"),
    ({"trans_b": "H"}, "trans_b must be False, True, 'N', 'T' or 'C', found 'H'"),
    ({"a": CSR._replace(base=2)}, "a base of 0 or 1"),
    ({"a": CSR._replace(base=0)}, "offsets of a must rise from 0 to 2, found 1 at position 0"),
    ({"a": CSR._replace(row_index=[1, 2, 3, 2, 3, 3, 3])}, "found 2 at position 3"),
    ({"a": CSR._replace(row_index=[1] * 7)}, "rise from 1 to 3, found 1 at position 6"),
    ({"a": CSR._replace(row_index=[1, 3])}, r"row offsets of a must be .* of shape \[7\]"),
    (
        {"a": CSR._replace(col_index=[1, 0])},
        "indices of a must be from 1 to 6, found 0 at position 1",
    ),
    ({"a": CSR._replace(col_index=[7, 1])}, "found 7 at position 0"),
    ({"a": CSR._replace(col_index=[1, 2**32 + 1])}, "found 4294967297 at position 1"),
    ({"a": CSR._replace(col_index=[1.0, 2.0])}, "an index of a must hold integers"),
    ({"a": CSR._replace(shape=(6, 2**31))}, "at most 2147483647 rows and columns"),
]


@pytest.mark.parametrize(("change", "message"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_refused_spmm_names_its_reason_and_changes_nothing(change, message):
    arguments = {"a": CSR, "b": B, "c": B.copy(), "beta": 2} | change
    before = pickle.dumps(arguments["c"])
    with pytest.raises((ValueError, TypeError), match=f"blas.spmm: .*{message}"):
        blas.spmm(**arguments)
    assert pickle.dumps(arguments["c"]) == before


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
@pytest.mark.parametrize("field", ["row_index", "col_index"])
def test_a_narrow_product_checks_each_index_that_it_reads(format, field):
    entries = Entries.random(np.random.default_rng(0), (40, 40), 50_000, np.float32)
    a, b = entries.described(format), np.ones((40, 2), np.float32)
    size = len(getattr(a, field))
    for position in (0, 1, size // 4, size // 2, size - 1):
        for bad in (-(2**31), -1, 50_001):
            index = getattr(a, field).copy()
            index[position] = bad
            c = b.copy()
            with pytest.raises(ValueError, match=f"found {bad} at position {position}$"):
                blas.spmm(a._replace(**{field: index}), b, c)
            assert np.array_equal(c, b)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_bad_index_is_found_wherever_it_is(dtype):
    limits = np.iinfo(dtype)
    for position, bad in zip((1, 40_000, 69_998, 17), (-1, 6, limits.min, limits.max), strict=True):
        cols = np.zeros(70_000, dtype)
        cols[position] = bad
        with pytest.raises(ValueError, match=f"found {bad} at position {position}$"):
            blas.spmm(blas.Sparse.csr((1, 6), [0, 70_000], cols, np.ones(70_000)), B)


def test_the_other_calls_refuse_by_name():
    single, int8 = A.astype(np.float32), np.ones((6, 6), np.int8)
    for call, message in [
        (lambda: blas.sddmm(B, B.astype(np.float32), A), "a and b must have one type"),
        (lambda: blas.sddmm(B, B, single), "c must be float64"),
        (lambda: blas.sddmm(B, B, A.tolil()), "c must be in CSR, CSC or COO, found lil"),
        (lambda: blas.sddmm(B, B, A, algorithm="fast"), "auto, sampled, dense; found 'fast'"),
        (lambda: blas.sddmm(B, B, CSR._replace(col_index=[1, 9])), "indices of c must be from"),
        (lambda: blas.spmm_coo(A, int8), "no product of float64 values in a with int8"),
        (lambda: blas.spmm_coo(single, int8, np.ones(5)), "a value for each of 6 columns"),
        (lambda: blas.spmm_coo(single, int8, out=B), "out must be float16, bfloat16 or float32"),
        (lambda: blas.spgemm(A, single), "no product of float64 values in a with float32"),
        (lambda: blas.spgemm(A, A, dtype=np.float32), "dtype must be float64"),
        (lambda: blas.spgemm(A, A[:5]), "must match the rows of b"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert CSR.values.tolist() == [1, 1]
