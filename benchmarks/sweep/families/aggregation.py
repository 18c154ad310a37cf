"""SpMM under each reducer."""

from functools import partial
from typing import Any

from sweep.calls import through_numpy, through_torch
from sweep.feature import Call, Case, Cost, Feature, Methods

LIBRARIES = ("nearhop", "torch", "dgl", "scipy")


def operands(case: Case) -> tuple[list[Any], tuple[int, int]]:
    shape = (case.inputs.num_nodes, case.width)
    return [case.inputs.values(0, *shape)], shape


def for_nearhop(reduce: Any, case: Case) -> Methods:
    import nearhop as nh

    src, dst = case.inputs.edge_index

    def prepare(caller: Any) -> Call:
        g = nh.Graph.from_edges(src, dst, case.inputs.num_nodes)
        call: Call = caller(lambda x: nh.spmm(g, x, reduce=reduce))
        return call

    return {
        "NumPy": partial(prepare, through_numpy(case, *operands(case))),
        "torch": partial(prepare, through_torch(case, *operands(case))),
    }


def for_dgl(reduce: str, case: Case) -> Methods:
    import dgl
    import torch

    src, dst = torch.tensor(case.inputs.edge_index).int()
    caller = through_torch(case, *operands(case))

    def prepare() -> Call:
        g = dgl.graph((src, dst), num_nodes=case.inputs.num_nodes)
        return caller(partial(getattr(dgl.ops, f"copy_u_{reduce}"), g))

    return {"DGL": prepare}


def cost(case: Case) -> Cost:
    nodes, edges, passes = case.inputs.num_nodes, case.inputs.num_edges, 1 + case.backward
    return Cost(passes * (8 * nodes * case.width + 4 * edges), passes * 2 * edges * case.width)


FEATURES = [
    Feature(
        f"spmm {reduce}",
        {"nearhop": partial(for_nearhop, reduce), "dgl": partial(for_dgl, reduce)},
        cost,
    )
    for reduce in ("sum",)
]
