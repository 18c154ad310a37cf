"""What a family tells the sweep about each thing that it times."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweep.inputs import Inputs, load_inputs

WIDTHS = (1, 3, 47, 1000)
# Each case of this width on the five smaller graphs is timed again with everyone held to AVX2.
AVX2_WIDTH = 47
# A method that stores edges x features holds several such arrays, so it is tried only to this size.
MAX_MESSAGE_BYTES = 5e8

Call = Callable[[], Any]
# A method does what its library does once for a graph, and returns the call that users repeat.
# A first call is the two together.
Methods = dict[str, Callable[[], Call]]


@dataclass(frozen=True)
class Case:
    feature: str
    folder: str
    graph: str
    width: int
    backward: bool
    avx2: bool

    @property
    def inputs(self) -> Inputs:
        return load_inputs(self.folder, self.graph)

    @property
    def messages_fit(self) -> bool:
        return 4 * self.inputs.num_edges * self.width <= MAX_MESSAGE_BYTES

    def __str__(self) -> str:
        parts = [self.feature, self.graph, f"width {self.width}" * bool(self.width)]
        return ", ".join(filter(None, [*parts, "backward" * self.backward, "AVX2" * self.avx2]))


@dataclass(frozen=True)
class Cost:
    """The least that a case must move through memory, and compute."""

    bytes: float
    flops: float = 0


def sample(result: Any) -> list[float]:
    """About 100 values of each array, spread evenly, over the largest of them."""
    numbers: list[float] = []
    for array in result if isinstance(result, tuple) else [result]:
        flat = np.asarray(array).reshape(-1)
        values = flat[:: len(flat) // 101 + 1].astype(np.float64)
        numbers += (values / (np.abs(values).max() or 1)).tolist()
    return numbers


@dataclass(frozen=True)
class Feature:
    name: str
    # By library. Ours are named for their interface: "NumPy", "torch" or "command". The C++
    # worker knows a feature by its name.
    methods: Mapping[str, Callable[[Case], Methods]]
    cost: Callable[[Case], Cost]
    # Numbers on which all methods' results must agree.
    digest: Callable[[Any], list[float]] = sample
    has_gradient: bool = True
    # A width of 0 stands for a feature that has none.
    widths: Sequence[int] = WIDTHS
    # On 30 million edges a peer's call takes seconds.
    large_widths: Sequence[int] = (47,)
    # False if nothing is kept for a graph, so that a first call is like any other.
    prepares: bool = True
    # How far apart the digests may be.
    tolerance: float = 2e-3
    # The only graphs to time it on, where each call starts a process.
    graphs: Sequence[str] = ()

    def cases(self, folder: str, graph: str, avx2: bool) -> Iterator[Case]:
        if self.graphs and graph not in self.graphs:
            return
        widths = self.large_widths if graph == "large" else self.widths
        if avx2:
            widths = [w for w in widths if w in (0, AVX2_WIDTH) and graph != "large"]
        for width in widths:
            for backward in (False, True)[: 1 + self.has_gradient]:
                yield Case(self.name, folder, graph, width, backward, avx2)
