"""Times PyTorch and PyG on a device, answering the same requests as worker.cpp.

Usage: python -m gpu.torch_worker DEVICE
"""

import gc
import json
import math
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
import torch._dynamo
import torch_geometric

import epoch_contenders
from edge_contenders import with_backward
from torch_edges import TorchGraph, attend_by_messages, square_matrix
from worker import open_replies

Step = Callable[[], Any]
# By name, a function that does what a method needs only once.
Methods = dict[str, Callable[[], Step]]

# Compiling takes many seconds, so the counts of nodes and edges are left open, and one program
# serves many graphs. Heads and widths are constants in it.
compiled_attention = torch.compile(attend_by_messages, dynamic=False)


def attend_compiled(op: str, src: Any, dst: Any, *leaves: Any) -> Any:
    for array in (src, dst, *(leaves[:2] if op == "gatv2" else leaves)):
        torch._dynamo.maybe_mark_dynamic(array, 0)
    return compiled_attention(op, src, dst, *leaves)


def op_methods(op: str, csr: tuple[Any, Any], operands: list[Any]) -> Methods:
    if op == "spmm-by-columns":
        a, b, c = square_matrix(*csr, operands[1]), operands[0].T, torch.empty_like(operands[0]).T
        return {"torch": lambda: lambda: torch.addmm(c, a, b, beta=0, out=c).T}
    if op == "spmm":
        a = square_matrix(*csr, operands[1])
        return {"torch": lambda: lambda: a @ operands[0]}
    graph = TorchGraph(*csr)
    if op == "sddmm":
        return {"torch": lambda: partial(graph.products, *operands)}
    ways = {
        "PyG": partial(attend_by_messages, op, graph.src, graph.dst),
        "PyG, compiled": partial(attend_compiled, op, graph.src, graph.dst),
    }
    if op != "gatv2":
        ways["torch sparse"] = partial(graph.attend_by_heads, op)
    return {name: partial(with_backward, way, operands) for name, way in ways.items()}


def epoch_methods(case: epoch_contenders.Case, device: str, is_mixed: bool) -> Methods:
    names = ["PyG CSR", "PyG edge_index"]
    if case.model != "gat":
        names.append("PyG cached transpose")
    names += [f"{name}, compiled" for name in reversed(names[1:])]
    step = partial(epoch_contenders.training_step, case, device=device, is_mixed=is_mixed)
    return {name: partial(step, name) for name in names}


def digest_of(result: Any) -> dict[str, Any]:
    flat: Any = torch.as_tensor(result).reshape(-1)
    squares = sum(chunk.double().square().sum().item() for chunk in flat.split(1 << 24))
    sample = flat[:: len(flat) // 499 + 1].tolist()
    return {"size": len(flat), "norm": math.sqrt(squares), "sample": sample}


@cache
def load(path: str, device: str, *names: str) -> Any:
    with np.load(path) as arrays:
        return tuple(torch.from_numpy(arrays[name]).to(device) for name in names)


class Worker:
    def __init__(self, device: str) -> None:
        self.device = device
        self.methods: Methods = {}
        self.steps: dict[str, Step] = {}

    def version(self) -> str:
        self.synchronize()
        return f"torch {torch.__version__}, PyG {torch_geometric.__version__}"

    def synchronize(self) -> None:
        if self.device != "cpu":
            torch.cuda.synchronize(self.device)

    def seconds_of(self, work: Step, calls: int = 1) -> float:
        self.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        self.synchronize()
        return (time.perf_counter() - start) / calls

    def set_case(self, case: dict[str, Any]) -> list[str]:
        self.methods, self.steps = self.methods_for(**case), {}
        return list(self.methods)

    def methods_for(self, op: str, **case: Any) -> Methods:
        if op == "epoch":
            is_mixed = case.pop("is_mixed")
            return epoch_methods(epoch_contenders.Case(**case), self.device, is_mixed)
        if op == "spgemm":  # where torch only calls the first of cuSPARSE's algorithms
            return {}
        (noise,) = load(case["noise"], self.device, "noise")
        dtype = getattr(torch, case["dtype"].replace("int8", "float16"))
        operands = [
            row.repeat(math.prod(shape) // len(row) + 1)[: math.prod(shape)].view(shape).to(dtype)
            for row, shape in zip(noise, case["shapes"], strict=False)
        ]
        if op == "copy":
            return {"torch": lambda: operands[0].clone}
        return op_methods(op, load(case["graph"], self.device, "offsets", "src"), operands)

    def step_of(self, method: str) -> Step:
        if method not in self.steps:
            self.steps[method] = self.methods[method]()
        return self.steps[method]

    def first_call(self, method: str) -> dict[str, Any]:
        preparation = self.seconds_of(partial(self.step_of, method))
        returned: list[Any] = []
        first = self.seconds_of(lambda: returned.append(self.steps[method]()))
        results = returned[0] if isinstance(returned[0], tuple) else returned
        return {"preparation": preparation, "first": first, "digest": list(map(digest_of, results))}

    def time(self, method: str, at_least: float) -> float:
        step = self.step_of(method)
        once = self.seconds_of(step)
        return self.seconds_of(step, int(at_least / once)) if once < at_least else once

    def clear(self) -> None:
        self.methods, self.steps = {}, {}
        torch.cuda.empty_cache()


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_float32_matmul_precision("highest")  # no TF32
    torch._dynamo.config.recompile_limit = 64  # past which it would run eagerly, unnoticed
    replies = open_replies()
    worker = Worker(sys.argv[1])
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            reply = {"value": getattr(worker, name)(*arguments)}
        except Exception as error:
            traceback.print_exc()
            reply = {"error": f"{type(error).__name__}: {error}"}
        if "error" in reply:
            worker.synchronize()  # After a fault this raises too, and only a new process can go on.
            gc.collect()
            torch.cuda.empty_cache()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
