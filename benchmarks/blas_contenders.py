"""Each library's ways to make a sparse BLAS call, set up as well as we know how.

A case is a graph's `path` with one of CASES, or one of PATTERNS with one of VARIANTS.
"""

import gc
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import scipy.sparse

import mkl_sparse
import spgemm_contenders
from spmm_contenders import Methods

CASES = ("A B", "2 A B + C / 2", "A' B", "column-major", "complex", "sddmm", "A A")
OURS = ("nearhop Graph", "nearhop arrays")
KEPT = "prepared"  # in the name of a peer's method that has derived something from A beforehand
WIDTH = 64  # in floats, and so half as many complex numbers

SIDE = 4096
# The rows and columns that may have an entry, and how many entries there are.
PATTERNS = {
    "32 rows of 32": (32, SIDE, 1024),
    "512 rows of 8": (512, SIDE, 4096),
    "1,600 anywhere": (SIDE, SIDE, 1600),
    "8,192 in 6 columns": (SIDE, 6, 8192),
}
VARIANTS = ("new result", "into out", "B transposed", "int8")


@lru_cache(maxsize=2)
def dense(rows: int, seed: int) -> Any:
    return np.random.default_rng(seed).random((rows, WIDTH), np.float32) - np.float32(0.5)


def operands(path: str, case: str) -> tuple[Any, Any, Any]:
    """A, B and C, which for sddmm is the left factor."""
    a = spgemm_contenders.factors(path)[0]
    b, c = (dense(a.shape[0], seed) for seed in (3, 4))
    if case == "complex":
        a = scipy.sparse.csr_array((a.data + 1j * a.data[::-1], a.indices, a.indptr), a.shape)
        return a, b.view(np.complex64), c.view(np.complex64)
    return (a, np.asfortranarray(b), np.asfortranarray(c)) if case == "column-major" else (a, b, c)


def for_nearhop(case: str, a: Any, b: Any, c: Any) -> Methods:
    from nearhop import blas, release_cached_memory

    release_cached_memory()

    def method(matrix: Any) -> Any:
        if case == "sddmm":
            return partial(blas.sddmm, c, b.T, matrix.copy() if matrix is a else matrix)
        if case == "A A":
            return partial(blas.spgemm, matrix, matrix)
        if case == "2 A B + C / 2":
            return partial(blas.spmm, matrix, b, c.copy(), 2, 0.5)
        out = c.copy("F") if case == "column-major" else None
        return partial(blas.spmm, matrix, b, out, trans_a=case == "A' B")

    return dict(zip(OURS, map(method, (blas.prepare(a), a)), strict=True))


def torch_csr(a: Any) -> Any:
    import torch

    offsets, cols, values = map(torch.tensor, (a.indptr, a.indices, a.data))
    return torch.sparse_csr_tensor(offsets, cols, values, a.shape)


def for_torch(case: str, given: Any, *arrays: Any) -> Methods:
    import torch

    if case == "A A":
        return spgemm_contenders.for_torch(given, given, ordered=True)
    a, (b, c) = torch_csr(given), (torch.from_numpy(array).clone() for array in arrays)
    if case == "sddmm":
        return {"torch": partial(torch.sparse.sampled_addmm, a, c, b.T, beta=0, out=a.clone())}
    if case == "complex":
        return {"torch MKL": lambda: a @ b}
    transposed, by_columns = case == "A' B", case == "column-major"
    alpha, beta = (2, 0.5) if case == "2 A B + C / 2" else (1, 0)
    methods: Methods = {}
    if mkl_sparse.is_available():
        plain, kept = (mkl_sparse.Matrix.from_scipy(given) for _ in range(2))
        kept.optimize(transposed, by_columns, WIDTH)
        for name, matrix in {"MKL": plain, f"MKL {KEPT}": kept}.items():
            methods[name] = partial(matrix.update, transposed, alpha, b, beta, c.clone())
    else:
        left = a.t() if transposed else a
        methods["torch"] = partial(c.clone().addmm_, left, b, alpha=alpha, beta=beta)
    reduce = partial(torch.sparse.mm, torch_csr(given.T.tocsr()) if transposed else a, reduce="sum")
    if by_columns:
        methods["torch reduce"] = lambda: c.copy_(reduce(b.contiguous()))
    elif beta:
        methods["torch reduce"] = lambda: c.mul_(beta).add_(reduce(b), alpha=alpha)
    else:
        methods[f"torch reduce {KEPT}" if transposed else "torch reduce"] = partial(reduce, b)
    return methods


def for_scipy(case: str, a: Any, b: Any, c: Any) -> Methods:
    if case == "A A":
        return spgemm_contenders.for_scipy(a, a, ordered=True)
    if case in ("sddmm", "2 A B + C / 2"):
        return {}

    def by_columns() -> Any:
        c[...] = a @ b
        return c

    left = a.T if case == "A' B" else a
    return {"SciPy": by_columns if case == "column-major" else lambda: left @ b}


def for_graphblas(case: str, given: Any, b: Any, c: Any) -> Methods:
    import graphblas

    if case == "A A":
        return {"GraphBLAS": spgemm_contenders.for_graphblas(given, given, True)["GraphBLAS"]}
    if case not in ("A B", "A' B", "sddmm"):
        return {}
    a = graphblas.io.from_scipy_sparse(given).wait()
    right = graphblas.Matrix.from_dense(b)
    if case == "sddmm":
        left, out = graphblas.Matrix.from_dense(c), a.dup()

        def sample() -> Any:
            out.clear()
            out(a.S).update(left.mxm(right.T))
            return out.wait()

        return {"GraphBLAS": sample}
    product = graphblas.Matrix.from_dense(c)

    def multiply() -> Any:
        product[:, :] = 0  # adding to a full matrix takes its fastest kernel
        product(graphblas.binary.plus).update((a.T if case == "A' B" else a).mxm(right))
        return product.wait()

    return {"GraphBLAS": multiply}


@lru_cache(maxsize=1)
def very_sparse(pattern: str) -> tuple[Any, ...]:
    """Rows, columns and values, sorted and distinct; B in int8, its scale, and B in float16."""
    rng = np.random.default_rng(5)
    num_rows, num_cols, count = PATTERNS[pattern]
    rows, cols = (np.sort(rng.choice(SIDE, size, replace=False)) for size in (num_rows, num_cols))
    cells = np.sort(rng.choice(num_rows * num_cols, count, replace=False))
    codes, scale = (
        rng.integers(-127, 128, (SIDE, SIDE), np.int8),
        0.5 + rng.random(SIDE, np.float32),
    )
    entries = rows[cells // num_cols], cols[cells % num_cols], rng.random(count).astype(np.float16)
    return *entries, codes, scale, (codes * (scale / 127)).astype(np.float16)


def coo_for_nearhop(variant: str, *arrays: Any) -> Methods:
    from nearhop import blas

    *entries, codes, scale, b = arrays
    a = blas.Sparse.coo((SIDE, SIDE), *entries)
    b = {"int8": codes, "B transposed": np.asfortranarray(b)}.get(variant, b)

    def method(matrix: Any) -> Any:
        out = None if variant == "new result" else np.zeros((SIDE, SIDE), np.float16)
        return partial(blas.spmm_coo, matrix, b, scale, out, dtype="float16")

    return dict(zip(OURS, map(method, (blas.prepare(a), a)), strict=True))


def coo_for_torch(variant: str, *arrays: Any) -> Methods:
    import torch

    rows, cols, values, codes, scale, b = map(torch.tensor, arrays)
    a = torch.sparse_coo_tensor(torch.stack([rows, cols]), values, (SIDE, SIDE)).coalesce()
    if variant == "B transposed":
        b = b.T.contiguous().T
    factor = (scale / 127).half()

    def by_index(out: Any) -> Any:
        terms = codes[cols].half().mul_(factor) if variant == "int8" else b.index_select(0, cols)
        return out.index_add_(0, rows, terms.mul_(values[:, None]))

    def zeros() -> Any:
        return torch.zeros(SIDE, SIDE, dtype=torch.float16)

    if variant == "new result":
        return {"torch sparse": lambda: a @ b, "torch index_add": lambda: by_index(zeros())}
    out = zeros()
    return {
        "torch sparse": lambda: out.addmm_(
            a, codes.half().mul_(factor) if variant == "int8" else b
        ),
        "torch index_add": partial(by_index, zeros()),
    }


def methods(library: str, path: str, case: str) -> Methods:
    gc.collect()
    if case in VARIANTS:
        return {"nearhop": coo_for_nearhop, "torch": coo_for_torch}[library](
            case, *very_sparse(path)
        )
    set_up: dict[str, Callable[..., Methods]] = {
        "nearhop": for_nearhop,
        "torch": for_torch,
        "scipy": for_scipy,
        "graphblas": for_graphblas,
    }
    return set_up[library](case, *operands(path, case))


def digest(result: Any, path: str, case: str) -> list[float]:
    """A random projection of each of some hundred rows."""
    library = type(result).__module__.partition(".")[0]
    if case in ("A A", "sddmm"):
        if library == "torch":
            parts = result.values(), result.col_indices(), result.crow_indices()
            result = scipy.sparse.csr_array(tuple(p.numpy() for p in parts), tuple(result.shape))
        return spgemm_contenders.digest(result, path)
    array = result.to_dense() if library == "graphblas" else np.asarray(result)
    rows = (
        array[very_sparse(path)[0][::16]] if case in VARIANTS else array[:: len(array) // 500 + 1]
    )
    weights = np.random.default_rng(6).random(rows.shape[1]) * (1 + 1j)
    return [float(value) for value in (rows @ weights).real]
