"""Products of graphs, and the graphs that join nodes several edges apart.

Every peer's rows may stay unsorted. The squares of the star and of the large graph have 400 million
entries or more, too many for all the workers to hold, so only the star's masked one is timed.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

import spgemm_contenders
from sweep.feature import Case, Cost, Feature, Methods
from sweep.matrices import Calls, Forms, entries_of, forms_of, graph_digest, methods_from

LIBRARIES = ("nearhop", "torch", "scipy")
MOST_ENTRIES = 1e8
PPR_TOLERANCE = 1e-4


def paths(case: Case) -> Any:
    """Of two edges, into each node."""
    a = forms_of(case.inputs).csr
    return np.add.reduceat(np.diff(a.indptr)[a.indices].astype(np.int64), a.indptr[:-1])


def for_nearhop(f: Forms) -> Calls:
    import nearhop as nh

    g = nh.Graph.from_scipy(f.csr)
    looped = nh.Graph.from_scipy(f.with_loops)
    plain = nh.Graph.from_edge_index(f.edges("by destination"), f.size)
    square = cache(lambda: nh.spgemm(g, g))
    calls: dict[str, Callable[[], Any]] = {
        "spgemm": lambda: nh.spgemm(g, g),
        "spgemm masked": lambda: nh.spgemm(looped, g, mask=g),
        "spgemm_values": lambda: (square(), nh.spgemm_values(g, g, square())),
        "metapath": lambda: nh.metapath([g, g, g]),
        "within_hops": lambda: nh.within_hops(plain, 2, self_loops=True),
        "exact_hops": lambda: nh.exact_hops(plain, 2),
        "ppr_diffusion": lambda: nh.ppr_diffusion(
            plain, tolerance=PPR_TOLERANCE, add_self_loops=False, symmetric=False
        ),
    }
    return {name: {"NumPy": call} for name, call in calls.items()}


def for_scipy(f: Forms) -> Calls:
    a, step = f.csr, f.with_loops.astype(bool)
    square = spgemm_contenders.for_scipy(a, a, ordered=False)
    return {
        "spgemm": square,
        "spgemm_values": square,
        "metapath": {"SciPy": lambda: a @ (a @ a)},
        "within_hops": {"SciPy": lambda: step @ step},
        "exact_hops": {"SciPy": lambda: step @ step > step},
    }


def for_torch(f: Forms) -> Calls:
    import graphblas
    from torch_geometric.utils import get_ppr

    from mkl_sparse import Matrix

    a, looped = (graphblas.io.from_scipy_sparse(m).wait() for m in (f.csr, f.with_loops))
    pattern = cache(lambda: a.mxm(a).new().wait())
    mkl, mkl_looped = Matrix.from_scipy(f.csr), Matrix.from_scipy(f.with_loops)
    # See spgemm_contenders on why GraphBLAS reuses its output.
    numbers, between, flags = (graphblas.Matrix(t, *f.shape) for t in (a.dtype, a.dtype, bool))
    reach = graphblas.semiring.any_pair[bool]

    def update(out: Any, product: Any, mask: Any = None) -> Any:
        out.clear()
        out(mask=mask) << product
        return out

    def ppr() -> Any:
        return get_ppr(f.tensor("by source"), 0.15, PPR_TOLERANCE, num_nodes=f.size)

    square = spgemm_contenders.for_torch(f.csr, f.csr, ordered=False)
    return {
        "spgemm": square | spgemm_contenders.for_graphblas(f.csr, f.csr, ordered=False),
        "spgemm masked": {"GraphBLAS": lambda: update(numbers, looped.mxm(a), a.S)},
        "spgemm_values": square | {"GraphBLAS": lambda: update(numbers, a.mxm(a), pattern().S)},
        "metapath": {
            "MKL": lambda: mkl.multiply(mkl.multiply(mkl, False), False),
            "GraphBLAS": lambda: update(numbers, a.mxm(update(between, a.mxm(a)))),
        },
        "within_hops": {
            "MKL": lambda: mkl_looped.multiply(mkl_looped, False),
            "GraphBLAS": lambda: update(flags, looped.mxm(looped, reach)),
        },
        "exact_hops": {"GraphBLAS": lambda: update(flags, a.mxm(a, reach), ~looped.S)},
        "ppr_diffusion": {"PyG": ppr},
    }


def own_ranks(result: Any) -> list[float]:
    """Each library stops pushing at another point, which changes these the least."""
    src, dst, weight = map(np.asarray, entries_of(result))
    return [float(rank) for rank in weight[src == dst][:: dst.max() // 101 + 1]]


def cost(case: Case) -> Cost:
    products = paths(case)
    entries = np.minimum(products, case.inputs.num_nodes).sum()
    is_masked = case.feature == "spgemm masked"
    return Cost(16 * case.inputs.num_edges + 8 * entries * (not is_masked))


def if_it_fits(calls: Callable[[Forms], Calls], case: Case) -> Methods:
    fits = np.minimum(paths(case), case.inputs.num_nodes).sum() <= MOST_ENTRIES
    return methods_from(calls)(case) if fits or case.feature == "spgemm masked" else {}


def feature(name: str, digest: Callable[[Any], list[float]]) -> Feature:
    libraries = {"nearhop": for_nearhop, "scipy": for_scipy, "torch": for_torch}
    methods = {library: partial(if_it_fits, calls) for library, calls in libraries.items()}
    return Feature(name, methods, cost, digest, False, (0,), (), prepares=False)


FEATURES = [
    *(
        feature(name, partial(graph_digest, True))
        for name in ("spgemm", "spgemm masked", "spgemm_values", "metapath")
    ),
    feature("within_hops", partial(graph_digest, False)),
    feature("exact_hops", partial(graph_digest, False)),
    feature("ppr_diffusion", own_ranks),
]
