"""What is timed on a GPU, and in which order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edge_benchmark import ATTENTION
from edge_contenders import Shape, operand_shapes
from epoch_benchmark import EPOCHS
from suite import GENERATED, REAL, WIDTHS

# With four times the nodes at the same degree, social and products are as large as their models.
NODES = {
    "citation": 169_343,
    "products": 612_000,
    "social": 58_000,
    "products-full": 4 * 612_000,
    "social-full": 4 * 58_000,
}
GRAPHS = ("citation", "products", "social", *REAL, "products-full", "social-full")
# The squares of the others have more entries than cuSPARSE's 32-bit indices can count.
SQUARED = ("citation", *REAL)
# Parts take turns, so that each has had this share of the time until it runs out of cases.
SHARES = {
    "spmm": 3,
    "sddmm": 2,
    "spgemm": 2,
    "attention": 4,
    "epoch": 4,
    "narrow": 2,
    "blas": 1,
    "mixed": 2,
}
# The types of SpMM's features in the part "narrow", with the bytes of a value read and one written.
NARROW = {"bfloat16": (2, 2), "float16": (2, 2), "int8": (1, 2)}
BLAS_OPS = ("spmm", "spmm-by-columns", "sddmm")
REFERENCE_EPOCHS = {epoch.model: epoch for epoch in EPOCHS if epoch.graph == "citation"}
HEADLINE_GRAPHS = ("citation", "products")
MAIN_WIDTHS = (64, 128)
WIDE = (128, 256)


@dataclass(frozen=True)
class Case:
    part: str
    graph: str
    op: str
    heads: int = 1
    width: int = 0
    dtype: str = "float32"

    @property
    def name(self) -> str:
        size = f"{self.heads}x{self.width}" if self.part == "attention" else str(self.width or "")
        words = [self.part, self.graph, self.op, size, self.dtype.removeprefix("float32")]
        return " ".join(filter(None, dict.fromkeys(words)))

    @property
    def is_epoch(self) -> bool:
        return self.part in ("epoch", "mixed")

    def shapes(self, nodes: int, edges: int) -> list[Shape]:
        if self.op == "spmm":
            return [(nodes, self.width), (edges,)]
        if self.op == "spmm-by-columns":
            return [(self.width, nodes), (edges,)]
        if self.op == "spgemm":
            return [(edges,)]
        return operand_shapes(self.op, nodes, edges, self.heads, self.width)


def cases_of(part: str, graphs: Sequence[str]) -> list[Case]:
    """In the order of the table."""
    if part in ("epoch", "mixed"):
        dtype = "float32" if part == "epoch" else "bfloat16"
        epochs = [epoch for epoch in REFERENCE_EPOCHS.values() if epoch.graph in graphs]
        return [Case(part, epoch.graph, epoch.model, dtype=dtype) for epoch in epochs]
    if part == "narrow":
        return [
            Case(part, g, "spmm", 1, w, dtype) for g in graphs for w in WIDE for dtype in NARROW
        ]
    if part == "blas":
        return [Case(part, graph, op, width=128) for graph in graphs for op in BLAS_OPS]
    if part == "spgemm":
        return [Case(part, graph, part) for graph in graphs if graph in SQUARED]
    if part == "attention":
        return [Case(part, graph, *kind) for graph in graphs for kind in ATTENTION]
    return [Case(part, graph, part, width=width) for graph in graphs for width in WIDTHS]


def next_case(waiting: Sequence[Case], spent: Mapping[str, float]) -> Case:
    """The headline cases come first. Among them, and then among the others, the part that has had
    least of its share goes next, and takes every graph at the main widths before any at others."""

    def rank(case: Case) -> tuple[bool, float, bool]:
        is_minor = case.op in ("spmm", "sddmm") and case.width not in MAIN_WIDTHS
        is_headline = case.graph in HEADLINE_GRAPHS and not is_minor
        return not is_headline, spent[case.part] / SHARES[case.part], is_minor

    return min(waiting, key=rank)


def generator_flags(scale: float) -> dict[str, tuple[str, ...]]:
    return {
        name: (*GENERATED[name.removesuffix("-full")], f"--nodes={round(nodes * scale)}")
        for name, nodes in NODES.items()
    }


def write_noise(path: Path) -> None:
    """Operand i is row i, repeated. Its length is prime, so the operand's rows seldom repeat."""
    np.savez(path, noise=np.random.default_rng(3).random((4, 1_000_003), np.float32) - 0.5)


def pack_graph(csr: Path, packed: Path) -> None:
    """The differences between neighbours compress best, with their bytes in four planes."""
    gaps = {name: np.diff(array, prepend=np.int32(0)) for name, array in np.load(csr).items()}
    planes: Any = {name: array.view("u1").reshape(-1, 4).T.copy() for name, array in gaps.items()}
    np.savez_compressed(packed, **planes)


def unpack_graph(packed: Path, csr: Path) -> None:
    gaps = {name: planes.T.copy().view("i4") for name, planes in np.load(packed).items()}
    np.savez(csr, **{name: array.cumsum(dtype="i4") for name, array in gaps.items()})
