"""Each library's ways to square a sparse matrix, set up as well as we know how.

A case is a `path`, whether the result's rows must be `ordered`, and the `peer` library. It may add
a `stride` that samples the rows of the left factor, or name the `only` method of the peer's to use.
"""

import ctypes
import gc
import time
from functools import lru_cache, partial
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

import mkl_sparse
from spmm_contenders import Methods


@lru_cache(maxsize=2)
def factors(path: str, stride: int = 1) -> tuple[Any, Any]:
    """A and A, or A and its transpose if it is not square, with 32-bit indices.

    A matrix keeps its own float64 values. A graph gets random float32 weights.
    """
    if path.endswith(".mtx"):
        a = scipy.sparse.csr_array(scipy.io.mmread(path))
    else:
        arrays = np.load(path)
        offsets, src = arrays["offsets"], arrays["src"]
        shape = (len(offsets) - 1,) * 2
        a = scipy.sparse.csr_array((np.ones(len(src), np.float32), src, offsets), shape)
    if np.all(a.data == 1):
        a.data = 0.5 + np.random.default_rng(1).random(a.nnz, np.float32)
    pair = a[::stride], (a if a.shape[0] == a.shape[1] else a.T.tocsr())
    for matrix in pair:
        matrix.sort_indices()
        matrix.indptr, matrix.indices = matrix.indptr.astype("i4"), matrix.indices.astype("i4")
    return pair


def for_nearhop(a: Any, b: Any) -> Methods:
    import nearhop as nh

    nh.release_cached_memory()
    return {"nearhop": partial(nh.spgemm, nh.Graph.from_scipy(a), nh.Graph.from_scipy(b))}


def for_scipy(a: Any, b: Any, ordered: bool) -> Methods:
    if not ordered:
        return {"SciPy": lambda: a @ b}

    def sort_in_place() -> Any:
        product = a @ b
        product.sort_indices()
        return product

    a_columns, b_columns = a.tocsc(), b.tocsc()

    def sort_by_converting() -> Any:
        product = a_columns @ b_columns
        return product.tocsr()

    return {"SciPy": sort_in_place, "SciPy by columns": sort_by_converting}


def for_torch(a: Any, b: Any, ordered: bool) -> Methods:
    if mkl_sparse.is_available():
        first, second = map(mkl_sparse.Matrix.from_scipy, (a, b))
        return {"MKL": partial(first.multiply, second, ordered)}
    import torch

    def tensor_of(matrix: Any) -> Any:
        offsets, src, values = map(torch.tensor, (matrix.indptr, matrix.indices, matrix.data))
        return torch.sparse_csr_tensor(offsets, src, values, matrix.shape)

    left, right = tensor_of(a), tensor_of(b)

    def multiply() -> Any:
        product = left @ right
        parts = product.values(), product.col_indices(), product.crow_indices()
        view = scipy.sparse.csr_array(tuple(part.numpy() for part in parts), tuple(product.shape))
        if ordered:
            view.sort_indices()
        return view

    return {"torch": multiply}


def for_graphblas(a: Any, b: Any, ordered: bool) -> Methods:
    import graphblas

    left, right = (graphblas.io.from_scipy_sparse(matrix).wait() for matrix in (a, b))

    # A new Matrix is part of a reference cycle, so it would hold its memory until the next garbage
    # collection, and every call would pay for fresh pages.
    product = graphblas.Matrix(left.dtype, left.nrows, right.ncols)

    def multiply(**options: Any) -> Any:
        product.clear()
        product.update(left.mxm(right), **options)
        # Until it is waited for, a product's rows are left jumbled.
        return product.wait() if ordered else product

    return {
        "GraphBLAS": multiply,
        "GraphBLAS Gustavson": partial(multiply, axb_method="gustavson"),
        "GraphBLAS hash": partial(multiply, axb_method="hash"),
    }


# Each peer's worker, and its set-up.
PEERS = {
    "torch": ("torch", for_torch),
    "GraphBLAS": ("torch", for_graphblas),
    "SciPy": ("scipy", for_scipy),
}


def methods(
    library: str, path: str, ordered: bool, peer: str, stride: int = 1, only: str | None = None
) -> Methods:
    # The warm allocator still holds the last case's product, and all workers' would not fit.
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    if library == "nearhop":
        return for_nearhop(*factors(path, stride))
    worker, set_up = PEERS[peer]
    if library != worker:
        return {}
    # torch and GraphBLAS each bring an OpenMP runtime, whose idle threads spin for a while and
    # would slow the other. So a case has one peer, and waits for the last one's to fall asleep.
    time.sleep(0.3)
    found = set_up(*factors(path, stride), ordered)
    return found if only is None else {only: found[only]}


def digest(result: Any, path: str, stride: int = 1, **_: Any) -> list[float]:
    """A random projection of each of about 500 rows, spread evenly."""
    b = factors(path, stride)[1]
    x = np.random.default_rng(2).random(b.shape[1]).astype(b.dtype)
    library = type(result).__module__.partition(".")[0]
    if library == "nearhop":
        import nearhop as nh

        projected = nh.spmm(result, x)
    elif library == "graphblas":
        import graphblas

        projected = result.mxv(graphblas.Vector.from_dense(x)).new().to_dense(fill_value=0)
    else:
        projected = (result.view_in_scipy() if library == "mkl_sparse" else result) @ x
    return [float(value) for value in projected[:: len(projected) // 500 + 1]]
