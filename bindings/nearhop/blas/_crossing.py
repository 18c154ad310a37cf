"""Takes one call's arrays to the engine without copying them, and its result back."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .. import _core, _foreign
from .._arrays import as_count, as_indices, is_bfloat16
from .._graph import Graph
from .._kinds import bridge, is_foreign, is_torch, type_name
from .._native.tensor import Tensor, wrap
from ._sparse import FORMATS, ComplexGraph, Prepared, Sparse, require_no_gradient

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# What the engine can hold. It says itself which of these an operand may have.
NUMPY_CODES = "efdFDbilq?"
TYPE_NAMES = {"bfloat16", *(np.dtype(code).name for code in NUMPY_CODES)}
NUMPY_TYPES = frozenset(map(np.dtype, NUMPY_CODES))
INDEX_TYPES = frozenset(map(np.dtype, "il"))
OWN_HOST = (None, 0, None)


def untraced(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Under torch.compile, runs `call` between two compiled graphs."""

    @wraps(call)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            result: Result = torch.compiler.disable(call)(*args, **kwargs)
            return result
        return call(*args, **kwargs)

    return run


def crosses_as_it_is(values: Any, dtypes: frozenset[Any] = NUMPY_TYPES) -> bool:
    """True of most operands, which are then spared microseconds of tests."""
    return type(values) is np.ndarray and values.dtype in dtypes and values.ndim <= 2


def is_column_major(matrix: Any) -> bool:
    if isinstance(matrix, np.ndarray) or hasattr(matrix, "strides"):
        steps, item = matrix.strides, matrix.itemsize
    elif is_torch(matrix):
        steps, item = matrix.stride(), 1
    else:
        return False
    if len(steps) != 2 or matrix.shape[1] < 2:
        return False
    return bool(steps[1] != item and (steps[0] == item or matrix.shape[0] == 1))


class Crossing:
    def __init__(self, where: str, *operands: Any) -> None:
        self.where = where
        self.place: Any = None
        if (torch := sys.modules.get("torch")) is not None:
            arrays = [x.values if isinstance(x, Sparse) else x for x in operands]
            if any(issubclass(kind, torch.Tensor) for kind in set(map(type, arrays))):
                self.place = bridge().place_of(arrays)
        self.host = OWN_HOST if self.place is None else self.place.host()
        self.foreign_device: tuple[int, int] | None = None
        # What is written in place, and whether the engine has been given a copy of it.
        self.target: Any = None
        self.target_is_staged = False

    def checked(self, name: str, values: Any) -> Any:
        """An array of a type that the engine holds: NumPy's, unless it is torch's or on a GPU."""
        if crosses_as_it_is(values):
            return values
        if not isinstance(values, np.ndarray):
            if is_torch(values):
                self.check_torch(name, values)
            elif isinstance(values, Tensor):
                require_no_gradient(self.where, name, values)
            elif not is_foreign(values):
                if hasattr(values, "tocsr") or isinstance(values, (Graph, Sparse, ComplexGraph)):
                    found = type(values).__name__
                    raise TypeError(f"{self.where}: {name} must be dense, found {found}")
                values = np.asarray(values)
            elif values.__dlpack_device__()[0] == _foreign.CPU and type_name(values) != "bfloat16":
                values = np.from_dlpack(values)
            else:
                return values
        if isinstance(values, np.ndarray):
            is_known = values.dtype.char in NUMPY_CODES or is_bfloat16(values.dtype)
        else:
            is_known = type_name(values) in TYPE_NAMES
        if not is_known:
            raise TypeError(f"{self.where}: {name} has the unsupported type {values.dtype}")
        if values.ndim > 2:
            raise ValueError(f"{self.where}: {name} has too many axes: {tuple(values.shape)}")
        return values

    def check_torch(self, name: str, tensor: Any) -> None:
        torch = sys.modules["torch"]
        bridge().require_plain(self.where, name, tensor)
        require_no_gradient(self.where, name, tensor)
        if torch._C._is_tracing() or torch._C._len_torch_dispatch_stack():
            raise RuntimeError(f"{self.where}: this call cannot be traced; use torch.compile")

    def lend(self, values: Any) -> Any:
        if self.place is None and crosses_as_it_is(values):
            return values
        if isinstance(values, Tensor):
            return values._handle.detach()
        if isinstance(values, np.ndarray) and not values.dtype.isnative:
            values = values.astype(values.dtype.newbyteorder())
        elif is_foreign(values):
            self.foreign_device = values.__dlpack_device__()
        if self.place is not None:
            return self.place.lend(values)
        return _foreign.lend(values)

    def lend_target(self, name: str, values: Any) -> Any:
        self.target = values
        if isinstance(values, np.ndarray):
            if not values.flags.writeable:
                raise ValueError(f"{self.where}: {name} takes the result, but is read-only")
            self.target_is_staged = not values.dtype.isnative
            return values.astype(values.dtype.newbyteorder("="), copy=False)
        if is_torch(values):
            has_whole_rows = values.is_contiguous() or (
                values.ndim == 2 and values.stride(1) == 1 and values.stride(0) >= values.shape[1]
            )
            self.target_is_staged = values.is_conj() or values.is_neg() or not has_whole_rows
            return self.lend(values.contiguous() if self.target_is_staged else values)
        if isinstance(values, Tensor):
            return self.lend(values)
        # A capsule cannot say that its array is immutable, as JAX's are. An assignment does.
        values[:0] = values[:0]
        self.foreign_device = values.__dlpack_device__()
        return _foreign.lend(values)

    def array(self, name: str, values: Any) -> Any:
        return self.lend(self.checked(name, values))

    def scalar(self, name: str, value: Any) -> Any:
        if isinstance(value, (int, float, complex, np.number)):
            return complex(value)
        return self.array(name, value)

    def dense(self, name: str, matrix: Any, is_result: bool = False) -> tuple[Any, bool]:
        if is_result and not hasattr(matrix, "__dlpack__"):
            raise TypeError(f"{self.where}: {name} must be an array, found {type(matrix).__name__}")
        matrix = self.checked(name, matrix)
        by_columns = is_column_major(matrix)
        stored = matrix.T if by_columns else matrix
        return self.lend_target(name, stored) if is_result else self.lend(stored), by_columns

    def sparse(self, name: str, a: Sparse | Prepared, is_result: bool = False) -> tuple[Any, ...]:
        if isinstance(a, Graph):
            return a._handle, None
        if isinstance(a, ComplexGraph):
            return a.real._handle, a.imag._handle
        where = self.where
        if a.format not in FORMATS or len(a.shape) != 2 or a.base not in (0, 1):
            raise ValueError(
                f"{where}: {name} must have a format among {FORMATS}, two extents and a base of "
                f"0 or 1; found {a.format!r}, {a.shape} and {a.base}"
            )
        if is_result and not hasattr(a.values, "__dlpack__"):
            found = type(a.values).__name__
            raise TypeError(f"{where}: the values of {name} must be an array, found {found}")
        values = self.checked(name, a.values)
        return (
            FORMATS.index(a.format),
            [as_count(where, f"the shape of {name}", extent) for extent in a.shape],
            self.index(name, a.row_index),
            self.index(name, a.col_index),
            self.lend_target(name, values) if is_result else self.lend(values),
            int(a.base),
        )

    def index(self, name: str, values: Any) -> Any:
        if self.place is None and crosses_as_it_is(values, INDEX_TYPES):
            return values
        if is_torch(values):
            values = bridge().as_indices(self.where, name, values)
        elif not is_foreign(values):
            values = as_indices(self.where, f"an index of {name}", values)
        return self.lend(values)

    def finish(self, *held: object) -> None:
        """Called once the work is queued. `held` is what that work may still read."""
        if self.place is not None:
            self.place.hold_until_done(held)
        if self.foreign_device is not None:
            _core.synchronize(*self.foreign_device)  # its library may reuse the memory at once

    def take(self, result: _core.Tensor, like: Any) -> Any:
        """As the kind of array that `like` is, or as torch's if that was moved to a GPU."""
        if isinstance(like, Tensor):
            return wrap(result)
        if self.place is not None and (is_torch(like) or result.device != "cpu"):
            return self.place.take(result.capsule())
        if is_foreign(like):
            return _foreign.maker_of([like])(result.capsule())
        return _core.to_numpy(result.capsule())

    def deliver(self, result: _core.Tensor, is_copy: bool) -> None:
        """Makes sure that the target has the result, and that torch knows of the change."""
        target = self.target
        if is_copy or self.target_is_staged:
            target[...] = self.take(result, target)
        elif is_torch(target):
            sys.modules["torch"].autograd.graph.increment_version(target)
