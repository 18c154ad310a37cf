"""Each library's ways to sample the neighbours of a batch of seeds, new ones at every call.

A sampler returns the number of edges that it drew into the seeds, which is not random.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from spmm_contenders import Inputs, Methods

Sampler = Callable[[Any], int]
# Each prepares its library's graph.
Samplers = dict[str, Callable[[], Sampler]]
NUM_BATCHES = 64


class Rows(Protocol):
    @property
    def offsets(self) -> Any: ...
    @property
    def src(self) -> Any: ...
    @property
    def size(self) -> int: ...


def for_nearhop(inputs: Rows, fanouts: list[int], weight: Any) -> Samplers:
    import nearhop as nh

    weighted = weight is not None

    def prepare() -> Sampler:
        g = nh.Graph.from_csr(inputs.offsets, inputs.src, inputs.size, weight)

        def sample(seeds: Any) -> int:
            return nh.sample_neighbors(g, seeds, fanouts, seeds[0], weighted=weighted)[-1].num_edges

        return sample

    return {"nearhop": prepare}


def dgl_graph(inputs: Rows, dtype: Any) -> Any:
    import dgl
    import torch

    offsets, src = (torch.tensor(array, dtype=dtype) for array in (inputs.offsets, inputs.src))
    return dgl.graph(("csc", (offsets, src, src[:0])), num_nodes=inputs.size)


def graphbolt_hops(inputs: Rows, fanouts: list[int], weight: Any = None) -> Callable[[Any], Any]:
    """What DGL's newer sampler does for a batch, without the pipeline that needs an old torchdata.

    Gives the nodes reached, and from the seeds outward each hop's offsets, sources and their count.
    """
    import dgl
    import torch

    folder = Path(dgl.__file__).with_name("graphbolt")
    libraries = sorted(folder.glob("libgraphbolt_pytorch_*.so"))
    release = ".".join(torch.__version__.split(".")[:2])
    torch.classes.load_library(next(str(path) for path in libraries if f"_{release}." in path.name))
    edges = None if weight is None else {"p": torch.tensor(weight)}
    g = torch.ops.graphbolt.fused_csc_sampling_graph(
        torch.tensor(inputs.offsets), torch.tensor(inputs.src), None, None, None, None, None, edges
    )

    def sample(nodes: Any) -> Any:
        hops = []
        for fanout in fanouts:
            hop = g.sample_neighbors(nodes, [fanout], False, False, False, edges and "p")
            nodes, src, _ = torch.ops.graphbolt.unique_and_compact(hop.indices, nodes[:0], nodes)
            hops.append((hop.indptr, src, len(nodes)))
        return nodes, hops

    return sample


def for_dgl(inputs: Rows, fanouts: list[int], weight: Any) -> Samplers:
    import dgl
    import torch

    def classic(dtype: Any, fused: bool) -> Sampler:
        g, prob = dgl_graph(inputs, dtype), None
        if weight is not None:
            prob = "p"
            g.edata[prob] = torch.from_numpy(weight)
        sampler = dgl.dataloading.NeighborSampler(fanouts[::-1], prob=prob, fused=fused)
        return lambda seeds: sampler.sample(g, torch.tensor(seeds, dtype=dtype))[2][-1].num_edges()

    def bolt() -> Sampler:
        hops = graphbolt_hops(inputs, fanouts, weight)
        return lambda seeds: len(hops(torch.from_numpy(seeds))[1][0][1])

    return {
        "DGL": partial(classic, torch.int32, fused=False),
        "DGL fused": partial(classic, torch.int64, fused=True),
        "GraphBolt": bolt,
    }


def pyg_hops(inputs: Rows, fanouts: list[int], weight: Any = None) -> Callable[[Any], Any]:
    """The call inside NeighborLoader. It draws once for each node, so fewer edges than we do."""
    import torch
    from pyg_lib.sampler import neighbor_sample

    offsets, src = torch.tensor(inputs.offsets), torch.tensor(inputs.src)
    by = None if weight is None else torch.tensor(weight)
    return lambda seeds: neighbor_sample(
        offsets, src, seeds, fanouts, edge_weight=by, csc=True, return_edge_id=False
    )


def can_pyg_sample() -> bool:
    from torch_geometric.typing import WITH_PYG_LIB

    return bool(WITH_PYG_LIB)


def for_pyg(inputs: Rows, fanouts: list[int], weight: Any) -> Samplers:
    import torch

    def prepare() -> Sampler:
        sample = pyg_hops(inputs, fanouts, weight)
        return lambda seeds: sample(torch.from_numpy(seeds))[5][0]

    return {"PyG": prepare} if can_pyg_sample() else {}


SAMPLERS = {"nearhop": for_nearhop, "dgl": for_dgl, "torch": for_pyg}


def surplus_edges(sample: Sampler, turns: Iterator[tuple[Any, int]]) -> int:
    seeds, expected = next(turns)
    return sample(seeds) - expected


def methods(library: str, path: str, batch: int, fanouts: list[int], weighted: bool) -> Methods:
    inputs = Inputs(path)
    rng = np.random.default_rng(6)
    batches = [rng.choice(inputs.size, batch, False).astype(np.int32) for _ in range(NUM_BATCHES)]
    weight = inputs.weight + 0.01 if weighted else None

    degrees = np.diff(inputs.offsets).clip(max=fanouts[0] if fanouts[0] >= 0 else len(inputs.src))
    cases = [(seeds, int(degrees[seeds].sum())) for seeds in batches]

    return {
        name: partial(surplus_edges, prepare(), cycle(cases))
        for name, prepare in SAMPLERS[library](inputs, fanouts, weight).items()
    }


def digest(result: int, **_: Any) -> list[float]:
    return [result]
