"""Fast message passing on graphs, over NumPy arrays and torch tensors."""

from . import blas
from ._arrays import Quantized
from ._attention import attention, gat_attention, gatv2_attention
from ._core import (
    devices,
    manual_seed,
    num_threads,
    set_num_threads,
    set_simd_target,
    simd_target,
    simd_targets,
)
from ._core import version as __version__
from ._embed import IdVectors, embed, read_embedding
from ._evaluate import evaluate
from ._graph import Graph
from ._index import (
    gather,
    relation_matmul,
    scatter,
    scatter_softmax,
    segment_matmul,
    segment_reduce,
    segment_softmax,
)
from ._input import NamedGraph, read_graph, save_graph
from ._memory import release_cached_memory
from ._native import api as _native_api
from ._native.api import *  # noqa: F403
from ._ops import edge_softmax, gcn_weights, propagate, sddmm, spmm
from ._quantize import dequantize, quantize
from ._sampling import Block, sample_neighbors
from ._spgemm import exact_hops, metapath, ppr_diffusion, spgemm, spgemm_values, within_hops
from ._walks import random_walks

__all__ = [
    "Block",
    "Graph",
    "IdVectors",
    "NamedGraph",
    "Quantized",
    "__version__",
    "attention",
    "blas",
    "dequantize",
    "devices",
    "edge_softmax",
    "embed",
    "evaluate",
    "exact_hops",
    "gat_attention",
    "gather",
    "gatv2_attention",
    "gcn_weights",
    "manual_seed",
    "metapath",
    "num_threads",
    "ppr_diffusion",
    "propagate",
    "quantize",
    "random_walks",
    "read_embedding",
    "read_graph",
    "relation_matmul",
    "release_cached_memory",
    "sample_neighbors",
    "save_graph",
    "scatter",
    "scatter_softmax",
    "sddmm",
    "segment_matmul",
    "segment_reduce",
    "segment_softmax",
    "set_num_threads",
    "set_simd_target",
    "simd_target",
    "simd_targets",
    "spgemm",
    "spgemm_values",
    "spmm",
    "within_hops",
]
__all__ += _native_api.__all__
