"""Gives back memory that is kept for reuse."""

from collections.abc import Callable

from . import _core

# What empties each cache that the package keeps in Python.
emptiers: list[Callable[[], None]] = []


def release_cached_memory() -> None:
    """Forgets nearhop.pyg's converted graphs, and returns freed buffers to the system."""
    for empty in emptiers:
        empty()
    _core.release_cached_memory()
