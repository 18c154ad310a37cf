"""Sparse features, and the scaling of features."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .. import _core
from .._arrays import Array, Quantized
from .._graph import Graph
from .._kinds import HALVES, type_name
from .handles import call, parse_target
from .tensor import Tensor, handle_for, wrap

Scaling: TypeAlias = Literal["none", "rows", "columns"]
AnyFeatures: TypeAlias = "_core.Tensor | _core.Features"


class Features(Tensor):
    """A constant sparse matrix, from SciPy's or from the Graph that ``from_scipy`` would give.

    Layers, ``dropout``, scaling and ``features @ weight`` keep it sparse. Whatever else takes a
    Tensor gets a dense copy, at each use.
    """

    __slots__ = ("_sparse",)

    def __init__(self, matrix: Any, values: Any = None) -> None:
        graph = matrix if isinstance(matrix, Graph) else Graph.from_scipy(matrix)
        if values is None:
            values = graph.sorted().weight()
        if values is None:
            values = np.ones(graph.num_edges, np.float32)
        dtype = "float64" if getattr(matrix, "dtype", values.dtype) == np.float64 else "float32"
        self._sparse = _core.Features(
            graph._handle, handle_for("Features", "values", values, dtype, graph.device, copy=True)
        )

    @property
    def _handle(self) -> _core.Tensor:  # type: ignore[override]
        return self._sparse.to_dense()

    @property
    def pattern(self) -> Graph:
        """An edge from the column to the row of each stored entry, in CSR order."""
        return Graph(self._sparse.pattern())

    @property
    def values(self) -> Tensor:
        """The stored entries, in the pattern's order."""
        return wrap(self._sparse.values())

    @property
    def shape(self) -> tuple[int, ...]:
        num_src, num_dst, _ = self._sparse.pattern().sizes
        return num_dst, num_src

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def device(self) -> str:
        return self.values.device

    @property
    def requires_grad(self) -> bool:
        return False

    def with_values(self, values: Tensor) -> Tensor:
        return wrap_features(self._sparse.with_values(values._handle))

    def to_dense(self) -> Tensor:
        return wrap(self._handle)

    def to(self, target: DTypeLike) -> Tensor:
        device = parse_target("to", target)[1]
        if device == self.device:
            return self
        if device is None:
            return self.with_values(self.values.to(target))
        return Features(self.pattern.to(device), self.values.to(device))

    def copy_from(self, source: Any) -> NoReturn:
        raise TypeError("sparse features are constant; call to_dense() first")

    def set_requires_grad(self, required: bool = True) -> NoReturn:
        self.copy_from(None)

    def __matmul__(self, other: Any) -> Tensor:
        weight = handle_for("matmul", "the other operand", other, self.dtype.name, self.device)
        product = _core.spmm(self._sparse.pattern(), "mul", "sum", None, None, None, None)
        return wrap(call(product, weight, self._sparse.values()))

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild_features, (self.pattern.to("cpu"), self.values.to("cpu"), self.device)

    def __repr__(self) -> str:
        entries = self.pattern.num_edges
        return f"Features(shape={self.shape}, entries={entries}, dtype={self.dtype})"


def rebuild_features(pattern: Graph, values: Tensor, device: str) -> Tensor:
    return Features(pattern, values).to(device)


def wrap_features(handle: AnyFeatures) -> Tensor:
    if isinstance(handle, _core.Tensor):
        return wrap(handle)
    features = object.__new__(Features)
    features._sparse = handle
    return features


def features_for(
    where: str,
    name: str,
    x: Any,
    dtype: str | None = None,
    device: str = "cpu",
    copy: bool | None = None,
) -> AnyFeatures | None:
    """As handle_for(), but sparse and quantised features stay so."""
    if isinstance(x, Quantized):
        if type_name(x.values) != "int8":
            raise TypeError(f"{where}: {name}.values must be int8, found {type_name(x.values)}")
        return _core.Features.from_int8(
            handle_for(where, name, x.values, "int8", device, copy),
            handle_for(where, name, x.scale, "float32", device, copy),
        )
    if hasattr(x, "tocoo"):
        x = Features(x).to(device)
    if isinstance(x, Features):
        dtype = "float32" if dtype in HALVES else dtype  # they are a graph's weights
        return (x if dtype in (None, x.dtype.name) else x.to(dtype))._sparse  # type: ignore[attr-defined, no-any-return]
    return None if x is None else handle_for(where, name, x, dtype, device, copy)


def real_features(x: Any) -> AnyFeatures | None:
    dtype = "float64" if getattr(x, "dtype", None) == np.float64 else "float32"
    return features_for("scale_features", "x", x, dtype, copy=True)


class Scaler(NamedTuple):
    """A scaling, with the statistics of the features that ``fit_scaler`` saw. Call it on features.

    For "columns" a value becomes ``(value - shift) * factor``. Sparse features have no shift.
    """

    scaling: Scaling = "none"
    shift: Array | None = None
    factor: Array | None = None

    def __call__(self, x: Any) -> Tensor:
        return wrap_features(_core.apply_scaler(real_features(x), *self._handles()))

    def _handles(self) -> tuple[str, _core.Tensor | None, _core.Tensor | None]:
        shift, factor = (
            None if part is None else Tensor(part, np.float64)._handle for part in self[1:]
        )
        return self.scaling, shift, factor


def scaler_of(scaling: Any, *statistics: _core.Tensor | None) -> Scaler:
    return Scaler(scaling, *(None if part is None else wrap(part).numpy() for part in statistics))


def fit_scaler(x: Any, scaling: Scaling) -> Scaler:
    """With "rows", each row's absolute values sum to 1. With "columns", each has variance 1."""
    return scaler_of(scaling, *_core.fit_scaler(real_features(x), scaling))


def scale_features(x: Any, scaling: Scaling) -> Tensor:
    """Fits a scaler and applies it. Sparse features stay sparse, and no gradient passes."""
    return fit_scaler(x, scaling)(x)
