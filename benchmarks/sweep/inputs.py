"""The sweep's graphs and values. Every worker reads the same ones from a folder."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

# A prime, so that no two rows of an operand are alike.
POOL_SIZE = 1_000_003
POOL_STRIDE = 7_919

# One end of each undirected edge, its other end, and for each node the graph that it is in.
Pairs = tuple[Any, Any, Any]


def tiny() -> Pairs:
    first, second = np.triu_indices(30, 1)
    chosen = np.random.default_rng(0).choice(len(first), 60, replace=False)
    return first[chosen], second[chosen], np.zeros(30)


def star() -> Pairs:
    leaves = np.arange(1, 20_000)
    return np.zeros_like(leaves), leaves, np.zeros(20_000)


def grid() -> Pairs:
    nodes = np.arange(140 * 140).reshape(140, 140)
    first = np.concatenate([nodes[:, :-1].ravel(), nodes[:-1].ravel()])
    second = np.concatenate([nodes[:, 1:].ravel(), nodes[1:].ravel()])
    return first, second, np.zeros(nodes.size)


def bipartite() -> Pairs:
    left, right = np.divmod(np.arange(150 * 400), 400)
    return left, 150 + right, np.zeros(550)


def molecules() -> Pairs:
    """256 branched chains of 10 to 40 atoms, with a ring of six for about every ten."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(10, 41, 256)
    batch = np.repeat(np.arange(len(sizes)), sizes)
    atoms = np.arange(len(batch))
    place = atoms - (np.cumsum(sizes) - sizes)[batch]
    bonded = atoms[place > 0]
    back = np.minimum(rng.choice([1, 1, 1, 2, 3], len(bonded)), place[bonded])
    closing = atoms[(place >= 5) & (rng.random(len(atoms)) < 0.12)]
    return np.concatenate([bonded, closing]), np.concatenate([bonded - back, closing - 5]), batch


def large() -> Pairs:
    """30 million stored edges, with skewed degrees and no communities."""
    rng = np.random.default_rng(0)
    size, pairs = 400_000, 15_010_000
    first = rng.permutation(size)[(size * rng.random(pairs) ** 2).astype(np.int64)]
    return first, (first + rng.integers(1, size, pairs)) % size, np.zeros(size)


GRAPHS: dict[str, Callable[[], Pairs]] = {
    make.__name__: make for make in (tiny, molecules, star, grid, bipartite, large)
}


def write_inputs(folder: Path, name: str) -> None:
    """Each edge goes both ways, once. They are sorted by source, as PyG's data sets have them."""
    if (folder / f"{name}.npz").exists():
        return
    first, second, batch = GRAPHS[name]()
    size = len(batch)
    keys = np.sort(np.concatenate([first * size + second, second * size + first]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    edge_index = np.stack(np.divmod(keys, size))
    pool = np.random.default_rng(1).random(POOL_SIZE, np.float32) - 0.5
    np.savez(folder / f"{name}.npz", edge_index=edge_index, batch=batch.astype("i8"), pool=pool)


class Inputs:
    def __init__(self, folder: str, name: str) -> None:
        self.folder = Path(folder)
        self.arrays = np.load(self.folder / f"{name}.npz")
        self.batch, self.pool = self.arrays["batch"], self.arrays["pool"]
        self.num_nodes = len(self.batch)

    @cached_property
    def edge_index(self) -> Any:
        """Sources and destinations, as int64."""
        return self.arrays["edge_index"]

    @cached_property
    def num_edges(self) -> int:
        return int(self.edge_index.shape[1])

    def values(self, number: int, *shape: int) -> Any:
        """Operand `number` of a case, in float32 between -0.5 and 0.5. C++ makes the same."""
        start, size = number * POOL_STRIDE, int(np.prod(shape))
        if start + size <= POOL_SIZE:
            return self.pool[start : start + size].reshape(shape).copy()
        return np.resize(np.roll(self.pool, -start), shape)


@lru_cache(maxsize=1)
def load_inputs(folder: str, name: str) -> Inputs:
    return Inputs(folder, name)
