"""Random walks."""

from __future__ import annotations

from numpy.typing import ArrayLike

from . import _core
from ._arrays import Array, as_count, as_indices
from ._dispatch import handle_of
from ._graph import Graph


def random_walks(
    g: Graph,
    starts: ArrayLike,
    length: int,
    seed: int = 0,
    *,
    weighted: bool = False,
    p: float = 1.0,
    q: float = 1.0,
) -> Array:
    """int32 ``[len(starts), length + 1]``: each start, and the nodes that ``length`` steps reach.

    A step follows an edge from its source to its destination. A dead end ends a walk, and the rest
    of its row is -1. The n-th walk from a node does not depend on what else is in ``starts``.

    ``weighted`` takes edges in proportion to the graph's weights. ``p`` and ``q`` are node2vec's:
    an edge back to the node before counts ``1 / p`` times, and one to a node to which that has no
    edge counts ``1 / q`` times.
    """
    where = "random_walks"
    return _core.random_walks(
        handle_of(where, g),
        as_indices(where, "starts", starts),
        as_count(where, "length", length),
        as_count(where, "seed", seed),
        bool(weighted),
        float(p),
        float(q),
    )
