"""Runs one family of the sweep, and prints a row for each of its features."""

import re
import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import nearhop
from ledger import FIGURES
from processes import WorkerProcess
from profiler import Profiler
from race import Result
from sweep import families
from sweep.contest import contest
from sweep.feature import Case, Feature
from sweep.inputs import GRAPHS, write_inputs
from tables import milliseconds, print_table

INTERFACES = ("C++", "NumPy", "torch", "command")
PROFILE_SECONDS = 0.03
HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "LIBXSMM_TARGET": "hsw",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


@dataclass(frozen=True)
class Timing:
    case: Case
    call: str
    interface: str
    result: Result
    share_of_limit: float

    @property
    def name(self) -> str:
        return f"{self.case}, {self.interface}" + ", first call" * (self.call == "first")

    def __str__(self) -> str:
        ratio, time, peer = self.result.ratio, milliseconds(self.result.ours), self.result.peer_name
        return f"{ratio:7.2f}x  {self.name}: {time} ms, beside {peer}"


@dataclass(frozen=True)
class Sweep:
    folder: Path
    native_worker: Path
    pythons: Mapping[str, str]
    threads: int
    bytes_per_second: float
    peak_flops: float
    # Only the cases whose names match are timed.
    pattern: str

    def run(self, family: str) -> None:
        has_avx512 = nearhop.simd_target() == "AVX-512"
        timings = []
        for avx2 in (False, True)[: 1 + has_avx512]:
            cases = [
                (feature, case)
                for graph in GRAPHS
                for feature in families.load(family).FEATURES
                for case in feature.cases(str(self.folder), graph, avx2)
                if re.search(self.pattern, str(case))
            ]
            with ExitStack() as stack:
                if cases:
                    workers = [stack.enter_context(w) for w in self.start(family, avx2)]
                    timings += self.time_cases(family, workers, cases)
        print_family(family, timings)

    def time_cases(
        self, family: str, workers: Sequence[WorkerProcess], cases: Sequence[tuple[Feature, Case]]
    ) -> list[Timing]:
        figures = FIGURES[f"Sweep: {family}"]
        native, python = workers[:2]
        profiler = None
        timings = []
        for feature, case in cases:
            for timing in self.time_case(family, workers, feature, case):
                print(timing, file=sys.stderr)
                timings.append(timing)
                figures[timing.name] = timing.result.figure(timing.share_of_limit)
                if timing.result.ratio < 1 and Profiler.is_wanted:
                    profiler = profiler or Profiler([native.process.pid, python.process.pid])
                    owner = native if timing.interface == "C++" else python
                    request = f"time_{timing.call}", timing.interface, PROFILE_SECONDS
                    profiler.watch(timing.name, partial(owner.ask, *request))
        for name, profile in (profiler.finish() if profiler else {}).items():
            figures[name].profile = profile
        return timings

    def time_case(
        self, family: str, workers: Sequence[WorkerProcess], feature: Feature, case: Case
    ) -> Iterator[Timing]:
        write_inputs(self.folder, case.graph)
        results = contest(workers, family, case, feature)
        if not results:
            print(f"  no peer  {case}", file=sys.stderr)
        for call, by_interface in results.items():
            for interface, result in by_interface.items():
                yield Timing(case, call, interface, result, self.limit(feature, case) / result.ours)

    def start(self, family: str, avx2: bool) -> Iterator[WorkerProcess]:
        variables = HELD_TO_AVX2 if avx2 else {}
        yield WorkerProcess(self.native_worker, "nearhop", self.threads)
        for library in families.load(family).LIBRARIES:
            if python := self.pythons.get(library):
                yield WorkerProcess(
                    python, library, self.threads, module="sweep.worker", variables=variables
                )

    def limit(self, feature: Feature, case: Case) -> float:
        cost = feature.cost(case)
        return max(cost.bytes / self.bytes_per_second, cost.flops / self.peak_flops)


def spread(timings: Sequence[Timing]) -> str:
    ratios = [timing.result.ratio for timing in timings]
    return f"{statistics.geometric_mean(ratios):.1f}x ({min(ratios):.2f})" if ratios else ""


def print_family(family: str, timings: Sequence[Timing]) -> None:
    interfaces = [name for name in INTERFACES if any(t.interface == name for t in timings)]
    rows = []
    for feature in dict.fromkeys(timing.case.feature for timing in timings):
        own = [timing for timing in timings if timing.case.feature == feature]
        repeats = [t for t in own if t.call == "repeat" and not t.case.avx2]
        shares = [timing.share_of_limit for timing in repeats if timing.case.graph != "tiny"]
        columns = [
            *([t for t in repeats if t.interface == name] for name in interfaces),
            [timing for timing in own if timing.call == "first" and not timing.case.avx2],
            [timing for timing in own if timing.case.avx2],
        ]
        share = f"{statistics.median(shares):.0%}" if shares else ""
        rows.append([feature, *map(spread, columns), share])
    print_table(
        f"Sweep: {family}. The geometric mean of the ratios, and the least.",
        ["Feature", *interfaces, "First call", "AVX2", "Median share of limit"],
        rows,
    )
