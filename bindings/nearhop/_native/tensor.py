"""The engine's tensor, which records its own gradients."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .. import _core
from .._arrays import Array, as_real
from .._kinds import HALVES, is_torch, type_name
from .handles import (
    as_type,
    call,
    copy_by_dlpack,
    dtype_named,
    needs_dlpack,
    parse_target,
    parse_type,
    stored,
    unusual_type,
)
from .indexing import select

Self = TypeVar("Self", bound="Tensor")
REAL_TYPES = ("float32", "float64", *HALVES)


def handle_for(
    where: str,
    name: str,
    values: Any,
    dtype: str | None = None,
    device: str = "cpu",
    copy: bool | None = None,
) -> _core.Tensor:
    """An operand. An array goes to `device`, and is copied if a backward pass might read it."""
    if isinstance(values, Tensor):
        return as_type(values._handle, dtype)
    if needs_dlpack(values):
        handle = copy_by_dlpack(where, name, values)
    else:
        array = stored(where, name, values, dtype)
        handle = _core.Tensor.from_array(array, _core.is_grad_enabled() if copy is None else copy)
    handle = as_type(handle, dtype)
    stays = device == "cpu" or handle.device != "cpu"
    return handle if stays else call(_core.to_device(device), handle)


def arithmetic(op: str) -> tuple[Callable[[Tensor, Any], Tensor], ...]:
    """The plain, the reflected and the augmented form of an operator."""
    function = _core.broadcast(op)

    def compute(self: Tensor, other: Any, order: int) -> Tensor:
        # A number must not be rounded to 16 bits first.
        if isinstance(other, (float, int, np.number)) and self._handle.dtype in HALVES:
            return compute(self.to("float32"), other, order).to(self._handle.dtype)
        return wrap(call(function, *self._with(op, other)[::order]))

    def plain(self: Tensor, other: Any) -> Tensor:
        return compute(self, other, 1)

    def reflected(self: Tensor, other: Any) -> Tensor:
        return compute(self, other, -1)

    def augmented(self: Tensor, other: Any) -> Tensor:
        # Whoever else holds a parameter must see it change. Other tensors are values.
        if not (self._handle.is_leaf or isinstance(self, Parameter | Buffer)):
            return plain(self, other)
        if self.requires_grad and _core.is_grad_enabled():
            raise ValueError(f"{op}: a parameter can be changed in place only under no_grad()")
        return self.copy_from(plain(self, other))

    return plain, reflected, augmented


def comparison(op: Callable[[Any, Any], Any]) -> Callable[[Tensor, Any], Any]:
    return lambda self, other: op(self.numpy(), plain_values(other))


class Tensor:
    """An array of up to four axes on a device, with reverse-mode gradients.

    It copies ``values``. Python's floats become float32, and arrays keep their type, but narrow
    integers are widened unless ``dtype`` is int8. Any operator that is given a Tensor returns one.
    ``+ - * /`` broadcast as in NumPy, and take arrays and numbers too. Comparisons and ``argmax``
    give NumPy arrays. Complex values are only stored, for ``nearhop.blas``.
    """

    __slots__ = ("__weakref__", "_handle")
    __array_ufunc__ = None  # NumPy's functions would lose the gradient
    _handle: _core.Tensor

    def __init__(
        self,
        values: Any,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        requires_grad: bool = False,
    ) -> None:
        name = None if dtype is None else parse_type("Tensor", dtype)
        if name is None and (own := unusual_type(values)) != "int8":
            name = own
        if isinstance(values, Tensor):
            handle = call(_core.clone(), handle_for("Tensor", "values", values.detach(), name))
        else:
            handle = handle_for("Tensor", "values", values, name, copy=True)
        self._handle = handle if device is None else call(_core.to_device(str(device)), handle)
        if requires_grad:
            self._handle.set_requires_grad(True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._handle.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        """NumPy's, or ``nearhop.bfloat16``."""
        return dtype_named(self._handle.dtype)

    @property
    def device(self) -> str:
        return self._handle.device

    def numel(self) -> int:
        return math.prod(self.shape)

    def numpy(self) -> Array:
        """The values, without their history: a read-only view on the CPU, and otherwise a copy.

        bfloat16 is copied to float32.
        """
        array = self._handle.numpy()
        array.flags.writeable = False
        return array

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self._handle.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def to(self, target: DTypeLike) -> Tensor:
        """On a device of ``devices()``, or in another type. Gradients pass."""
        dtype, device = parse_target("to", target)
        return self._apply(_core.to_dtype(dtype) if dtype else _core.to_device(str(device)))

    def clone(self) -> Tensor:
        """A copy, through which gradients pass."""
        return self._apply(_core.clone())

    def copy_from(self: Self, source: Any) -> Self:
        """Overwrites the values with others of this shape. Nothing is recorded."""
        self._handle.copy_from(
            handle_for("copy_from", "source", source, self.dtype.name, copy=False)
        )
        return self

    @property
    def requires_grad(self) -> bool:
        return self._handle.requires_grad

    def set_requires_grad(self: Self, required: bool = True) -> Self:
        """Makes this tensor a leaf, to whose ``grad`` backward passes add."""
        self._handle.set_requires_grad(bool(required))
        return self

    @property
    def grad(self) -> Tensor | None:
        """None until a backward pass has reached this leaf."""
        handle = self._handle.grad()
        return None if handle is None else wrap(handle)

    def zero_grad(self) -> None:
        self._handle.zero_grad()

    def detach(self) -> Tensor:
        """The same memory, without its history."""
        return wrap(self._handle.detach())

    def backward(self, grad: Any = None, retain_graph: bool = False) -> None:
        """Adds to each leaf the gradient of this scalar, or of its dot product with ``grad``."""
        if grad is not None:
            grad = handle_for("backward", "grad", grad, self._handle.dtype, self.device)
        self._handle.backward(grad, bool(retain_graph))

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """One extent may be -1. It is a view unless the rows lie apart."""
        extents = [operator.index(extent) for part in shape for extent in np.atleast_1d(part)]
        rest = -math.prod(extents)
        if extents.count(-1) == 1 and rest > 0 and self.numel() % rest == 0:
            extents[extents.index(-1)] = self.numel() // rest
        return self._apply(_core.view(extents))

    view = reshape

    @property
    def T(self) -> Tensor:
        """A matrix's transpose, as a copy."""
        return self._apply(_core.transpose())

    def narrow(self, axis: int, begin: int, length: int) -> Tensor:
        """A view of part of the first or second axis."""
        return self._apply(_core.narrow(axis, begin, length))

    def __getitem__(self, key: Any) -> Tensor:
        return select(self, key)

    def _rows(self, index: Any) -> Tensor:
        numbers = handle_for("gather", "index", index, device=self.device)
        return wrap(call(_core.gather(), self._handle, numbers))

    def sum(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return self._reduce("sum", axis, keepdims)

    def mean(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return self._reduce("mean", axis, keepdims)

    def max(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return self._reduce("max", axis, keepdims)

    def min(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return self._reduce("min", axis, keepdims)

    def argmax(self, axis: int | None = None) -> Any:
        return self.numpy().argmax(axis)

    def _reduce(self, name: str, axis: int | None, keepdims: bool) -> Tensor:
        shape = self.shape
        if axis is None:
            whole = {"sum": _core.sum, "mean": _core.mean}.get(name)
            result = self._apply(whole()) if whole else self.reshape(-1)._reduce(name, 0, False)
            return result.reshape((1,) * len(shape)) if keepdims else result
        if not -len(shape) <= axis < len(shape):
            raise ValueError(f"{name}: shape {shape} has no axis {axis}")
        axis %= len(shape)
        result = self._apply(_core.reduce_axis(axis, name))
        return result if keepdims else result.reshape(*shape[:axis], *shape[axis + 1 :])

    def _apply(self, function: _core.Call) -> Tensor:
        return wrap(call(function, self._handle))

    def _with(self, where: str, other: Any) -> tuple[_core.Tensor, _core.Tensor]:
        """Both operands in one floating type: the wider of any that are Tensors."""
        own = self._handle
        dtype = first = own.dtype
        second = other._handle.dtype if isinstance(other, Tensor) else first
        if first != second or first not in REAL_TYPES:
            dtype = "float64" if "float64" in (first, second) else "float32"
            own = as_type(own, dtype)
        if not isinstance(other, Tensor) and isinstance(other, (float, int, numbers.Real)):
            return own, _core.Tensor.full([], dtype, float(other), own.device)
        return own, handle_for(where, "the other operand", other, dtype, own.device)

    __add__, __radd__, __iadd__ = arithmetic("add")
    __sub__, __rsub__, __isub__ = arithmetic("sub")
    __mul__, __rmul__, __imul__ = arithmetic("mul")
    __truediv__, __rtruediv__, __itruediv__ = arithmetic("div")
    __eq__, __ne__ = comparison(operator.eq), comparison(operator.ne)
    __lt__, __le__ = comparison(operator.lt), comparison(operator.le)
    __gt__, __ge__ = comparison(operator.gt), comparison(operator.ge)
    __hash__ = object.__hash__

    def __neg__(self) -> Tensor:
        return self * -1

    def __abs__(self) -> Tensor:
        return wrap(call(_core.maximum(), *self._with("abs", -self)))

    def __pow__(self, exponent: float) -> Tensor:
        power = as_real("pow", "the exponent", exponent)
        if not (2 * power).is_integer() or not 0 < abs(power) <= 16:
            raise ValueError(f"pow: expected a multiple of 0.5 up to 16, and not 0; found {power}")
        whole, half = divmod(int(2 * abs(power)), 2)
        factors = [self] * whole + [self._apply(_core.sqrt()) for _ in range(half)]
        result: Tensor = math.prod(factors[1:], start=factors[0])
        return result if power > 0 else 1 / result

    def __matmul__(self, other: Any) -> Tensor:
        return product(*self._factors(other))

    def __rmatmul__(self, other: Any) -> Tensor:
        return product(*reversed(self._factors(other)))

    def _factors(self, other: Any) -> list[Tensor]:
        """In autocast's type, if any, but for a float32 parameter, whose gradient stays exact."""
        dtype = _core.autocast_type()
        if dtype is None or "float64" in (
            self._handle.dtype,
            isinstance(other, Tensor) and other._handle.dtype,
        ):
            return list(map(wrap, self._with("matmul", other)))
        keeps = isinstance(other, Parameter) and other._handle.dtype == "float32"
        second = handle_for(
            "matmul", "the other operand", other, None if keeps else dtype, self.device
        )
        return [self.to(dtype), wrap(second)]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        self._require_constant("NumPy")
        array = self.numpy()
        if copy is False and (
            self.device != "cpu" or np.dtype(dtype or array.dtype) != array.dtype
        ):
            raise ValueError("this tensor cannot be such an array without a copy")
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: Any = None,
    ) -> Any:
        self._require_constant("DLPack")
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(f"this tensor is on {self.device}; move it with to()")
        # The consumer may write, and a plan checks an index only when it knows of an edit.
        must_copy = copy or (copy is None and self.dtype.kind == "i")
        capsule = (self.clone() if must_copy else self)._handle.capsule()
        _core.synchronize(*self.__dlpack_device__())
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._handle.dlpack_device()

    def _require_constant(self, consumer: str) -> None:
        if self.requires_grad:
            raise ValueError(f"{consumer} would lose this tensor's gradient; detach() it first")

    def __reduce__(self) -> tuple[Any, ...]:
        handle = self._handle
        return rebuild, (type(self), self.numpy(), handle.dtype, handle.device, handle.is_leaf)

    def __repr__(self) -> str:
        name = type(self).__name__
        parts = [np.array2string(self.numpy(), separator=", ", prefix=name + "(", precision=4)]
        parts += [f"shape={self.shape}"] * (self.numel() > np.get_printoptions()["threshold"])
        parts += [f"dtype={self.dtype}"] + [f"device={self.device!r}"] * (self.device != "cpu")
        return f"{name}({', '.join(parts + ['requires_grad=True'] * self.requires_grad)})"


class Parameter(Tensor):
    """A tensor that a Module learns, once it is one of its attributes."""

    __slots__ = ()

    def __init__(
        self, values: Any, dtype: DTypeLike | None = np.float32, device: str | None = None
    ) -> None:
        super().__init__(values, dtype, device, requires_grad=True)


class Buffer(Tensor):
    """A tensor that is part of a Module's state, and follows its ``to()``, but is not learned."""

    __slots__ = ()


def wrap(handle: _core.Tensor, kind: type[Tensor] = Tensor) -> Tensor:
    tensor = object.__new__(kind)
    tensor._handle = handle
    return tensor


def rebuild(kind: type[Tensor], values: Array, dtype: str, device: str, is_leaf: bool) -> Tensor:
    return wrap(Tensor(values, dtype, device, is_leaf)._handle, kind)


def plain_values(values: Any) -> Any:
    if isinstance(values, Tensor):
        return values.numpy()
    return (
        Tensor(values).numpy() if is_torch(values) and type_name(values) == "bfloat16" else values
    )


def product(a: Tensor, b: Tensor) -> Tensor:
    """Of a matrix or a vector `b`, and the last axis of `a`."""
    if a.ndim == b.ndim == 2:
        return wrap(call(_core.matmul(), a._handle, b._handle))
    if a.ndim == 0 or b.ndim not in (1, 2):
        raise ValueError(f"matmul: cannot multiply the shapes {a.shape} and {b.shape}")
    rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
    result = product(rows, b.reshape(len(b), math.prod(b.shape[1:])))
    return result.reshape(*a.shape[:-1], *b.shape[1:])
