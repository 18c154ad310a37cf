"""Times one library, in that library's own Python. Requests and replies are lines of JSON."""

import importlib
import json
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TextIO

import spmm_contenders


def seconds_of(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_seconds(call: Callable[[], Any], at_least: float) -> float:
    """The median of as many calls as fit in `at_least` seconds."""
    times = [seconds_of(call)]
    while sum(times) < at_least:
        times.append(seconds_of(call))
    return statistics.median(times)


class Worker:
    def __init__(self, library: str, threads: int) -> None:
        self.library = library
        self.module = importlib.import_module(library)
        # torch takes its count from OMP_NUM_THREADS.
        if library == "nearhop":
            self.module.set_num_threads(threads)
        self.methods: spmm_contenders.Methods = {}

    def load(self, path: str) -> None:
        self.inputs = spmm_contenders.Inputs(path)

    def prepare(self, kind: str) -> float:
        """Builds the library's graph, and returns how long that took."""
        self.methods = {}
        if kind == "shuffled" and self.library != "scipy":
            _ = self.inputs.shuffled
        start = time.perf_counter()
        self.methods_for = spmm_contenders.PREPARE[self.library](self.inputs, kind)
        return time.perf_counter() - start

    def set_width(self, width: int) -> list[str]:
        self.methods = {}
        self.methods = self.methods_for(self.inputs.features(width))
        self.digest: Callable[[Any], list[float]] = self.inputs.digest
        return list(self.methods)

    def set_epoch(self, method: str, case: dict[str, Any]) -> None:
        import epoch_contenders

        self.methods = {
            method: epoch_contenders.training_step(epoch_contenders.Case(**case), method)
        }

    def set_case(self, contenders: str, case: dict[str, Any]) -> list[str]:
        """The module `contenders` has methods(library, **case), and digest(result, **case)."""
        module = importlib.import_module(contenders)
        self.methods = {}
        self.methods = module.methods(self.library, **case)
        self.digest = partial(module.digest, **case)
        return list(self.methods)

    def first_call(self, method: str) -> tuple[float, list[float]]:
        """Its time, and some numbers by which its result can be compared with another library's."""
        start = time.perf_counter()
        result = self.methods[method]()
        return time.perf_counter() - start, self.digest(result)

    def time(self, method: str, at_least: float) -> float:
        return median_seconds(self.methods[method], at_least)


def open_replies() -> TextIO:
    """Libraries print things, so the replies get a descriptor of their own."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return replies


def serve(make_worker: Callable[[], object]) -> None:
    """Each request names one of the worker's functions, and gives its arguments."""
    warnings.simplefilter("ignore")
    replies = open_replies()
    worker = make_worker()
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(getattr(worker, name)(*arguments)), file=replies, flush=True)


if __name__ == "__main__":
    serve(lambda: Worker(sys.argv[1], int(sys.argv[2])))
