"""The kinds of data that ``train`` takes, from files and from arrays."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias, TypeVar

import numpy as np

from .. import _core
from .._arrays import Array, as_count, as_indices
from .._dispatch import handle_of
from .._graph import Graph
from .._input import Column, as_column, input_options, warn_of
from .features import Features, wrap_features
from .handles import stored
from .module import Path, named_handles
from .tensor import Tensor, plain_values

Target: TypeAlias = Literal["classes", "multilabel", "regression"]
Kind = TypeVar("Kind", bound="Data")


def wrapped(field: Any) -> Any:
    if isinstance(field, tuple):
        return tuple(map(wrapped, field))
    if isinstance(field, _core.Tensor | _core.Features):
        return wrap_features(field)
    return Graph(field) if isinstance(field, _core.Graph) else field


def unwrapped(field: Any) -> Any:
    if isinstance(field, tuple):
        return tuple(map(unwrapped, field))
    return field._sparse if isinstance(field, Features) else getattr(field, "_handle", field)


class Data:
    """Checked once, when it is made, so its attributes cannot be assigned."""

    _handle: _core.Data

    def _adopt(self, handle: _core.Data) -> None:
        vars(self).update({name: wrapped(x) for name, x in handle.fields().items()}, _handle=handle)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        advice = f"; use data.replace({name}=...)" if hasattr(self, "replace") else ""
        raise AttributeError(f"a {type(self).__name__} cannot be changed{advice}")

    def __reduce__(self) -> tuple[Any, ...]:
        fields = {name: x for name, x in vars(self).items() if name != "_handle"}
        return rebuild_data, (self._handle.kind, fields)


def rebuild_data(kind: int, fields: dict[str, Any]) -> Data:
    handles = {name: unwrapped(x) for name, x in fields.items()}
    data = data_from(_core.Data.from_fields(kind, handles))
    vars(data).update({name: fields[name] for name in ("ids", "classes") if name in fields})
    return data


class Labelled(Data):
    graph: Graph
    x: Tensor | None
    y: Tensor | None
    edge_attr: Tensor | None
    train: Tensor | None
    val: Tensor | None
    test: Tensor | None
    target: Target
    num_classes: int
    num_splits: int

    def _make(
        self, graph: Graph, parts: dict[str, Any], target: Any, split: int, seed: int
    ) -> None:
        where = type(self).__name__
        arrays = named_handles(where, file_arrays(where, parts))
        options = as_count(where, "split", split), as_count(where, "seed", seed), target
        handle = handle_of(where, graph, "graph")
        is_collection = "graph_offsets" in parts
        self._adopt(_core.Data.from_arrays(is_collection, arrays, handle, *options))

    def _replaced(self: Kind, names: tuple[str, ...], changes: dict[str, Any]) -> Kind:
        names += ("graph", "x", "y", "edge_attr", "train", "val", "test")
        fields = {name: getattr(self, name) for name in names + ("target",) * ("y" not in changes)}
        return type(self)(**fields | changes)

    @property
    def num_nodes(self) -> int:
        return self.graph.num_dst

    @property
    def num_features(self) -> int:
        return 0 if self.x is None else self.x.shape[1]

    @property
    def num_outputs(self) -> int:
        """The width of a model's output."""
        return self.num_classes or (0 if self.y is None else self.y.shape[-1])

    def __repr__(self) -> str:
        names = ("num_graphs", "num_nodes", "num_features", "num_outputs")
        shown = [f"{name}={getattr(self, name)}" for name in names if hasattr(self, name)]
        shown.insert(-2, f"num_edges={self.graph.num_edges}")
        if self.y is not None:
            sizes = (int(plain_values(mask).sum()) for mask in (self.train, self.val, self.test))
            shown += [f"target={self.target!r}", f"split={'/'.join(map(str, sizes))}"]
        return f"{type(self).__name__}({', '.join(shown)})"


class Dataset(Labelled):
    """One graph whose nodes have features ``x`` and targets ``y``. It copies the arrays.

    ``train``, ``val`` and ``test`` are masks or node numbers, and come back as masks. Without them
    each class is divided 60 / 20 / 20, by ``seed``. Masks of ``[nodes, splits]`` give their column
    ``split``. Mostly zero features become sparse. The rest is as for a file: see docs/formats.md.
    """

    edge_type: Tensor | None
    num_edge_types: int
    # What a user's own tables call the nodes and the classes. `replace` drops them.
    ids: Array | None = None
    classes: list[str] | None = None

    def __init__(
        self,
        graph: Graph,
        x: Any = None,
        y: Any = None,
        *,
        train: Any = None,
        val: Any = None,
        test: Any = None,
        edge_attr: Any = None,
        edge_type: Any = None,
        target: Target | None = None,
        split: int = 0,
        seed: int = 0,
    ) -> None:
        parts = {"x": x, "y": y, "edge_attr": edge_attr, "edge_type": edge_type}
        self._make(graph, parts | {"train": train, "val": val, "test": test}, target, split, seed)

    def replace(self, **changes: Any) -> Dataset:
        """A new one on the CPU, with other arguments in place of these."""
        return self._replaced(("edge_type",), changes)

    def to(self, device: str) -> Dataset:
        return expected(Dataset, data_from(self._handle.to(str(device))), "to")

    def __reduce__(self) -> tuple[Any, ...]:
        device = self.graph.device
        return super().__reduce__() if device == "cpu" else (Dataset.to, (self.to("cpu"), device))


class GraphCollection(Labelled):
    """Many graphs as one, with a row of ``y`` and an entry of each mask for each graph.

    Graph ``i`` has the nodes from ``offsets[i]`` up to ``offsets[i + 1]``. Integer features are
    categories. Edges come back sorted. Without masks each class is divided 80 / 10 / 10.
    """

    offsets: Tensor
    class_labels: list[int]
    node_categories: list[int]
    edge_categories: list[int]

    def __init__(
        self,
        graph: Graph,
        offsets: Any,
        x: Any = None,
        y: Any = None,
        *,
        train: Any = None,
        val: Any = None,
        test: Any = None,
        edge_attr: Any = None,
        target: Target | None = None,
        split: int = 0,
        seed: int = 0,
    ) -> None:
        parts = {"graph_offsets": offsets, "x": x, "y": y, "edge_attr": edge_attr}
        self._make(graph, parts | {"train": train, "val": val, "test": test}, target, split, seed)

    @property
    def num_graphs(self) -> int:
        return len(self.offsets) - 1

    def replace(self, **changes: Any) -> GraphCollection:
        """A new one, with other arguments in place of these."""
        return self._replaced(("offsets",), changes)


class KnowledgeGraph(Data):
    """Facts from ``read_data``. Each set is ``(head, relation, tail)``, as numbers of names."""

    entities: list[str]
    relations: list[str]
    train: tuple[Tensor, Tensor, Tensor]
    val: tuple[Tensor, Tensor, Tensor]
    test: tuple[Tensor, Tensor, Tensor]

    def __repr__(self) -> str:
        sizes = "/".join(str(len(part[0])) for part in (self.train, self.val, self.test))
        names = f"entities={len(self.entities)}, relations={len(self.relations)}"
        return f"KnowledgeGraph({names}, split={sizes})"


class Interactions(Data):
    """Choices from ``read_data``. ``train`` and ``test`` have an edge from an item to its user."""

    graph: Graph
    train: Graph
    test: Graph

    def __repr__(self) -> str:
        sizes = f"{self.train.num_edges}/{self.test.num_edges}"
        return (
            f"Interactions(users={self.train.num_dst}, items={self.train.num_src}, split={sizes})"
        )


class GraphBatch(NamedTuple):
    """Some graphs of a collection as one."""

    graph: Graph
    x: Tensor
    edge_attr: Tensor | None
    y: Tensor | None
    offsets: Tensor


def batch_graphs(data: GraphCollection, numbers: Any) -> GraphBatch:
    """The graphs with these numbers, in this order."""
    handle = expected(GraphCollection, data, "batch_graphs")._handle
    return GraphBatch(
        *wrapped(handle.batch(as_indices("batch_graphs", "numbers", numbers).tolist()))
    )


def data_from(handle: _core.Data) -> Data:
    data = object.__new__((Dataset, GraphCollection, KnowledgeGraph, Interactions)[handle.kind])
    data._adopt(handle)
    return data


def expected(kind: type[Kind], data: object, where: str) -> Kind:
    if not isinstance(data, kind):
        raise TypeError(f"{where}: expected a {kind.__name__}, found a {type(data).__name__}")
    return data


def as_mask(where: str, name: str, values: Any, count: int) -> Array:
    array = np.zeros(count, bool) if values is None else stored(where, name, plain_values(values))
    # Numbers do not repeat, so more than two that are all 0 or 1 are flags.
    if array.dtype == bool or array.ndim != 1 or (len(array) == count > 2 and array.max() <= 1):
        return array
    numbers = as_indices(where, name, array)
    if (outside := (numbers < 0) | (numbers >= count)).any():
        first = outside.argmax()
        raise ValueError(f"{where}: {name}[{first}] is {numbers[first]}, and y has {count} rows")
    return np.bincount(numbers, minlength=count) > 0


def file_arrays(where: str, parts: dict[str, Any]) -> dict[str, Array]:
    """The parts of a data set, in the forms and under the names that a file has them."""
    parts = dict(parts)
    sets = {name: parts.pop(name, None) for name in ("train", "val", "test")}
    x = parts.get("x")
    if hasattr(x, "tocoo"):
        x = Features(x)
    if isinstance(x, Features) and "graph_offsets" in parts:
        parts["x"] = x.to_dense()
    elif isinstance(x, Features):
        columns, rows = x.pattern.edges()
        offsets = np.searchsorted(rows, np.arange(len(x) + 1))
        parts |= {"x": None, "attr_data": x.values, "attr_shape": x.shape}
        parts |= {"attr_indices": columns, "attr_indptr": offsets}
    arrays = {
        name: stored(where, name, np.asarray(plain_values(values)))
        for name, values in parts.items()
        if values is not None
    }
    if all(values is None for values in sets.values()):
        return arrays
    if "y" not in arrays or arrays["y"].ndim == 0:
        raise ValueError(f"{where}: a split needs y, with a row for each example")
    masks = {name: as_mask(where, name, values, len(arrays["y"])) for name, values in sets.items()}
    splits = max((mask.shape[1] for mask in masks.values() if mask.ndim == 2), default=0)
    for name, mask in masks.items():
        # One test set may serve several splits.
        shared = splits > 0 and mask.ndim == 1
        arrays[f"{name}_mask"] = np.repeat(mask[:, None], splits, 1) if shared else mask
    return arrays


def read_data(
    path: Path,
    *,
    split: int = 0,
    seed: int = 0,
    target: Target | None = None,
    attributes: bool = True,
    folds: int = 0,
    features: Path | None = None,
    labels: Path | None = None,
    id_column: Column = None,
    label_column: Column = None,
    feature_columns: Sequence[str | int] = (),
    edges: Mapping[str, Any] | None = None,
) -> Data:
    """Reads whatever ``nearhop train`` does, with the options of its flags. Raises OSError.

    ``edges`` holds keywords of ``read_graph``, such as ``{"weight": 3}``.
    """
    where = "read_data"
    split, seed = as_count(where, "split", split), as_count(where, "seed", seed)
    folds = as_count(where, "folds", folds)
    if isinstance(feature_columns, str):
        raise TypeError(f"{where}: feature_columns must be a list, found {feature_columns!r}")
    tables = input_options(where, **(edges or {})) | {
        "features": os.fsencode(features or ""),
        "labels": os.fsencode(labels or ""),
        "id_column": as_column(where, "id_column", id_column),
        "label_column": as_column(where, "label_column", label_column),
        "feature_columns": [as_column(where, "feature_columns", c) for c in feature_columns],
    }
    handle = _core.Data.read(os.fspath(path), split, seed, target, bool(attributes), folds, tables)
    data = data_from(handle)
    if (provenance := handle.provenance()) is not None:
        ids, classes, assumptions = provenance
        vars(data).update(ids=np.array(ids, dtype=object), classes=classes)
        warn_of(assumptions)
    return data


def read_dataset(path: Path, **options: Any) -> Dataset:
    """``read_data`` for one graph."""
    return expected(Dataset, read_data(path, **options), os.fspath(path))


def read_collection(path: Path, **options: Any) -> GraphCollection:
    """``read_data`` for many graphs: a TU or OGB folder, or an .npz file."""
    return expected(GraphCollection, read_data(path, **options), os.fspath(path))


def write_dataset(data: Dataset, path: Path) -> None:
    """Writes an .npz file that the command, C++ and NumPy read, whole or not at all."""
    expected(Dataset, data, "write_dataset")._handle.write(os.fspath(path))
