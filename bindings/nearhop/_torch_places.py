"""How tensors cross between torch and the engine on each device, and what a call borrows."""

from collections import deque
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.utils.dlpack
from torch import Tensor

from . import _core
from ._arrays import Array, is_bfloat16
from ._foreign import lend

_core.find_openmp(torch._C.__file__)

# The protocol's methods add microseconds of checks in Python to each of these.
to_dlpack, from_dlpack = torch._C._to_dlpack, torch._C._from_dlpack


def from_array(array: Array) -> Tensor:
    """As ``torch.from_numpy``, which does not know the bfloat16 of ml_dtypes."""
    if is_bfloat16(array.dtype):
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


class Place:
    """The CPU: torch's threads, and the engine's memory."""

    device = torch.device("cpu")

    def host(self, seed: int | None = None) -> Any:
        return seed, torch.get_num_threads(), None

    def lend(self, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, Tensor):
            # DLPack cannot say that the memory holds the conjugates or the negatives.
            is_lazy = value.is_neg() or value.is_conj()
            return to_dlpack(value.resolve_conj().resolve_neg() if is_lazy else value)
        return value if isinstance(value, np.ndarray) else lend(value)

    def lend_all(self, values: Iterable[Any]) -> list[Any]:
        """For real numbers. It spares a small call a step of Python for each."""
        lent: list[Any] = []
        for value in values:
            if value is None:
                lent.append(None)
            elif isinstance(value, Tensor) and not value.is_neg():
                lent.append(to_dlpack(value))
            else:
                lent.append(self.lend(value))
        return lent

    def take(self, capsule: Any) -> Any:
        return None if capsule is None else from_dlpack(capsule)

    def copy(self, array: Any) -> Tensor:
        """Of an array that is not torch's."""
        if isinstance(array, np.ndarray):
            return from_array(array.copy()).to(self.device)
        return torch.utils.dlpack.from_dlpack(array).to(self.device, copy=True)

    def hold_until_done(self, value: object) -> None:
        """Keeps memory of the engine's own, such as a graph's, until queued work has finished."""


class TorchMemory(Place):
    """Takes memory from torch, and gives results that torch knows for its own."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.blocks: dict[int, torch.UntypedStorage] = {}
        self.allocator = _core.Allocator(self.allocate, self.blocks.pop)

    def allocate(self, size: int) -> int:
        block = torch.empty(size, dtype=torch.uint8, device=self.device).untyped_storage()
        address: int = block.data_ptr()
        self.blocks[address] = block
        return address

    def lend(self, value: Any) -> Any:
        if value is None:
            return None
        tensor = value if isinstance(value, Tensor) else self.copy(value)
        has_whole_rows = tensor.ndim > 1 and tensor[:1].is_contiguous()
        if not (has_whole_rows and tensor.stride(0) >= tensor[:1].numel()):
            tensor = tensor.contiguous()
        return super().lend(tensor)

    def lend_all(self, values: Iterable[Any]) -> list[Any]:
        return list(map(self.lend, values))

    def take(self, capsule: Any) -> Any:
        tensor = super().take(capsule)
        block = None if tensor is None else self.blocks.get(tensor.data_ptr())
        if block is None:
            return tensor
        return tensor.new_empty(0).set_(block, 0, tensor.shape, tensor.stride())


class Gpu(TorchMemory):
    """Works on torch's current stream."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.in_flight: deque[tuple[Any, object]] = deque()

    def host(self, seed: int | None = None) -> Any:
        stream = torch.cuda.current_stream(self.device).cuda_stream
        return seed, 0, _core.Context(engine_device(self.device), stream, self.allocator)

    def hold_until_done(self, value: object) -> None:
        # The engine frees in the order of the default stream, which other streams do not follow.
        stream = torch.cuda.current_stream(self.device)
        if stream != torch.cuda.default_stream(self.device):
            self.in_flight.append((stream.record_event(), value))
        while self.in_flight and self.in_flight[0][0].query():
            self.in_flight.popleft()


CPU = Place()


def engine_device(device: torch.device) -> str:
    """torch calls AMD's GPUs "cuda" too."""
    if device.type == "cuda":
        return f"{'hip' if torch.version.hip else 'cuda'}:{device.index}"
    return device.type


@cache
def place_on(device: torch.device) -> Place:
    if engine_device(device) not in _core.devices():
        found = ", ".join(_core.devices())
        raise ValueError(f"a tensor is on {device}, and this build of nearhop can use {found}")
    return Gpu(device)


def place_of(values: Any) -> Place:
    """That of the first tensor that is not on the CPU. The engine refuses a mixture."""
    for value in values:
        if value is not None and isinstance(value, Tensor) and not value.is_cpu:
            return place_on(value.device)
    return CPU
