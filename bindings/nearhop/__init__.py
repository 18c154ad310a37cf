"""Fast message passing on graphs, over NumPy arrays."""

from ._core import (
    devices,
    num_threads,
    release_cached_memory,
    set_num_threads,
    set_simd_target,
    simd_target,
    simd_targets,
)
from ._core import version as __version__
from ._graph import Graph
from ._ops import spmm

__all__ = [
    "Graph",
    "__version__",
    "devices",
    "num_threads",
    "release_cached_memory",
    "set_num_threads",
    "set_simd_target",
    "simd_target",
    "simd_targets",
    "spmm",
]
