"""Operators over rows that are grouped by an index or by offsets, with no Graph.

Group ``s`` of ``offsets`` is the rows ``offsets[s]:offsets[s + 1]``. An empty group reduces to 0.
"""

from typing import Any

from ._arrays import as_optional_count
from ._dispatch import ArrayT, Reduce, feature, indices, number, run_one
from ._precision import lowered


def grouped(where: str, options: list[Any], name: str, groups: Any, x: Any) -> Any:
    return run_one(where, [], options, feature(where, "x", x), indices(where, name, groups))


def multiplied(where: str, name: str, groups: Any, x: Any, weight: Any) -> Any:
    factors = lowered([feature(where, "x", x)], [feature(where, "weight", weight)])
    return run_one(where, [], [], *factors, indices(where, name, groups))


def gather(x: ArrayT, index: Any) -> ArrayT:
    """``x[index]``, for a vector of row numbers that are not negative."""
    result: ArrayT = run_one(
        "gather", [], [], number("gather", "x", x), indices("gather", "index", index)
    )
    return result


def scatter(x: ArrayT, index: Any, size: int | None = None, reduce: Reduce = "sum") -> ArrayT:
    """Row ``s`` of the result reduces the rows of ``x`` whose index is ``s``."""
    options = [as_optional_count("scatter", "size", size), str(reduce)]
    result: ArrayT = grouped("scatter", options, "index", index, x)
    return result


def scatter_softmax(x: ArrayT, index: Any) -> ArrayT:
    """The softmax, for each column, over the rows that have the same index."""
    result: ArrayT = grouped("scatter_softmax", [], "index", index, x)
    return result


def segment_reduce(x: ArrayT, offsets: Any, reduce: Reduce = "sum") -> ArrayT:
    """Row ``s`` of the result reduces group ``s``."""
    result: ArrayT = grouped("segment_reduce", [str(reduce)], "offsets", offsets, x)
    return result


def segment_softmax(x: ArrayT, offsets: Any) -> ArrayT:
    """The softmax, for each column, over each group."""
    result: ArrayT = grouped("segment_softmax", [], "offsets", offsets, x)
    return result


def relation_matmul(x: ArrayT, weight: ArrayT, relation: Any) -> ArrayT:
    """Row ``i`` is ``x[i] @ weight[relation[i]]``, for a weight of ``[relations, in, out]``."""
    result: ArrayT = multiplied("relation_matmul", "relation", relation, x, weight)
    return result


def segment_matmul(x: ArrayT, weight: ArrayT, offsets: Any) -> ArrayT:
    """Multiplies group ``s`` by ``weight[s]``: ``relation_matmul`` for rows that are in order."""
    result: ArrayT = multiplied("segment_matmul", "offsets", offsets, x, weight)
    return result
