"""Scores of predictions, as Python floats. They take any kind of array, with a gradient or not.

``labels`` has a class for each row, or -1. ``targets`` has a value for each prediction, or NaN.
``mask`` has a bool for each row. It is an error if nothing is left to score.
"""

from typing import Any, Literal, TypeAlias

from .. import _core
from .._arrays import as_count
from .._dispatch import handle_of
from .._graph import Graph
from .functional import as_mask
from .tensor import handle_for

Average: TypeAlias = Literal["micro", "macro"]


def constant(where: str, name: str, values: Any, device: str = "cpu") -> _core.Tensor:
    plain = values.detach() if getattr(values, "requires_grad", False) else values
    return handle_for(where, name, plain, None, device, copy=False)


def score(where: str, x: Any, y: Any, mask: Any = None, average: str = "micro") -> float:
    first = constant(where, "the predictions", x)
    second = constant(where, "the targets", y, first.device)
    rows = None if mask is None else constant(where, "mask", as_mask(where, mask), first.device)
    return _core.metric(where, first, second, rows, str(average))


def accuracy(logits: Any, labels: Any, mask: Any = None) -> float:
    """The share of rows whose label is their first largest logit."""
    return score("accuracy", logits, labels, mask)


def f1_score(logits: Any, labels: Any, average: Average, mask: Any = None) -> float:
    """As scikit-learn's, for the class of each row's largest logit."""
    return score("f1_score", logits, labels, mask, average)


def multilabel_f1_score(logits: Any, targets: Any, average: Average, mask: Any = None) -> float:
    """A positive logit predicts its column."""
    return score("multilabel_f1_score", logits, targets, mask, average)


def roc_auc(scores: Any, targets: Any, mask: Any = None) -> float:
    """The area under the ROC curve: as in OGB, the mean over the columns with both 0 and 1."""
    return score("roc_auc", scores, targets, mask)


def mean_absolute_error(predictions: Any, targets: Any, mask: Any = None) -> float:
    """Over all labelled entries."""
    return score("mean_absolute_error", predictions, targets, mask)


def root_mean_squared_error(predictions: Any, targets: Any, mask: Any = None) -> float:
    """Over all labelled entries."""
    return score("root_mean_squared_error", predictions, targets, mask)


def mean_reciprocal_rank(positive: Any, negative: Any) -> float:
    """``negative`` has a row of rivals for each positive score, or one vector for all."""
    return score("mean_reciprocal_rank", positive, negative)


def recall_at_k(users: Any, items: Any, held_out: Graph, excluded: Graph | None, k: int) -> float:
    """The mean share of a user's held-out items among the ``k`` with the largest dot products.

    Both graphs have an edge from an item to a user. Items in ``excluded`` are not recommended.
    """
    where = "recall_at_k"
    return _core.recall_at_k(
        constant(where, "users", users),
        constant(where, "items", items),
        handle_of(where, held_out, "held_out"),
        None if excluded is None else handle_of(where, excluded, "excluded"),
        as_count(where, "k", k),
    )
