"""Times one library's methods, in its own Python. native/worker.cpp takes the same requests."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from sweep import families
from sweep.feature import Call, Case, Methods
from worker import median_seconds, serve


def count_running_threads() -> int:
    count = 0
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # it has ended
            count += (thread / "stat").read_text().rpartition(") ")[2].startswith("R")
    return count


def wait_for_idle_threads() -> None:
    """torch's threads spin for some milliseconds after their last work."""
    deadline = time.perf_counter() + 0.05
    while count_running_threads() > 1 and time.perf_counter() < deadline:
        time.sleep(0.0005)


class Worker:
    def __init__(self, library: str, threads: int) -> None:
        self.library = library
        self.methods: Methods = {}
        self.calls: dict[str, Call] = {}
        self.last_method = ""
        if library == "nearhop":
            import nearhop

            nearhop.set_num_threads(threads)

    def set_case(self, family: str, fields: dict[str, Any]) -> list[str]:
        case = Case(**fields)
        self.feature = next(f for f in families.load(family).FEATURES if f.name == case.feature)
        self.methods, self.calls = {}, {}
        if case.avx2 and self.library == "nearhop":
            import nearhop

            nearhop.set_simd_target("AVX2")
        if self.library in self.feature.methods:
            self.methods = self.feature.methods[self.library](case)
        return list(self.methods)

    def turn_to(self, method: str) -> None:
        """Our other interfaces have their own threads, which must find the cores free."""
        if self.library == "nearhop" and self.last_method == "torch" != method:
            wait_for_idle_threads()
        self.last_method = method

    def check(self, method: str) -> tuple[float, float, list[float]]:
        """The seconds to prepare and those to call, and the digest of the result."""
        self.turn_to(method)
        start = time.perf_counter()
        self.calls[method] = self.methods[method]()
        prepared = time.perf_counter()
        result = self.calls[method]()
        return prepared - start, time.perf_counter() - prepared, self.feature.digest(result)

    def time_first(self, method: str, at_least: float) -> float:
        def prepare_and_call() -> None:
            call = self.methods[method]()
            call()

        self.turn_to(method)
        return median_seconds(prepare_and_call, at_least)

    def time_repeat(self, method: str, at_least: float) -> float:
        self.turn_to(method)
        return median_seconds(self.calls[method], at_least)


if __name__ == "__main__":
    serve(lambda: Worker(sys.argv[1], int(sys.argv[2])))
