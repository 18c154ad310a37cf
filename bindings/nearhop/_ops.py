"""Operators on NumPy arrays."""

from typing import Literal

from numpy.typing import ArrayLike

from . import _core
from ._arrays import Array, as_count, as_features, as_weights
from ._graph import Graph


def spmm(
    g: Graph,
    x: ArrayLike,
    weight: ArrayLike | None = None,
    reduce: Literal["sum", "mean", "max", "min"] = "sum",
    *,
    feature_tile: int | None = None,
    source_block: int | None = None,
    schedule: bool | None = None,
) -> Array:
    """For each destination, reduces ``weight[e] * x[src]`` over the edges ``e`` that enter it.

    ``x`` is float32 or float64 with a row per source, and is read in place if each row is
    contiguous. ``weight`` has a value per edge, in the graph's edge order, and replaces the graph's
    own. A node with no edges gets 0, and NaN propagates.

    The keyword arguments override how the caches are used: columns per pass, sources per block, and
    whether rows are visited by community. They never change the result.
    """
    if not isinstance(g, Graph):
        raise TypeError(f"spmm: g must be a nearhop.Graph, found {type(g).__name__}")
    features = as_features("spmm", "x", x)
    weights = as_weights("spmm", weight, features.dtype)
    tile = None if feature_tile is None else as_count("spmm", "feature_tile", feature_tile)
    block = None if source_block is None else as_count("spmm", "source_block", source_block)
    return _core.spmm(g._handle, features, weights, str(reduce), tile, block, schedule)
