"""The rows that the indexing family groups. native/indexing.cpp makes the same."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sweep.feature import Case
from sweep.inputs import Inputs

# There is a row for each edge. Above this many values only every k-th edge has one, and k nodes
# make a group.
MOST_VALUES = 6_000_000
MOST_LARGE_VALUES = 32_000_000
RELATIONS = 8
MOST_OUTPUTS = 47


@dataclass(frozen=True)
class Groups:
    """Row i is in group index[i], of `size`. `other` is the group at its edge's other end."""

    index: Any
    other: Any
    size: int

    @property
    def rows(self) -> int:
        return len(self.index)

    @cached_property
    def lengths(self) -> Any:
        return np.bincount(self.index, minlength=self.size)

    @cached_property
    def offsets(self) -> Any:
        return np.concatenate([[0], np.cumsum(self.lengths)])


@lru_cache(maxsize=1)
def thinned(inputs: Inputs, step: int) -> tuple[Groups, Groups]:
    src, dst = (np.ascontiguousarray(ends[::step] // step) for ends in inputs.edge_index)
    size = -(-inputs.num_nodes // step)
    return Groups(dst, src, size), Groups(src, dst, size)


def step_of(case: Case) -> int:
    most = MOST_LARGE_VALUES if case.graph == "large" else MOST_VALUES
    return -(-case.inputs.num_edges * case.width // most)


def by_destination(case: Case) -> Groups:
    return thinned(case.inputs, step_of(case))[0]


def by_source(case: Case) -> Groups:
    """These are in order."""
    return thinned(case.inputs, step_of(case))[1]


def by_graph(case: Case) -> Groups:
    batch = case.inputs.batch
    return Groups(batch, None, int(batch[-1]) + 1)


def by_relation(case: Case) -> Groups:
    return Groups(by_destination(case).index % RELATIONS, None, RELATIONS)


def by_sorted_relation(case: Case) -> Groups:
    return Groups(np.repeat(np.arange(RELATIONS), by_relation(case).lengths), None, RELATIONS)


def shape_of(rows: int, width: int) -> tuple[int, ...]:
    """One column is a vector, for which peers have faster loops."""
    return (rows, width) if width > 1 else (rows,)
