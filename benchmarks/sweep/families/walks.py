"""Random walks: uniform, weighted, and with node2vec's bias."""

from functools import partial
from typing import Any

import numpy as np

from sweep.feature import Call, Case, Cost, Feature, Methods
from sweep.symmetric import spread_nodes, weights_of

LIBRARIES = ("nearhop", "pyg_lib", "dgl")
STEPS = 40


def starts_of(case: Case) -> Any:
    return spread_nodes(case, 5_000 if case.graph == "large" else 500)


def for_nearhop(weighted: bool, p: float, q: float, case: Case) -> Methods:
    import nearhop as nh

    (src, dst), starts = case.inputs.edge_index, starts_of(case)
    weight = weights_of(case.inputs) if weighted else None

    def prepare() -> Call:
        g = nh.Graph.from_edges(src, dst, case.inputs.num_nodes, weight)
        return partial(nh.random_walks, g, starts, STEPS, weighted=weighted, p=p, q=q)

    return {"NumPy": prepare}


def for_dgl(weighted: bool, p: float, q: float, case: Case) -> Methods:
    import dgl
    import torch

    weight = torch.from_numpy(weights_of(case.inputs)) if weighted else None
    edge_index, starts = torch.from_numpy(case.inputs.edge_index), torch.tensor(starts_of(case))

    def prepare(dtype: Any) -> Call:
        ends, nodes = tuple(edge_index.to(dtype)), starts.to(dtype)
        g = dgl.graph(ends, num_nodes=case.inputs.num_nodes, row_sorted=True, col_sorted=True)
        if weighted:
            g.edata["p"] = weight
        if p == q == 1:
            prob = "p" if weighted else None
            return lambda: dgl.sampling.random_walk(g, nodes, length=STEPS, prob=prob)[0]
        return lambda: dgl.sampling.node2vec_random_walk(g, nodes, p, q, STEPS)

    return {"DGL": partial(prepare, torch.int32), "DGL, 64-bit": partial(prepare, torch.int64)}


def for_pyg_lib(weighted: bool, p: float, q: float, case: Case) -> Methods:
    """Neither has weights, and pyg-lib has no bias."""
    import pyg_lib
    import torch
    import torch_cluster  # noqa: F401

    if weighted:
        return {}
    size, starts = case.inputs.num_nodes, torch.tensor(starts_of(case)).long()
    src, dst = torch.from_numpy(case.inputs.edge_index)

    def prepare(walk: Any) -> Call:
        offsets = torch._convert_indices_from_coo_to_csr(src, size)
        return lambda: walk(offsets, dst, starts, STEPS, p, q)

    methods: Methods = {
        "torch_cluster": partial(prepare, lambda *a: torch.ops.torch_cluster.random_walk(*a)[0])
    }
    if p == q == 1:
        methods["pyg_lib"] = partial(prepare, pyg_lib.sampler.random_walk)
    return methods


def digest(walks: Any) -> list[float]:
    """The shares of steps that were taken, went back and reached an odd node, to within 0.04."""
    steps, before = np.asarray(walks)[:, 2:], np.asarray(walks)[:, :-2]
    return [float(share.mean()) / 20 for share in (steps >= 0, steps == before, steps % 2)]


PREPARERS = {"nearhop": for_nearhop, "dgl": for_dgl, "pyg_lib": for_pyg_lib}
FEATURES = [
    Feature(
        name,
        {library: partial(prepare, *options) for library, prepare in PREPARERS.items()},
        lambda case: Cost(24 * STEPS * len(starts_of(case))),
        digest,
        has_gradient=False,
        widths=(0,),
        large_widths=(0,),
    )
    for name, options in {
        "random_walks": (False, 1, 1),
        "random_walks weighted": (True, 1, 1),
        # Where p is above q, torch_cluster goes back too often to be compared.
        "random_walks biased": (False, 0.5, 2),
    }.items()
]
