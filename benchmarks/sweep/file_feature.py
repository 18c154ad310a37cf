"""What the families of files share: which cases there are, and how results are compared."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sweep.feature import WIDTHS, Call, Case, Cost, Feature, Methods, sample
from sweep.file_inputs import path_of, size_of
from sweep.inputs import GRAPHS, write_inputs

SMALL = tuple(name for name in GRAPHS if name != "large")
# More than this as text would take seconds a call, and show nothing that a million do not.
MOST_NUMBERS_AS_TEXT = 2e6

# A library's ways to do one thing with the file that a case has.
Ways = Callable[[Case, Path], Mapping[str, Call]]


@dataclass(frozen=True)
class FileFeature(Feature):
    graphs: Sequence[str] = SMALL
    is_text: bool = False

    def cases(self, folder: str, graph: str, avx2: bool) -> Iterator[Case]:
        # No reader or writer has code for each instruction set.
        if avx2 or graph not in self.graphs:
            return
        for case in super().cases(folder, graph, avx2):
            if self.is_text:
                write_inputs(Path(folder), graph)
            if not self.is_text or case.inputs.num_nodes * case.width <= MOST_NUMBERS_AS_TEXT:
                yield case


def arrays_of(part: Any) -> tuple[Any, ...]:
    """A graph, ours or SciPy's, as its offsets, its sources and any weights."""
    if hasattr(part, "indptr"):
        return part.indptr, part.indices, part.data
    if not hasattr(part, "num_dst"):
        return (part,)
    graph = part.sorted()
    src, dst = graph.edges()
    offsets = dst.searchsorted(np.arange(graph.num_dst + 1, dtype=dst.dtype))
    return (offsets, src) if (weight := graph.weight()) is None else (offsets, src, weight)


def digest(result: Any) -> list[float]:
    """A writer's result is the call that reads its file back."""
    result = result() if callable(result) else result
    parts = result if isinstance(result, tuple) else [result]
    return sample(tuple(array for part in parts for array in arrays_of(part)))


def durably(path: Path, write: Callable[[Path], object]) -> None:
    """As we write: to a temporary name, synced, and then renamed."""

    def sync(name: Path) -> None:
        descriptor = os.open(name, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)

    write(temporary := path.with_stem("temporary"))
    sync(temporary)
    temporary.rename(path)
    sync(path.parent)


def writer(write: Callable[[], object], read_back: Call) -> Call:
    def call() -> Call:
        write()
        return read_back

    return call


def file_feature(
    name: str, file: str, ours: Ways, peers: Ways, library: str = "scipy", **choices: Any
) -> Feature:
    """A feature without a width, unless `choices` gives it some."""

    def methods(ways: Ways, case: Case) -> Methods:
        calls = ways(case, path_of(case, file))
        return {way: partial(calls.__getitem__, way) for way in calls}

    feature = FileFeature(
        name,
        {"nearhop": partial(methods, ours), library: partial(methods, peers)},
        lambda case: Cost(size_of(path_of(case, file))),
        digest,
        has_gradient=False,
        widths=(0,),
        large_widths=(0,),
        prepares=False,
    )
    return replace(feature, **choices)


WITH_WIDTHS: dict[str, Any] = {"widths": WIDTHS}
AS_TEXT: dict[str, Any] = {"widths": WIDTHS, "is_text": True}
