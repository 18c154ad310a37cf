"""Operators over rows that are grouped by an index or by offsets, with no Graph.

Group ``s`` of ``offsets`` is the rows ``offsets[s]:offsets[s + 1]``. An empty group reduces to 0.
"""

from typing import Any

from . import _core
from ._arrays import as_optional_count
from ._dispatch import ArrayT, Reduce, features, indices, numbers, run_one


def grouped(where: str, call: _core.Call, name: str, groups: Any, **floats: Any) -> Any:
    return run_one(call, *features(where, **floats), indices(where, name, groups))


def gather(x: ArrayT, index: Any) -> ArrayT:
    """``x[index]``, for a vector of row numbers that are not negative."""
    result: ArrayT = run_one(
        _core.gather(), *numbers("gather", x=x), indices("gather", "index", index)
    )
    return result


def scatter(x: ArrayT, index: Any, size: int | None = None, reduce: Reduce = "sum") -> ArrayT:
    """Row ``s`` of the result reduces the rows of ``x`` whose index is ``s``."""
    call = _core.scatter(as_optional_count("scatter", "size", size), str(reduce))
    result: ArrayT = grouped("scatter", call, "index", index, x=x)
    return result


def scatter_softmax(x: ArrayT, index: Any) -> ArrayT:
    """The softmax, for each column, over the rows that have the same index."""
    result: ArrayT = grouped("scatter_softmax", _core.scatter_softmax(), "index", index, x=x)
    return result


def segment_reduce(x: ArrayT, offsets: Any, reduce: Reduce = "sum") -> ArrayT:
    """Row ``s`` of the result reduces group ``s``."""
    call = _core.segment_reduce(str(reduce))
    result: ArrayT = grouped("segment_reduce", call, "offsets", offsets, x=x)
    return result


def segment_softmax(x: ArrayT, offsets: Any) -> ArrayT:
    """The softmax, for each column, over each group."""
    result: ArrayT = grouped("segment_softmax", _core.segment_softmax(), "offsets", offsets, x=x)
    return result


def relation_matmul(x: ArrayT, weight: ArrayT, relation: Any) -> ArrayT:
    """Row ``i`` is ``x[i] @ weight[relation[i]]``, for a weight of ``[relations, in, out]``."""
    call = _core.relation_matmul()
    result: ArrayT = grouped("relation_matmul", call, "relation", relation, x=x, weight=weight)
    return result


def segment_matmul(x: ArrayT, weight: ArrayT, offsets: Any) -> ArrayT:
    """Multiplies group ``s`` by ``weight[s]``: ``relation_matmul`` for rows that are in order."""
    call = _core.segment_matmul()
    result: ArrayT = grouped("segment_matmul", call, "offsets", offsets, x=x, weight=weight)
    return result
