"""Remembers the graph that a tensor of indices was converted to.

A tensor's version counter misses edits through NumPy or ``.data``, and its address may be reused.
So an entry keeps a copy of the indices, and is used only after comparing every one of them.
"""

import weakref
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from .. import _core, _memory
from .._torch_places import CPU

MAX_LIVE_ENTRIES = 512  # enough for the edge types of a large heterogeneous graph
# Beyond the caches torch.equal, which uses all threads, is as fast as comparing bytes.
MAX_BYTES_BY_ONE_THREAD = 1 << 23


def copy_of(given: torch.Tensor) -> torch.Tensor:
    return given.detach().clone(memory_format=torch.contiguous_format)


def is_same(given: torch.Tensor, copy: torch.Tensor) -> bool:
    is_small = given.is_cpu and copy.is_cpu and given.nbytes <= MAX_BYTES_BY_ONE_THREAD
    if is_small and given.is_contiguous():
        return _core.same_bytes(CPU.lend(given), CPU.lend(copy))
    return torch.equal(given, copy)


class Entry:
    __slots__ = ("form", "graph", "indices", "variants")

    def __init__(self, form: Hashable, indices: Sequence[torch.Tensor], build: Any) -> None:
        self.form = form
        self.indices = [*map(copy_of, indices)]
        self.graph: _core.Graph = build(*self.indices)
        self.variants: dict[Hashable, tuple[torch.Tensor, Any]] = {}

    def holds(self, form: Hashable, indices: Sequence[torch.Tensor]) -> bool:
        return form == self.form and all(map(is_same, indices, self.indices))

    def variant(self, name: Hashable, values: torch.Tensor, derive: Callable[[], Any]) -> Any:
        """What `derive` makes of the graph and these values per edge. The latest is remembered."""
        known = self.variants.get((name, values.dtype))
        if known is None or not is_same(values, known[0]):
            known = self.variants[name, values.dtype] = copy_of(values), derive()
        return known[1]


# An entry lasts as long as the tensor that it was asked for with.
_live: dict[Hashable, tuple[Entry, weakref.ref[torch.Tensor]]] = {}
# These serve a program that makes an equal tensor anew at each step.
_latest: deque[Entry] = deque(maxlen=2)


def forget_graphs() -> None:
    _live.clear()
    _latest.clear()


_memory.emptiers.append(forget_graphs)


def entry_for(
    owner: torch.Tensor,
    form: Hashable,
    indices: Sequence[torch.Tensor],
    build: Callable[..., _core.Graph],
) -> Entry:
    """`form` is all else that decides `build(*indices)`, their device and type included."""
    key = id(owner), form
    known = _live.get(key)
    if known is not None and known[0].holds(form, indices):
        return known[0]
    for entry in tuple(_latest):
        if entry.holds(form, indices):
            break
    else:
        entry = Entry(form, indices, build)
        _latest.appendleft(entry)
    if len(_live) >= MAX_LIVE_ENTRIES:
        for oldest in list(_live)[: MAX_LIVE_ENTRIES // 2]:
            _live.pop(oldest, None)
    _live[key] = entry, weakref.ref(owner, lambda _, live=_live: live.pop(key, None))  # type: ignore[misc]
    return entry
