"""The sparse BLAS calls, on the caller's own arrays: nobody prepares anything."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import scipy.sparse

import mkl_sparse
import spgemm_contenders
from blas_contenders import torch_csr
from sweep.feature import Call, Case, Cost, Feature, Methods, sample
from sweep.inputs import Inputs

LIBRARIES = ("nearhop", "torch", "scipy")

Calls = dict[str, Call]


@lru_cache(maxsize=1)
def matrix_of(inputs: Inputs) -> Any:
    """Its rows are the sources, by which the edges are sorted."""
    src, dst = inputs.edge_index
    offsets = np.searchsorted(src, np.arange(inputs.num_nodes + 1))
    parts = inputs.values(1, inputs.num_edges), dst.astype("i4"), offsets.astype("i4")
    return scipy.sparse.csr_array(parts, (inputs.num_nodes,) * 2)


def dense(case: Case, number: int) -> Any:
    return case.inputs.values(number, case.inputs.num_nodes, case.width)


def in_torch(a: Any, *arrays: Any) -> list[Any]:
    import torch

    matrix = torch_csr(a.tocsr())
    return [matrix.to_sparse_coo() if a.format == "coo" else matrix, *map(torch.tensor, arrays)]


def ours(call: Callable[..., Any], *operands: Any) -> Calls:
    return {"NumPy": partial(call, *operands), "torch": partial(call, *in_torch(*operands))}


def spmm(transposed: bool, library: str, case: Case) -> Calls:
    a, b = matrix_of(case.inputs), dense(case, 0)
    if library == "nearhop":
        from nearhop import blas

        return ours(partial(blas.spmm, trans_a=transposed), a, b)
    if library == "scipy":
        return {"SciPy": partial((a.T if transposed else a).__matmul__, b)}
    import torch

    matrix, x = in_torch(a, b)
    calls: Calls = {}
    if mkl_sparse.is_available():
        handle = mkl_sparse.Matrix.from_scipy(a)
        calls["MKL"] = partial(handle.update, transposed, 1, x, 0, torch.empty_like(x))
    if not transposed:
        calls["torch reduce"] = partial(torch.sparse.mm, matrix, x, "sum")
    return calls or {"torch CSC": partial(torch.matmul, matrix.t(), x)}


def spmm_coo(library: str, case: Case) -> Calls:
    a, b = matrix_of(case.inputs).tocoo(), dense(case, 0)
    if library == "nearhop":
        from nearhop import blas

        return ours(blas.spmm_coo, a, b)
    matrix, x = (a, b) if library == "scipy" else in_torch(a, b)
    return {f"{library} COO": lambda: matrix @ x}


def sddmm(library: str, case: Case) -> Calls:
    operands = matrix_of(case.inputs).copy(), dense(case, 0), dense(case, 2)
    if library == "nearhop":
        from nearhop import blas

        return ours(lambda c, a, b: blas.sddmm(a, b, c, trans_b=True), *operands)
    if library == "scipy":
        return {}
    import torch

    c, a, b = in_torch(*operands)
    return {"sampled_addmm": partial(torch.sparse.sampled_addmm, c, a, b.T, beta=0, out=c.clone())}


def spgemm(library: str, case: Case) -> Calls:
    a = matrix_of(case.inputs)
    if case.graph == "star":  # its square has 400 million entries
        return {}
    if library == "nearhop":
        from nearhop import blas

        return ours(lambda matrix: blas.spgemm(matrix, matrix), a)
    if library == "scipy":
        return spgemm_contenders.for_scipy(a, a, ordered=True)
    if not mkl_sparse.is_available():
        return {}
    handle = mkl_sparse.Matrix.from_scipy(a)
    return {"MKL": partial(handle.multiply, handle, ordered=True)}


def stored_values(result: Any) -> list[float]:
    if isinstance(result, mkl_sparse.Matrix):
        return sample(result.view_in_scipy().data)
    return sample(result.data if scipy.sparse.issparse(result) else result.values())


def cost(case: Case) -> Cost:
    nodes, edges = case.inputs.num_nodes, case.inputs.num_edges
    return Cost(8 * nodes * case.width + 8 * edges, 2 * edges * case.width)


def feature(name: str, calls: Callable[[str, Case], Calls], **options: Any) -> Feature:
    def methods(library: str, case: Case) -> Methods:
        return {name: partial(lambda c: c, call) for name, call in calls(library, case).items()}

    by_library = {library: partial(methods, library) for library in LIBRARIES}
    return Feature(f"blas.{name}", by_library, cost, has_gradient=False, prepares=False, **options)


FEATURES = [
    feature("spmm", partial(spmm, False)),
    feature("spmm transposed", partial(spmm, True)),
    # It is meant for few entries.
    feature("spmm_coo", spmm_coo, large_widths=()),
    feature("sddmm", sddmm, digest=stored_values),
    # The square of the large graph has billions of entries.
    feature("spgemm", spgemm, digest=stored_values, widths=(0,), large_widths=()),
]
