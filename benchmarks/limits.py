"""Names what holds a case below its peer. The first rule that fits its figures decides."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ledger import Figure
from profiler import WAITING

FIRST_CALL = ", first call"
DENSE_PRODUCT = ("multiply_tile", "multiply_dense_step", "pack_transposed", "widen_block")
FROM_PYTHON = re.compile(r", (NumPy|torch)(?=(, first call)?$)")


@dataclass(frozen=True)
class SlowerCase:
    table: str
    name: str
    # Those of the whole table, since the same case in another form tells where the time goes.
    figures: Mapping[str, Figure]

    @property
    def figure(self) -> Figure:
        return self.figures[self.name]

    @property
    def shares(self) -> dict[str, int]:
        """The profile, in percent."""
        found = re.findall(r"(?:^|, )([^,]+) (\d+)%", self.figure.profile)
        return {place: int(share) for place, share in found}

    def keeps_up_as(self, name: str) -> bool:
        return name in self.figures and self.figures[name].ratio >= 1

    def share_in(self, *places: str) -> float:
        """Of the samples in which a thread had work."""
        working = 100 - self.shares.get(WAITING, 0)
        return sum(self.shares.get(place, 0) for place in places) / max(working, 1)


@dataclass(frozen=True)
class Limit:
    name: str
    why: str
    holds: Callable[[SlowerCase], bool]


def is_preparing(case: SlowerCase) -> bool:
    repeat = case.figures.get(case.name.removesuffix(FIRST_CALL), case.figure)
    return repeat.ratio >= 1 or case.figure.seconds > 2 * repeat.seconds


def is_stalled(case: SlowerCase) -> bool:
    on_own_threads = case.figures.get(case.name.replace(", torch", ", NumPy"), case.figure)
    return case.figure.seconds > max(1e-3, 10 * on_own_threads.seconds)


def is_short_python_call(case: SlowerCase) -> bool:
    if not FROM_PYTHON.search(case.name) or case.figure.seconds > 1e-3:
        return False
    in_cpp = FROM_PYTHON.sub(", C++", case.name)
    return case.keeps_up_as(in_cpp) or case.share_in("Python", "torch") >= 1 / 3


def named(pattern: str) -> Callable[[SlowerCase], bool]:
    return lambda case: bool(re.search(pattern, f"{case.table}: {case.name}"))


LIMITS = (
    Limit(
        "A new graph",
        "The first call checks and sorts the edges, which the peer uses as they come. A repeat "
        "keeps up, or takes under half as long",
        is_preparing,
    ),
    Limit(
        "A stall",
        "Over ten times our time with NumPy, as when two of torch's threads spin on one core",
        is_stalled,
    ),
    Limit(
        "Python",
        "A call of under a millisecond that keeps up from C++, or spends a third of its time in "
        "Python and torch. Torch's own operators have no Python around them",
        is_short_python_call,
    ),
    Limit(
        "The machine",
        "We reach at least 60% of the memory's bandwidth or of the peak of arithmetic",
        lambda case: case.figure.share_of_limit >= 0.6,
    ),
    Limit(
        "Checked and sorted",
        "We check every index and keep each row sorted. The peer trusts its input, shares it, or "
        "appends to it",
        named(
            r"^Sweep: (graphs|sampling: sample_)|^Sweep: blas: blas.spmm(_coo| trans)|peers' not"
        ),
    ),
    Limit(
        "An opaque message",
        "The function runs on gathered blocks, operator by operator, and again for its gradient. "
        "That bounds memory, and costs time where the peer's messages fit in cache",
        named(r"^Sweep: messages|^A user's layer"),
    ),
    Limit(
        "Short rows of a product",
        "Each row is counted before it is filled, and has too few terms to repay that",
        named(r"^Sweep: (products|blas: blas.spgemm)"),
    ),
    Limit(
        "Files",
        "We check what we read, and sync what we write. Embeddings are read as text, or passed "
        "through pyarrow, on one thread",
        named(r"^Sweep: files"),
    ),
    Limit(
        "Narrow rows",
        "At width 1 or 3 most of a vector is empty, and the work for each row or edge dominates",
        named(r"width [13],"),
    ),
    Limit(
        "Dense products",
        "They are half of the time. We pack the weights at each call and pad odd widths",
        lambda case: case.share_in(*DENSE_PRODUCT) >= 0.5,
    ),
    Limit(
        "Wide rows",
        "At width 1,000 we pass over a row in strips or in several steps",
        named(r"width 1000"),
    ),
    Limit(
        "Python, in a longer call",
        "Half of the work is in Python and torch",
        lambda case: case.share_in("Python", "torch") >= 0.5,
    ),
    Limit(
        "Waking a thread",
        "A call of under a millisecond, in a tenth of which a thread has no work",
        lambda case: case.figure.seconds < 1e-3 and case.shares.get(WAITING, 0) >= 10,
    ),
    Limit("Even", "Within 10%, which is less than runs differ", lambda c: c.figure.ratio >= 0.9),
    Limit("Not established", "The profile is all that is known", lambda _: True),
)


def limit_of(table: str, name: str, figures: Mapping[str, Figure]) -> Limit:
    case = SlowerCase(table, name, figures)
    return next(limit for limit in LIMITS if limit.holds(case))
