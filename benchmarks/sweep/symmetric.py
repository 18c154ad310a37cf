"""The sweep's graphs as samplers take them. native/sampling.cpp makes the same."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from sweep.feature import Case
from sweep.inputs import Inputs

# A prime above any batch, so that the nodes of one differ.
NODE_STRIDE = 7_919


@dataclass(frozen=True)
class Rows:
    """Compressed rows. Each edge goes both ways, so they list a node's edges in and out."""

    offsets: Any
    src: Any
    size: int


@lru_cache(maxsize=1)
def rows_of(inputs: Inputs) -> Rows:
    first, second = inputs.edge_index
    offsets = np.searchsorted(first, np.arange(inputs.num_nodes + 1))
    return Rows(offsets.astype(np.int32), second.astype(np.int32), inputs.num_nodes)


def weights_of(inputs: Inputs) -> Any:
    """4 where the second end is odd, and otherwise 1."""
    return np.array([1, 4], np.float32)[rows_of(inputs).src & 1]


def spread_nodes(case: Case, count: int) -> Any:
    return (np.arange(count) * NODE_STRIDE % case.inputs.num_nodes).astype(np.int32)
