"""Each library's way to take random walks, from the same starts."""

from functools import partial
from typing import Any

import numpy as np

from spmm_contenders import Inputs, Methods

STEPS = 80


def for_nearhop(inputs: Inputs, starts: Any, weight: Any, p: float, q: float) -> Methods:
    import nearhop as nh

    g = nh.Graph.from_csr(inputs.offsets, inputs.src, inputs.size, weight)
    weighted = weight is not None
    return {"nearhop": partial(nh.random_walks, g, starts, STEPS, weighted=weighted, p=p, q=q)}


def for_dgl(inputs: Inputs, starts: Any, weight: Any, p: float, q: float) -> Methods:
    import dgl
    import torch

    dst = np.repeat(np.arange(inputs.size), np.diff(inputs.offsets))
    order = np.argsort(inputs.src, kind="stable")

    def method(dtype: Any) -> Any:
        ends = [torch.tensor(array[order], dtype=dtype) for array in (inputs.src, dst)]
        g = dgl.graph(tuple(ends), num_nodes=inputs.size, row_sorted=True, col_sorted=True)
        g.create_formats_()
        prob = None
        if weight is not None:
            prob = "p"
            g.edata[prob] = torch.tensor(weight[order])
        nodes = torch.tensor(starts, dtype=dtype)
        if p == q == 1:
            return lambda: dgl.sampling.random_walk(g, nodes, length=STEPS, prob=prob)[0]
        return lambda: dgl.sampling.node2vec_random_walk(g, nodes, p, q, STEPS, prob=prob)

    return {"DGL": method(torch.int32), "DGL, 64-bit": method(torch.int64)}


def methods(library: str, path: str, count: int, weighted: bool, p: float, q: float) -> Methods:
    inputs = Inputs(path)
    rng = np.random.default_rng(0)
    starts = rng.integers(inputs.size, size=count)
    weight = rng.random(len(inputs.src), np.float32) + 0.1 if weighted else None
    return {"nearhop": for_nearhop, "dgl": for_dgl}[library](inputs, starts, weight, p, q)


def digest(walks: Any, **_: Any) -> list[float]:
    """The shares of steps that were taken and that went back, scaled to the comparison's tolerance.

    Walks are random, so they can only agree in such statistics: here, to within 0.02.
    """
    walks = np.asarray(walks)
    taken = walks[:, 2:] >= 0
    went_back = taken & (walks[:, 2:] == walks[:, :-2])
    return [float(share.mean()) / 20 for share in (taken, went_back)]
