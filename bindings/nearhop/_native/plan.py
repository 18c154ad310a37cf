"""Records a function of Tensors once, and replays it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .. import _core
from .tensor import Tensor, wrap

CannotPlan = _core.CannotPlan
CannotPlan.__doc__ = (
    "A ValueError for a function that does something which a Plan could not repeat."
)
KEPT: ContextVar[set[object] | None] = ContextVar("kept", default=None)


def keep_for_plan(handle: object) -> None:
    """A recorded step refers to its optimiser, which the function may since have let go of."""
    if (kept := KEPT.get()) is not None:
        kept.add(handle)


@contextmanager
def keeping(kept: set[object]) -> Iterator[None]:
    token = KEPT.set(kept)
    try:
        yield
    finally:
        KEPT.reset(token)


class Plan:
    """Runs a forward pass or a whole training step faster, with the same results.

    ``function`` takes no arguments, and returns a Tensor, a tuple of them, or None. It is called
    once, to record its operators. Work on constants is then done once, operators are fused, and
    memory is placed ahead. Only the operators are repeated, and not the Python around them: give
    new values with ``copy_from``. Dropout and the optimiser's rate stay live.

    Raises CannotPlan, before anything has run, for a function that a replay would not repeat: one
    that reads a result, uses a NumPy array, keeps a result for later, or calls ``propagate``.
    """

    def __init__(
        self,
        function: Callable[[], Any],
        *,
        hoist: bool = True,
        fuse: bool = True,
        profile: bool = False,
    ) -> None:
        if not callable(function):
            raise TypeError(f"Plan: expected a function, found {type(function).__name__}")
        self._function = function
        self._handle = _core.Plan(bool(hoist), bool(fuse), bool(profile))
        self._kept: set[object] = set()
        self._returns_tuple = False

    def _record(self) -> list[_core.Tensor]:
        with keeping(self._kept):
            result = self._function()
        self._returns_tuple = isinstance(result, tuple | list)
        results = result if self._returns_tuple else [] if result is None else [result]
        if not all(isinstance(x, Tensor) for x in results):
            raise TypeError(f"Plan: the function must return Tensors or None, found {result!r}")
        return [x._handle for x in results]

    def run(self) -> Any:
        """Has the effects of one call of the function. The results need no gradient."""
        results = tuple(map(wrap, self._handle.run(self._record)))
        return results if self._returns_tuple else results[0] if results else None

    __call__ = run

    def explain(self) -> str:
        """Its steps and their memory, as of the last run."""
        return self._handle.describe(False)

    def profile(self) -> str:
        """The mean time of each step. It needs ``profile=True``."""
        return self._handle.describe(True)

    def __repr__(self) -> str:
        return f"Plan({getattr(self._function, '__qualname__', self._function)})"
