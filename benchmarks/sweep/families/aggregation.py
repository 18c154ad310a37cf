"""SpMM under each reducer, with each kind of weight and of features, and the quantiser."""

from functools import partial
from typing import Any

from sweep import spmm_peers
from sweep.calls import through_numpy
from sweep.feature import Call, Case, Cost, Feature, Methods, sample
from sweep.spmm_peers import Kind

LIBRARIES = ("nearhop", "torch", "pyg_lib", "dgl", "scipy")


def for_nearhop(kind: Kind, case: Case) -> Methods:
    import torch

    import nearhop as nh

    src, dst = case.inputs.edge_index
    reduce: Any = kind.reduce

    def prepare(caller: Any) -> Call:
        g = nh.Graph.from_edges(src, dst, case.inputs.num_nodes)
        call: Call = caller(lambda x, weight=None: nh.spmm(g, x, weight, reduce))
        return call

    arrays = kind.operands(case)
    if kind.dtype == "int8":
        features = {"NumPy": nh.quantize(arrays[0]), "torch": nh.quantize(torch.tensor(arrays[0]))}
        return {
            name: partial(prepare, partial(lambda x, forward: partial(forward, x), x))
            for name, x in features.items()
        }
    methods: Methods = {"torch": partial(prepare, kind.through_torch(case, arrays))}
    if kind.dtype != "bfloat16":
        methods["NumPy"] = partial(prepare, through_numpy(case, arrays, arrays[0].shape))
    return methods


def spmm_cost(kind: Kind, case: Case) -> Cost:
    nodes, edges, passes = case.inputs.num_nodes, case.inputs.num_edges, 1 + case.backward
    per_value = {"float32": 8, "bfloat16": 4, "int8": 5}[kind.dtype]
    per_edge = 4 * (1 + {"none": 0, "number": 1, "vector": case.width}[kind.weight])
    moved = per_value * nodes * case.width + per_edge * edges
    return Cost(passes * moved, passes * 2 * edges * case.width)


def spmm_feature(name: str, kind: Kind, **options: Any) -> Feature:
    peers = {library: partial(make, kind) for library, make in spmm_peers.METHODS.items()}
    methods = {"nearhop": partial(for_nearhop, kind), **peers}
    return Feature(f"spmm {name}", methods, partial(spmm_cost, kind), **options)


def sample_bfloat16(result: Any) -> list[float]:
    return sample(tuple(x.float() for x in result) if isinstance(result, tuple) else result.float())


def round_trip(library: str, case: Case) -> Methods:
    array = case.inputs.values(0, case.inputs.num_nodes, case.width)
    if library == "scipy":
        return {"NumPy by hand": lambda: partial(spmm_peers.rounded_to_int8, array)}
    import torch

    x = torch.tensor(array)
    if library == "nearhop":
        import nearhop as nh

        return {
            "NumPy": lambda: lambda: nh.dequantize(nh.quantize(array)),
            "torch": lambda: lambda: nh.dequantize(nh.quantize(x)),
        }

    def by_hand() -> Any:
        step = x.abs().amax(0).div_(127)
        return x.div(step).round_().to(torch.int8) * step

    return {"torch by hand": lambda: by_hand}


FEWER: dict[str, Any] = {"widths": (3, 47), "large_widths": ()}

FEATURES = [
    spmm_feature("sum", Kind("sum")),
    spmm_feature("max", Kind("max")),
    # On the large graph the peers take half a minute. The table "spmm" has a graph of that size.
    spmm_feature("weighted", Kind(weight="number"), large_widths=()),
    spmm_feature("int8", Kind(dtype="int8"), has_gradient=False),
    # These share their loops with those above, and so get fewer of the cases that take seconds.
    spmm_feature("mean", Kind("mean"), **FEWER),
    spmm_feature("min", Kind("min"), **FEWER),
    spmm_feature("int8 max", Kind("max", dtype="int8"), has_gradient=False, **FEWER),
    # A sum that is taken in another order may round to the next bfloat16.
    spmm_feature(
        "bfloat16", Kind(dtype="bfloat16"), digest=sample_bfloat16, tolerance=2e-2, **FEWER
    ),
    # At width 1,000, or on the large graph, the weights and their gradient take gigabytes.
    spmm_feature("vector weights", Kind(weight="vector"), **FEWER),
    Feature(
        "quantize and dequantize",
        {library: partial(round_trip, library) for library in ("nearhop", "torch", "scipy")},
        lambda case: Cost(14 * case.inputs.num_nodes * case.width),
        has_gradient=False,
        prepares=False,
    ),
]
