from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ._arrays import Array

version: str

# A NumPy array, a DLPack capsule or None.
_Lent: TypeAlias = Any
# The calling framework's seed, its number of OpenMP threads, and its stream and memory.
_Host: TypeAlias = tuple[int | None, int, Context | None]

class Allocator:
    def __init__(self, allocate: Callable[[int], int], free: Callable[[int], Any], /) -> None: ...

class Context:
    def __init__(self, device: str, stream: int, allocator: Allocator | None, /) -> None: ...

class Graph:
    @staticmethod
    def from_edges(
        src: _Lent,
        dst: _Lent,
        num_nodes: tuple[int, int] | None,
        weight: _Lent,
        host: _Host | None,
        /,
    ) -> Graph: ...
    @staticmethod
    def from_csr(
        offsets: _Lent, src: _Lent, num_src: int, weight: _Lent, host: _Host | None, /
    ) -> Graph: ...
    @property
    def sizes(self) -> tuple[int, int, int]: ...
    @property
    def num_src(self) -> int: ...
    @property
    def is_weighted(self) -> bool: ...
    @property
    def device(self) -> str: ...
    def edges(self) -> tuple[Array, Array]: ...
    def csr(self) -> tuple[Array, Array, Array | None]: ...
    def weight(self) -> Array | None: ...
    def with_weight(self, weight: _Lent, host: _Host | None, /) -> Graph: ...
    def add_self_loops(self, weight: float, host: _Host | None, /) -> Graph: ...
    def replace_self_loops(self) -> Graph: ...
    def sorted(self) -> Graph: ...
    def transposed(self) -> Graph: ...
    def to(self, device: str, /) -> Graph: ...

class Relations:
    def __init__(self, g: Graph, edge_type: _Lent, count: int, host: _Host | None, /) -> None: ...

class Model:
    def __init__(self, path: str, /) -> None: ...
    @property
    def architecture(self) -> str: ...
    @property
    def task(self) -> str: ...
    @property
    def scaling(self) -> str: ...
    @property
    def dtype(self) -> str: ...
    def run(
        self,
        g: Graph,
        x: Graph | Array | None,
        edge_attr: Array | None,
        edge_type: Array | None,
        offsets: Array | None,
        /,
    ) -> Array: ...
    def score(
        self, z: Array | None, src: Array, dst: Array, relation: Array | None, /
    ) -> Array: ...

class Tape:
    def backward(
        self, saved: Sequence[_Lent], grads: Sequence[_Lent], host: _Host, /
    ) -> list[Any]: ...

class Call:
    def run(self, inputs: Sequence[_Lent], host: _Host | None, /) -> list[Any]: ...
    def record(
        self, inputs: Sequence[_Lent], needs_grad: Sequence[bool], host: _Host, /
    ) -> tuple[Tape, list[Any], list[Any], list[int]]: ...

# The operators and layers that _dispatch.run finds by name are not listed.
def to_numpy(capsule: Any, /) -> Array: ...
def synchronize(device_type: int, index: int, /) -> None: ...
def propagate(
    graph: Graph, message: Callable[..., Any], reduce: str, block_edges: int | None, /
) -> Call: ...
def spgemm(
    a: Graph,
    b: Graph,
    mask: Graph | None,
    complement_mask: bool,
    top_k: int | None,
    threshold: float | None,
    memory_limit: int | None,
    /,
) -> Graph: ...
def within_hops(
    graph: Graph, hops: int, self_loops: bool, memory_limit: int | None, /
) -> Graph: ...
def exact_hops(graph: Graph, hops: int, memory_limit: int | None, /) -> Graph: ...
def metapath(
    steps: list[Graph],
    top_k: int | None,
    threshold: float | None,
    self_loops: bool,
    memory_limit: int | None,
    /,
) -> Graph: ...
def ppr_diffusion(
    graph: Graph,
    alpha: float,
    top_k: int | None,
    threshold: float | None,
    tolerance: float,
    add_self_loops: bool,
    symmetric: bool,
    memory_limit: int | None,
    /,
) -> Graph: ...

class SubgraphSampler:
    def __init__(
        self,
        num_nodes: list[int],
        relations: list[tuple[Graph, int, int, list[int]]],
        replace: bool,
        disjoint: bool,
        induced: bool,
    ) -> None: ...
    def sample(
        self, seeds: list[tuple[int, Array]], seed: int, num_threads: int
    ) -> tuple[
        list[tuple[Array, Array | None, list[int]]], list[tuple[Array, Array, list[int]]]
    ]: ...

def random_walks(
    graph: Graph, starts: Array, length: int, seed: int, weighted: bool, p: float, q: float, /
) -> Array: ...
def sample_neighbors(
    graph: Graph,
    seeds: Array,
    fanouts: list[int],
    seed: int,
    weighted: bool,
    carry_weights: bool,
    edge_ids: bool,
    exclude_src: Array | None,
    exclude_dst: Array | None,
    /,
) -> tuple[list[Graph], Array, list[Array]]: ...
def run_command(arguments: list[bytes]) -> int: ...
def find_openmp(library: str, /) -> None: ...
def manual_seed(seed: int, /) -> None: ...
def devices() -> list[str]: ...
def num_threads() -> int: ...
def set_num_threads(count: int, /) -> None: ...
def simd_target() -> str: ...
def simd_targets() -> list[str]: ...
def set_simd_target(name: str, /) -> None: ...
def release_cached_memory() -> None: ...
