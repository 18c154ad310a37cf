"""Scores of embeddings."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from . import _core
from ._arrays import as_count
from ._input import Path, Table, as_input, warn_of

MAX_SPLITS = 1000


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
        [str(node) for node in embedding.ids],
        np.asarray(embedding.vectors, np.float32),
        num_sources,
    )


def label_parts(labels: Path | Mapping[Any, Any]) -> object:
    """In the order in which a file's are read, so that both give the same splits."""
    if isinstance(labels, str | os.PathLike):
        return os.fsencode(labels)
    if not hasattr(labels, "items"):
        raise TypeError(
            f"evaluate: labels must be a path, or a mapping from ids; found {type(labels).__name__}"
        )

    def in_order(texts: Iterable[str]) -> list[str]:
        return sorted(set(texts), key=lambda text: (len(text.encode()), text.encode()))

    by_id: dict[str, list[str]] = {}
    for node, given in labels.items():
        is_many = isinstance(given, Iterable) and not isinstance(given, str)
        for label in given if is_many else [given]:
            if label is not None and not (isinstance(label, float) and np.isnan(label)):
                by_id.setdefault(str(node), []).append(str(label))
    ids = in_order(by_id)
    classes = in_order(label for own in by_id.values() for label in own)
    numbers = {label: number for number, label in enumerate(classes)}
    rows = [[numbers[label] for label in in_order(by_id[node])] for node in ids]
    return ids, classes, [0, *accumulate(map(len, rows))], [label for row in rows for label in row]


def evaluate(
    embedding: Any,
    labels: Path | Mapping[Any, Any] | None = None,
    *,
    edges: Path | Iterable[Path] | Table | None = None,
    held_out: Path | Iterable[Path] | Table | None = None,
    train_share: float = 0.9,
    splits: int = 5,
    seed: int = 0,
    side: str = "source",
) -> dict[str, float]:
    """The scores of ``nearhop evaluate``, for the result of ``embed`` or a file of vectors.

    ``labels`` is a file of ids and labels, or maps each id to a label or to several. It gives
    ``micro_f1`` and ``macro_f1``. In a bipartite embedding, ``side`` is where those ids are.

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
        None if labels is None else label_parts(labels),
        [] if edges is None else as_input(where, edges),
        None if held_out is None else as_input(where, held_out),
        float(train_share),
        splits,
        as_count(where, "seed", seed),
        side == "target",
    )
    warn_of(assumptions)
    return scores
