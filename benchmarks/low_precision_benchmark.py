"""SpMM, SDDMM and attention on 16-bit and 8-bit features, beside our own float32."""

import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import nearhop as nh
from spmm_contenders import Inputs
from suite import Suite
from tables import milliseconds, print_table

WIDTHS = (128, 256)
# The features of a graph with fewer nodes stay in cache, whatever their type.
LEAST_NODES = 50_000
ROUNDS = 3
TURN_SECONDS = 0.04
HEADS = 4
# Of a result's error, as a share of its norm.
TOLERANCE = 0.02

Calls = Mapping[str, Callable[[], Any]]
Times = dict[str, float]


def aligned(x: Any, dtype: Any) -> Any:
    """A torch tensor on cache lines and, as NumPy's and the engine's memory is, on huge pages."""
    import torch

    size = x.numel() * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return torch.from_numpy(memory[start : start + size]).view(dtype).view(x.shape).copy_(x)


def in_each_type(x: Any) -> dict[str, Any]:
    import torch

    return {name: aligned(x, getattr(torch, name)) for name in ("float32", "float16", "bfloat16")}


def seconds_of(call: Callable[[], Any]) -> float:
    start, count = time.perf_counter(), 0
    while count == 0 or time.perf_counter() - start < TURN_SECONDS:
        call()
        count += 1
    return (time.perf_counter() - start) / count


def by_turns(calls: Calls) -> Times:
    """Median times, once each result is seen to be near the first."""
    samples = {name: call()[::97].double() for name, call in calls.items()}
    expected = samples["float32"]
    for name, sample in samples.items():
        if not (sample - expected).norm() <= TOLERANCE * expected.norm():
            raise AssertionError(f"{name} gives other results than float32")
    rounds = [{name: seconds_of(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in calls}


def spmm_calls(g: nh.Graph, features: Mapping[str, Any], quantized: Any, message: Any) -> Calls:
    spmm = partial(nh.spmm, g, message=message)
    return {
        **{name: partial(spmm, x) for name, x in features.items()},
        "int8": partial(spmm, quantized),
    }


def edge_calls(g: nh.Graph, features: Mapping[str, Any]) -> dict[str, Calls]:
    heads = {name: x.view(len(x), HEADS, -1) for name, x in features.items()}
    scores = features["float32"][:, :HEADS].contiguous()
    return {
        "SDDMM dot": {name: partial(nh.sddmm, g, x, x) for name, x in features.items()},
        f"Attention, {HEADS} heads": {
            name: partial(nh.attention, g, x, x, x) for name, x in heads.items()
        },
        f"GAT attention, {HEADS} heads": {
            name: partial(nh.gat_attention, g, scores, scores, x) for name, x in heads.items()
        },
    }


def mean_ratios(cases: Sequence[Times]) -> list[str]:
    return [
        f"**{statistics.geometric_mean(case['float32'] / case[name] for case in cases):.2f}x**"
        for name in list(cases[0])[1:]
    ]


def print_ratios(title: str, cases: Mapping[str, Times]) -> None:
    rows = [
        [case, milliseconds(first), *(f"{first / other:.2f}x" for other in others)]
        for case, (first, *others) in ((case, times.values()) for case, times in cases.items())
    ]
    names = list(next(iter(cases.values())))
    rows.append(["Geometric mean", "", *mean_ratios(list(cases.values()))])
    print_table(f"{title}: float32's time over ours.", ["Case", "float32, ms", *names[1:]], rows)


def run(suite: Suite, graphs: Sequence[str], threads: int) -> None:
    import torch

    nh.set_num_threads(threads)
    torch.set_num_threads(1)  # or its idle threads would spin while ours work
    tables: dict[str, dict[str, Times]] = {"SpMM, sum": {}, "SpMM, weighted sum": {}}
    for name in graphs:
        inputs = Inputs(str(suite.csr(name)))
        if inputs.size < LEAST_NODES:
            continue
        print(f"timing low precision on {name}", file=sys.stderr)
        g = nh.Graph.from_csr(inputs.offsets, inputs.src, inputs.size, inputs.weight)
        for width in WIDTHS:
            features = in_each_type(torch.from_numpy(inputs.features(width)))
            quantized = nh.quantize(features["float32"])
            cases = {
                "SpMM, sum": spmm_calls(g, features, quantized, "src"),
                "SpMM, weighted sum": spmm_calls(g, features, quantized, "mul"),
                **(edge_calls(g, features) if width == WIDTHS[0] else {}),
            }
            for title, calls in cases.items():
                tables.setdefault(title, {})[f"{name}, {width}"] = by_turns(calls)
    sums = [*tables["SpMM, sum"].values(), *tables["SpMM, weighted sum"].values()]
    if not sums:
        print(f"\nThe low-precision table needs a graph of {LEAST_NODES:,} nodes or more.")
        return
    for title, times in tables.items():
        print_ratios(title, times)
    header = ["Geometric mean", *list(sums[0])[1:]]
    print_table("SpMM, with and without weights.", header, [["All cases", *mean_ratios(sums)]])
