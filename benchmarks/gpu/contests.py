"""Times a case in nearhop and in each peer by turns, once their results are seen to agree."""

import contextlib
import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from epoch_benchmark import peer_case, train_command
from gpu import children
from gpu.cases import NARROW, NODES, REFERENCE_EPOCHS, Case
from gpu.report import SCHEDULED, Figures, Row, Status
from gpu.workers import PATIENCE_SECONDS, Worker, WorkerError
from race import TOLERANCE, take_turns
from suite import Suite

TURN_SECONDS = 0.01
EPOCH_TURN_SECONDS = 0.2
# A graph earns its row schedule at its 33rd large use.
WARM_UPS = 34
# Enough for the median epoch to come after that.
EPOCHS = 80
COMPILE_SECONDS = 90
# A peer rounds the weights to 16 bits too, and reads float16 where we read int8.
NARROW_TOLERANCE = 2e-2
# Our method that does a narrow case's work in float32.
BASELINE = "float32"

Digest = list[dict[str, Any]]


def agree(ours: Digest, theirs: Digest, tolerance: float) -> bool:
    """For each array: its size, its norm, and about 500 values. NaN agrees with nothing."""

    def close(a: Any, b: Any) -> bool:
        a, b = np.array(a, float), np.array(b, float)
        return bool(np.all(abs(a - b) <= tolerance * abs(b).max()))

    return [array["size"] for array in ours] == [array["size"] for array in theirs] and all(
        close(a[key], b[key])
        for a, b in zip(ours, theirs, strict=True)
        for key in ("norm", "sample")
    )


def with_gain(row: Row, medians: dict[str, float]) -> Row:
    if BASELINE not in medians:
        return row
    return replace(
        row, note=f"{medians[BASELINE] / medians['nearhop']:.2f}x our float32 {row.note}"
    )


class Rivals:
    """The peers' methods for one case. One that fails is left out, and the reason is kept."""

    def __init__(self, turn_seconds: float) -> None:
        self.turn_seconds = turn_seconds
        self.owners: dict[str, Worker] = {}
        self.heats: dict[str, dict[str, float]] = {}
        self.left_out: dict[str, str] = {}
        self.disagreeing: list[str] = []

    @contextlib.contextmanager
    def trying(self, name: str) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            self.left_out[name] = str(error)

    def enter(self, worker: Worker, name: str, is_right: Callable[[Digest], bool]) -> None:
        with self.trying(name):
            patience = COMPILE_SECONDS if name.endswith("compiled") else PATIENCE_SECONDS
            heat = worker.ask("first_call", name, patience=patience)
            if not is_right(heat.pop("digest")):
                self.disagreeing.append(name)
                raise WorkerError("its result differs from ours")
            self.owners[name] = worker
            self.heats[name] = heat | {"warm": min(heat["first"], self.time(name))}

    def time(self, name: str) -> float:
        if name not in self.left_out:
            with self.trying(name):
                return float(self.owners[name].ask("time", name, self.turn_seconds))
        return math.inf

    def race(self, ours: Sequence[str], time_ours: Callable[[str], float]) -> dict[str, float]:
        heats = {k: heat["warm"] for k, heat in self.heats.items() if k not in self.left_out}
        return take_turns(ours, heats, lambda k: time_ours(k) if k in ours else self.time(k))

    def row(self, figures: Figures, medians: dict[str, float], **details: Any) -> Row:
        details |= {"medians": medians, "heats": self.heats, "left_out": self.left_out}
        times = {k: medians[k] for k in self.heats if medians.get(k, math.inf) < math.inf}
        note = "without " + " / ".join(self.left_out) if self.left_out else ""
        if self.disagreeing and not self.heats:
            return Row(Status.FAILED, f"differs from {self.disagreeing[0]}", details=details)
        if not times:
            return Row(Status.NO_PEER, note, figures, details=details)
        fastest = min(times, key=times.__getitem__)
        figures = replace(figures, peer_name=fastest, peer=times[fastest])
        if self.disagreeing:
            note = f"DIFFERS from {' / '.join(self.disagreeing)}; {note}"
        return Row(Status.PASSED, note, figures, figures.ratio, details=details)


class Contests:
    def __init__(
        self, suite: Suite, device: str, ours: Worker, peers: Sequence[Worker], end: float
    ) -> None:
        self.suite, self.device, self.ours, self.peers, self.end = suite, device, ours, peers, end
        self.bandwidth: float | None = None

    def rivals(
        self, request: dict[str, Any], is_right: Callable[[Digest], bool], turn_seconds: float
    ) -> Rivals:
        rivals = Rivals(turn_seconds)
        for peer in self.peers:
            if request["op"] == "epoch" and peer.name != "torch":
                continue
            with rivals.trying(peer.name):
                for name in peer.set_case(request):
                    if (
                        name.endswith("compiled")
                        and self.end - time.monotonic() < COMPILE_SECONDS / 3
                    ):
                        rivals.left_out[name] = "no time to compile it"
                    else:
                        rivals.enter(peer, name, is_right)
        return rivals

    def measure_copy(self, size: int) -> Row:
        """Sets the bandwidth that later cases are held against: the faster of the two copies."""
        row = self.race(Case("copy", "", "copy"), None, [(size,)], 0)
        if row.figures:
            self.bandwidth = 8 * size / min(row.figures.ours, row.figures.peer or math.inf)
            row = replace(row, note=f"{self.bandwidth / 1e9:,.0f} GB/s, read plus written")
        return row

    def measure(self, case: Case) -> Row:
        if case.is_epoch:
            return self.measure_epoch(case)
        path = self.suite.csr(case.graph)
        offsets = np.load(path)["offsets"]
        nodes, edges = len(offsets) - 1, int(offsets[-1])
        row = self.race(case, str(path), case.shapes(nodes, edges), nodes + edges)
        if case.part == "spmm" and case.graph in NODES and row.details["scheduled"]:
            row = replace(row, targets=(SCHEDULED,), note=f"scheduled {row.note}")
        return row

    def race(self, case: Case, graph: str | None, shapes: Sequence[Any], indices: int) -> Row:
        noise = str(self.suite.cache / "noise.npz")
        request = {
            "op": case.op,
            "graph": graph,
            "shapes": shapes,
            "noise": noise,
            "dtype": case.dtype,
            "is_blas": case.part == "blas",
        }
        names = self.ours.set_case(request)
        first = self.ours.ask("first_call", "nearhop")
        can_schedule = case.op not in ("copy", "spgemm")
        calls = [self.ours.ask("time", "nearhop", 0) for _ in range(WARM_UPS * can_schedule)]
        # What is timed is the scheduled call, so that is the one to compare.
        alike = (name for name in names if name != BASELINE)
        digest, *others = (self.ours.ask("first_call", name)["digest"] for name in alike)
        if any(other != digest for other in [first["digest"], *others]):
            raise WorkerError("two calls gave different results")

        tolerance = NARROW_TOLERANCE if case.dtype in NARROW else TOLERANCE
        rivals = self.rivals(request, lambda theirs: agree(digest, theirs, tolerance), TURN_SECONDS)
        medians = rivals.race(names, lambda name: self.ours.ask("time", name, TURN_SECONDS))
        steady = medians["nearhop"]
        read, written = NARROW.get(case.dtype, (4, 4))
        features, *rest = map(math.prod, shapes)
        moved = (
            4 * (indices + sum(rest)) + read * features + written * sum(a["size"] for a in digest)
        )
        figures = Figures(
            steady,
            first["preparation"] + first["first"],
            preparation=max(max(calls) - steady, 0) if calls else None,
            unscheduled=medians.get("unscheduled"),
            bandwidth_share=self.bandwidth and moved / self.bandwidth / steady,
        )
        scheduled = can_schedule and self.ours.ask("is_scheduled")
        return with_gain(rivals.row(figures, medians, scheduled=scheduled), medians)

    def measure_epoch(self, case: Case) -> Row:
        """Weights and dropout are random, so all that can be asked of a loss is to be finite."""
        epoch = replace(REFERENCE_EPOCHS[case.op], epochs=EPOCHS)
        command = [*train_command(self.suite, epoch), f"--device={self.device}"]
        is_mixed = case.dtype == "bfloat16"
        runs = []

        def train(name: str) -> float:
            precision = "bf16" if is_mixed and name != BASELINE else "fp32"
            outcome = children.run([*command, f"--precision={precision}"], 60, self.ours.log)
            if outcome.status != 0:
                why = children.last_line(outcome.output) if outcome.status else "no end in 60 s"
                raise WorkerError(why)
            runs.append(json.JSONDecoder().raw_decode(outcome.output, outcome.output.index("{"))[0])
            return float(runs[-1]["epoch_seconds"])

        train("nearhop")  # Nothing is compiled for a case that fails.
        request = {"op": "epoch", "is_mixed": is_mixed} | peer_case(self.suite, epoch)
        rivals = self.rivals(request, lambda d: math.isfinite(d[0]["norm"]), EPOCH_TURN_SECONDS)
        medians = rivals.race([BASELINE] * is_mixed + ["nearhop"], train)
        figures = Figures(medians["nearhop"], runs[-1]["first_epoch_seconds"])
        return with_gain(rivals.row(figures, medians, last_run=runs[-1]), medians)

    def clear(self) -> None:
        for worker in (self.ours, *self.peers):
            worker.clear()
