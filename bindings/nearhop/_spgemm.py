"""Products of graphs, and the graphs that join nodes several edges apart.

Each resulting graph has its edges ordered by ``(dst, src)``, one for each joined pair. One that
would take more than ``memory_limit`` bytes, or more than is free, raises a MemoryError that states
its size.
"""

from collections.abc import Iterable

from . import _core
from ._arrays import as_count, as_optional_count, as_real
from ._dispatch import ArrayT, features, graph_of, handle_of, run_one
from ._graph import Graph


def _pruning(
    where: str, top_k: int | None, threshold: float | None
) -> tuple[int | None, float | None]:
    return (
        as_optional_count(where, "top_k", top_k),
        None if threshold is None else as_real(where, "threshold", threshold),
    )


def _limit(where: str, memory_limit: int | None) -> int | None:
    return as_optional_count(where, "memory_limit", memory_limit)


def spgemm(
    a: Graph,
    b: Graph,
    *,
    mask: Graph | None = None,
    complement_mask: bool = False,
    top_k: int | None = None,
    threshold: float | None = None,
    memory_limit: int | None = None,
) -> Graph:
    """The matrix product: ``spmm(spgemm(a, b), x)`` equals ``spmm(a, spmm(b, x))``.

    Duplicate edges each count, and a graph without weights has ones, so two such graphs give path
    counts. The weights are float64 if either graph's are, and otherwise float32. A sum that cancels
    to zero stays stored, and NaN propagates.

    ``mask`` keeps only the pairs that it joins, or with ``complement_mask`` only the others. Then
    ``threshold`` drops weights of a smaller magnitude, and ``top_k`` keeps the largest in magnitude
    into each destination: NaN first, and among equals the lowest-numbered sources. The unpruned
    product is never stored.
    """
    where = "spgemm"
    return Graph(
        _core.spgemm(
            handle_of(where, a, "a"),
            handle_of(where, b, "b"),
            None if mask is None else handle_of(where, mask, "mask"),
            bool(complement_mask),
            *_pruning(where, top_k, threshold),
            _limit(where, memory_limit),
        )
    )


def spgemm_values(
    a: Graph,
    b: Graph,
    pattern: Graph,
    a_weight: ArrayT | None = None,
    b_weight: ArrayT | None = None,
) -> ArrayT:
    """The product's value at each edge of ``pattern``, which is typically an earlier ``spgemm``.

    This is the numeric pass alone. The weights replace the graphs' own, and with torch the result
    is differentiable in both.
    """
    where = "spgemm_values"
    graphs = [graph_of(where, g, name) for name, g in (("a", a), ("b", b), ("pattern", pattern))]
    result: ArrayT = run_one(
        where, graphs, [], *features(where, a_weight=a_weight, b_weight=b_weight)
    )
    return result


def within_hops(
    g: Graph, hops: int, *, self_loops: bool = False, memory_limit: int | None = None
) -> Graph:
    """An unweighted edge ``s -> d`` wherever the shortest path from s to d has 1 to ``hops`` edges.

    Every node gets a loop with ``self_loops``, and none without, whatever loops ``g`` has.
    """
    where = "within_hops"
    handle, count = handle_of(where, g), as_count(where, "hops", hops)
    return Graph(_core.within_hops(handle, count, bool(self_loops), _limit(where, memory_limit)))


def exact_hops(g: Graph, hops: int, *, memory_limit: int | None = None) -> Graph:
    """An unweighted edge ``s -> d`` wherever the shortest path from s to d has ``hops`` edges.

    These are the neighbourhoods of H2GCN. There are loops only if ``hops`` is 0.
    """
    where = "exact_hops"
    handle, count = handle_of(where, g), as_count(where, "hops", hops)
    return Graph(_core.exact_hops(handle, count, _limit(where, memory_limit)))


def metapath(
    steps: Iterable[Graph],
    *,
    top_k: int | None = None,
    threshold: float | None = None,
    self_loops: bool = True,
    memory_limit: int | None = None,
) -> Graph:
    """Follows an edge of each step in turn: ``metapath([f, g])`` is ``spgemm(g, f)``.

    Without ``self_loops``, paths that end where they began are left out. ``top_k`` and
    ``threshold`` then prune the result as in ``spgemm``, but not the products on the way to it.
    """
    where = "metapath"
    handles = [handle_of(where, step, f"steps[{i}]") for i, step in enumerate(steps)]
    pruning = _pruning(where, top_k, threshold)
    return Graph(_core.metapath(handles, *pruning, bool(self_loops), _limit(where, memory_limit)))


def ppr_diffusion(
    g: Graph,
    alpha: float = 0.15,
    *,
    top_k: int | None = None,
    threshold: float | None = None,
    tolerance: float = 1e-4,
    add_self_loops: bool = True,
    symmetric: bool = True,
    memory_limit: int | None = None,
) -> Graph:
    """The personalised PageRank matrix ``alpha * inv(I - (1 - alpha) * T)``, as in GDC.

    With ``A`` the graph plus a loop at each node and ``D`` its weighted in-degrees, ``T`` is
    ``D^-1/2 A D^-1/2``, or ``D^-1 A`` if not ``symmetric``. Weights must be finite and not
    negative. Each row is pruned as in ``spgemm``, and is not normalised again.

    No weight is too large. On an unweighted, undirected graph each is too small by less than
    ``tolerance`` times the larger degree at its ends. A row costs at most
    ``1 / (alpha * tolerance)`` steps beyond its own edges.
    """
    where = "ppr_diffusion"
    return Graph(
        _core.ppr_diffusion(
            handle_of(where, g),
            as_real(where, "alpha", alpha),
            *_pruning(where, top_k, threshold),
            as_real(where, "tolerance", tolerance),
            bool(add_self_loops),
            bool(symmetric),
            _limit(where, memory_limit),
        )
    )
