"""Building graphs and transforming them.

A peer that is told the order of a list may trust it, and keep the caller's arrays. PyG's layers
take a plain list of edges, so its transforms need make no rows. Peers that need a comparison sort
take seconds on the large graph, and are left off it.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from sweep.feature import Call, Case, Cost, Feature
from sweep.matrices import Calls, Forms, graph_digest, methods_from

LIBRARIES = ("nearhop", "torch", "pyg_lib", "dgl", "scipy")
ORDERS = ("by destination", "by source", "shuffled")


def every_other(f: Forms) -> Any:
    return np.arange(0, f.size, 2)


def builds(name: str, build: Callable[[str], Any], orders: Any = ORDERS) -> dict[str, Any]:
    return {f"from_edges {order}": {name: partial(build, order)} for order in orders}


def for_nearhop(f: Forms) -> Calls:
    import nearhop as nh

    arrays = cache(lambda order: tuple(f.edges(order)))
    tensors = cache(lambda order: tuple(f.tensor(order)))

    def build(ends: Callable[[str], Any], order: str) -> nh.Graph:
        src, dst = ends(order)
        return nh.Graph.from_edges(src, dst, f.size)

    held = cache(lambda: nh.Graph.from_scipy(f.csr))
    calls = {
        f"from_edges {order}": {
            "NumPy": partial(build, arrays, order),
            "torch": partial(build, tensors, order),
        }
        for order in ORDERS
    }
    return calls | {
        "from_edges and transposed": {"NumPy": lambda: build(arrays, "one way").transposed()},
        "from_scipy": {"NumPy": lambda: nh.Graph.from_scipy(f.csr)},
        "edges": {"NumPy": lambda: list(held().edges())},
        "to_scipy": {"NumPy": lambda: held().to_scipy()},
    }


def for_scipy(f: Forms) -> Calls:
    from scipy import sparse

    ones, nodes = np.ones(f.inputs.num_edges, np.float32), every_other(f)
    matrix, eye = cache(f.matrix), sparse.eye_array(f.size, dtype=np.float32, format="csr")

    def build(order: str) -> Any:
        src, dst = f.edges(order, "int32")
        entries = sparse.coo_array((ones[: len(src)], (dst, src)), f.shape)
        entries.has_canonical_format = True
        return entries.tocsr()

    def merged() -> Any:
        copy = matrix("repeated").copy()
        copy.has_sorted_indices = True
        copy.sum_duplicates()
        return copy

    def without_loops() -> Any:
        a = matrix("looped")
        rows = np.repeat(np.arange(f.size, dtype=np.int32), np.diff(a.indptr))
        copy = sparse.csr_array((a.indices != rows, a.indices.copy(), a.indptr.copy()), f.shape)
        copy.eliminate_zeros()
        return copy

    def normalized() -> Any:
        a = matrix("by source") + eye
        degrees = np.diff(a.indptr)
        scale = degrees.astype(np.float32) ** -0.5
        a.data = scale.repeat(degrees) * scale.take(a.indices)
        return a

    calls: dict[str, Call] = {
        "from_edges and transposed": lambda: build("one way").tocsc().T,
        "edges": lambda: f.csr.tocoo(copy=True),
        "add_self_loops": lambda: matrix("by source") + eye,
        "remove_self_loops": without_loops,
        "merge_duplicates": merged,
        "to_undirected": lambda: matrix("one way").maximum(matrix("one way").T),
        "subgraph": lambda: matrix("by source")[nodes][:, nodes],
        "gcn_normalize": normalized,
    }
    return builds("SciPy", build) | {name: {"SciPy": call} for name, call in calls.items()}


def for_pyg(f: Forms) -> Calls:
    import graphblas
    import torch
    from torch_geometric import EdgeIndex, utils
    from torch_geometric.nn.conv.gcn_conv import gcn_norm

    edges, nodes, size = cache(f.tensor), torch.from_numpy(every_other(f)), f.size
    matrix = cache(lambda: graphblas.io.from_scipy_sparse(f.csr))

    def build(order: str) -> Any:
        known = {"by source": "row", "by destination": "col"}.get(order)
        index = EdgeIndex(edges(order), sparse_size=f.shape, sort_order=known)
        index = index if known else index.sort_by("col")[0]
        index.get_csc()
        return index

    calls: dict[str, Call] = {
        "add_self_loops": lambda: utils.add_self_loops(edges("by source"), num_nodes=size),
        "remove_self_loops": lambda: utils.remove_self_loops(edges("looped")),
        "merge_duplicates": lambda: utils.coalesce(
            edges("repeated"), num_nodes=size, is_sorted=True, sort_by_row=False
        ),
        "subgraph": lambda: utils.subgraph(
            nodes, edges("by source"), relabel_nodes=True, num_nodes=size
        ),
        "gcn_normalize": lambda: gcn_norm(edges("by source"), num_nodes=size),
    }
    if not f.is_large:
        calls["to_undirected"] = lambda: utils.to_undirected(edges("one way"), num_nodes=size)
    return {
        **builds("PyG", build, ORDERS[:1] if f.is_large else ORDERS),
        **{name: {"PyG": call} for name, call in calls.items()},
        "from_scipy": {"GraphBLAS": lambda: graphblas.io.from_scipy_sparse(f.csr)},
        "to_scipy": {"GraphBLAS": lambda: graphblas.io.to_scipy_sparse(matrix())},
    }


def for_torch_sparse(f: Forms) -> Calls:
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_sparse import SparseTensor

    ends = cache(lambda order: tuple(f.tensor(order)))

    def build(order: str) -> Any:
        src, dst = ends(order)
        is_sorted = order == "by destination"
        a = SparseTensor(dst, None, src, sparse_sizes=f.shape, is_sorted=is_sorted, trust_data=True)
        a.storage.rowptr()
        return a

    held = cache(build)
    calls: dict[str, Call] = {
        "from_edges and transposed": lambda: build("one way").t(),
        "merge_duplicates": lambda: held("repeated").coalesce(),
        "remove_self_loops": lambda: held("looped").remove_diag(),
        "add_self_loops": lambda: held("by source").set_diag(),
        "to_undirected": lambda: held("one way").to_symmetric(),
        "gcn_normalize": lambda: gcn_norm(held("by source")),
    }
    if f.is_large:
        return builds("torch_sparse", build, ORDERS[:1])
    return builds("torch_sparse", build) | {k: {"torch_sparse": v} for k, v in calls.items()}


def for_dgl(f: Forms) -> Calls:
    import dgl
    import torch

    ends = cache(lambda order: tuple(f.tensor(order, "int32")))
    nodes = torch.from_numpy(every_other(f)).int()

    def with_rows(g: Any) -> Any:
        g.adj_tensors("csc")
        return g

    def build(order: str) -> Any:
        known = order == "by source"
        return with_rows(
            dgl.graph(ends(order), num_nodes=f.size, row_sorted=known, col_sorted=known)
        )

    held = cache(build)
    calls: dict[str, Call] = {
        "from_edges and transposed": lambda: with_rows(dgl.reverse(build("one way"))),
        "mirror": lambda: with_rows(dgl.add_reverse_edges(held("one way"))),
        "subgraph": lambda: with_rows(dgl.node_subgraph(held("by source"), nodes, store_ids=False)),
    }
    return builds("DGL", build) | {name: {"DGL": call} for name, call in calls.items()}


METHODS = {
    "nearhop": methods_from(for_nearhop),
    "scipy": methods_from(for_scipy),
    "torch": methods_from(for_pyg),
    "pyg_lib": methods_from(for_torch_sparse),
    "dgl": methods_from(for_dgl),
}


def feature(name: str, bytes_per_edge: int, on_large: bool = False) -> Feature:
    def cost(case: Case) -> Cost:
        return Cost(bytes_per_edge * case.inputs.num_edges + 16 * case.inputs.num_nodes)

    digest = partial(graph_digest, name in ("from_scipy", "gcn_normalize"))
    return Feature(name, METHODS, cost, digest, False, (0,), (0,) * on_large, prepares=False)


FEATURES = [
    feature("from_edges by destination", 20, on_large=True),
    feature("from_edges by source", 24, on_large=True),
    feature("from_edges shuffled", 24, on_large=True),
    feature("from_edges and transposed", 18, on_large=True),
    feature("from_scipy", 16, on_large=True),
    feature("to_scipy", 16),
    feature("edges", 16),
    feature("add_self_loops", 16, on_large=True),
    feature("remove_self_loops", 14),
    feature("merge_duplicates", 9),
    feature("mirror", 12),
    feature("to_undirected", 6),
    feature("subgraph", 6),
    feature("gcn_normalize", 12),
]
