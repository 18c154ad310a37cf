"""Scores of embeddings."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _core
from ._arrays import Array, as_count
from ._embed import as_rows, graph_parts
from ._graph import Graph
from ._input import Path, Table, warn_of

MAX_SPLITS = 1000

Edges: TypeAlias = Graph | Table | Path | Iterable[Path]


def embedding_parts(embedding: Any) -> object:
    if isinstance(embedding, str | os.PathLike):
        return os.fsencode(embedding)
    if not (hasattr(embedding, "ids") and hasattr(embedding, "vectors")):
        raise TypeError(
            "evaluate: embedding must be a path, or have ids and vectors; "
            f"found {type(embedding).__name__}"
        )
    num_sources = getattr(embedding, "num_sources", None)
    return (
        list(map(str, embedding.ids)),
        np.asarray(embedding.vectors, np.float32),
        num_sources,
    )


def label_pairs(labels: Any, embedding: Any) -> Iterable[tuple[Any, Any]]:
    if hasattr(labels, "items"):
        return list(labels.items())
    if not (hasattr(embedding, "ids") and hasattr(labels, "__len__")):
        raise TypeError(
            "evaluate: labels must be a path, a mapping from ids, or for an embedding in memory a "
            f"label for each vector; found {type(labels).__name__}"
        )
    if getattr(embedding, "num_sources", None) is not None:
        raise ValueError("evaluate: the labels of a bipartite embedding must be given by id")
    shape = tuple(getattr(labels, "shape", [len(labels)]))
    if shape != (len(embedding.ids),):
        raise ValueError(
            f"evaluate: expected a label for each of {len(embedding.ids)} vectors, found {shape}"
        )
    return zip(embedding.ids, labels.tolist() if hasattr(labels, "tolist") else labels, strict=True)


def label_parts(labels: Any, embedding: Any) -> object:
    if isinstance(labels, str | os.PathLike):
        return os.fsencode(labels)
    nodes, names = [], []
    for node, given in label_pairs(labels, embedding):
        is_many = hasattr(given, "__iter__") and not isinstance(given, str)
        for label in given if is_many else (given,):
            if label is not None and not (isinstance(label, float) and math.isnan(label)):
                nodes.append(str(node))
                names.append(str(label))
    return nodes, names


def link_parts(edges: Edges) -> object:
    return graph_parts(edges) if isinstance(edges, Graph) else as_rows("evaluate", edges)


def evaluate(
    embedding: Any,
    labels: Path | Mapping[Any, Any] | Sequence[Any] | Array | None = None,
    *,
    edges: Edges | None = None,
    held_out: Edges | None = None,
    train_share: float = 0.9,
    splits: int = 5,
    seed: int = 0,
    side: str = "source",
) -> dict[str, float]:
    """The scores of ``nearhop evaluate``, for the result of ``embed`` or a file of vectors.

    ``labels`` is a file of ids and labels, maps each id to a label or to several, or has the label
    of each vector in turn. It gives ``micro_f1`` and ``macro_f1``. In a bipartite embedding,
    ``side`` is where those ids are.

    ``held_out`` gives ``auc`` and ``degree_auc``. It needs ``edges``, all those that were embedded:
    a link that is among them is counted in ``num_links_seen``, and is not scored. For a file that
    ``nearhop embed`` wrote they may be left out, since its manifest names them; files of edges are
    checked against it, and ``edges_verified`` is then true.
    """
    where = "evaluate"
    if labels is None and held_out is None:
        raise ValueError(f"{where}: give labels, or held_out and edges")
    has_manifest = isinstance(embedding, str | os.PathLike) and held_out is not None
    if (edges is None) != (held_out is None) and not has_manifest:
        raise ValueError(f"{where}: held_out and edges must be given together")
    if side not in ("source", "target"):
        raise ValueError(f"{where}: side must be 'source' or 'target', found {side!r}")
    if as_count(where, "splits", splits) > MAX_SPLITS:
        raise ValueError(f"{where}: splits must be at most {MAX_SPLITS}, found {splits}")
    scores, assumptions = _core.evaluate(
        embedding_parts(embedding),
        None if labels is None else label_parts(labels, embedding),
        [] if edges is None else link_parts(edges),
        None if held_out is None else link_parts(held_out),
        float(train_share),
        splits,
        as_count(where, "seed", seed),
        side == "target",
    )
    warn_of(assumptions)
    return scores
