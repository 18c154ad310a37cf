"""Neighbour sampling."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from . import _core
from ._arrays import Array, as_count, as_indices
from ._dispatch import handle_of
from ._graph import Graph

FANOUTS = range(-(2**31), 2**31)


class Block(Graph):
    """One layer's part of a sample: a graph whose destinations are its first sources.

    Source ``i`` is node ``ids[i]`` of the graph that was sampled. If they were asked for, edge
    ``e`` is that graph's edge ``edge_ids[e]``; otherwise ``edge_ids`` is None.
    """

    __slots__ = ("edge_ids", "ids")

    def __init__(self, graph: Graph, ids: Array, edge_ids: Array | None) -> None:
        self._handle, self._sizes, self._key = graph._handle, graph._sizes, graph._key
        self.ids = ids
        self.edge_ids = edge_ids

    @property
    def dst_ids(self) -> Array:
        """The destinations' numbers in the graph that was sampled."""
        return self.ids[: self.num_dst]

    def sorted(self) -> Block:
        return self

    def to(self, device: str) -> Block:
        return Block(super().to(device), self.ids, self.edge_ids)

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (Graph(self._handle), self.ids, self.edge_ids)


def as_fanouts(where: str, fanouts: ArrayLike) -> list[int]:
    counts = as_indices(where, "fanouts", fanouts)
    values: list[int] = counts.tolist()
    if counts.ndim != 1 or not all(map(FANOUTS.__contains__, values)):
        raise ValueError(f"{where}: fanouts must be a 32-bit count for each layer, found {counts}")
    return values


def sample_neighbors(
    g: Graph,
    seeds: ArrayLike,
    fanouts: ArrayLike,
    seed: int = 0,
    *,
    weighted: bool = False,
    carry_weights: bool = False,
    edge_ids: bool = False,
    exclude: tuple[ArrayLike, ArrayLike] | None = None,
) -> list[Block]:
    """One block for each layer, in the order in which layers run.

    Takes up to ``fanouts[0]`` of the edges into each seed, then up to ``fanouts[1]`` of those into
    each node reached so far, and so on, without replacement; -1 takes all. The first block reads
    ``x[blocks[0].ids]``, and the last one's destination ``i`` is ``seeds[i]``.

    ``weighted`` draws in proportion to the graph's weights. ``carry_weights`` gives the blocks
    those weights, scaled so that their sums are unbiased. ``exclude`` is ``(src, dst)``: pairs
    whose edges are left out.
    """
    where = "sample_neighbors"
    src, dst = (
        (None, None) if exclude is None else (as_indices(where, "exclude", e) for e in exclude)
    )
    handles, nodes, edges = _core.sample_neighbors(
        handle_of(where, g),
        as_indices(where, "seeds", seeds),
        as_fanouts(where, fanouts),
        as_count(where, "seed", seed),
        bool(weighted),
        bool(carry_weights),
        bool(edge_ids),
        src,
        dst,
    )
    return [
        Block(Graph(handle), nodes[: handle.num_src], edges[layer] if edges else None)
        for layer, handle in enumerate(handles)
    ]
