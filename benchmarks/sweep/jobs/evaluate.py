"""Scores of an embedding on labels and on held-out links. As a script: `python -m ... NPZ CSV`."""

import json
import sys
from typing import Any

import numpy as np

from sweep.feature import Case, Methods
from sweep.jobs.common import (
    CLASSES,
    by_command,
    by_script,
    file_of,
    job,
    node_classes,
    node_vectors,
)

SPLITS = 2
LEAST_NEGATIVES = 10_000


def named_vectors(case: Case) -> Any:
    import nearhop as nh

    return nh.IdVectors(
        np.arange(case.inputs.num_nodes).astype(str).astype(object), node_vectors(case)
    )


def f1_scores(scores: dict[str, float]) -> list[float]:
    return [scores["micro_f1"], scores["macro_f1"]]


def labels_for_nearhop(case: Case) -> Methods:
    import nearhop as nh

    embedding, y = named_vectors(case), node_classes(case)
    return {"NumPy": job(lambda: (case, f1_scores(nh.evaluate(embedding, y, splits=SPLITS))))}


def unit_vectors(x: Any) -> Any:
    return x / np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]


def by_sklearn(vectors: Any, y: Any, solver: str = "lbfgs") -> list[float]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import f1_score

    x, rng, scores = unit_vectors(vectors), np.random.default_rng(0), []
    for _ in range(SPLITS):
        train, test = np.split(rng.permutation(len(x)), [int(0.9 * len(x))])
        known, unknown = x[train], x[test]
        logits = [
            LogisticRegression(C=10, solver=solver, tol=1e-3)
            .fit(known, y[train] == label)
            .decision_function(unknown)
            for label in range(CLASSES)
        ]
        predicted = np.argmax(logits, 0)
        scores.append([f1_score(y[test], predicted, average=kind) for kind in ("micro", "macro")])
    return list(np.mean(scores, 0).tolist())


def labels_for_sklearn(case: Case) -> Methods:
    """Newton's method takes a cube of the width, and so is for the narrow ones."""
    x, y = node_vectors(case), node_classes(case)
    methods = {"scikit-learn": job(lambda: (case, by_sklearn(x, y)))}
    if case.width < 100:
        methods["scikit-learn, Newton"] = job(lambda: (case, by_sklearn(x, y, "newton-cholesky")))
    return methods


def labels_as_command(case: Case) -> Methods:
    vectors, labels, y = (
        file_of(case, "vectors.npz"),
        file_of(case, "labels.csv"),
        node_classes(case),
    )
    named_vectors(case).save(vectors)
    np.savetxt(labels, np.c_[np.arange(len(y)), y], "%d", ",", header="id,label", comments="")
    arguments = ("evaluate", vectors, "--labels", labels, "--splits", SPLITS)
    return {"command": job(lambda: (case, f1_scores(json.loads(by_command(*arguments)))))}


def labels_as_script(case: Case) -> Methods:
    arguments = (__name__, file_of(case, "vectors.npz"), file_of(case, "labels.csv"))
    return {"scikit-learn's script": job(lambda: (case, json.loads(by_script(*arguments))))}


def labels_digest(result: Any) -> list[float]:
    """The splits differ, so the scores agree only as far as the number of nodes allows."""
    case, scores = result
    return [score * min(case.inputs.num_nodes**0.5 / 4000, 0.1) for score in scores]


def seen_and_held_out(case: Case) -> list[Any]:
    edges = case.inputs.edge_index
    is_held = edges.sum(0) % 11 == 0
    return [np.ascontiguousarray(edges[:, chosen]) for chosen in (~is_held, is_held)]


def links_for_nearhop(case: Case) -> Methods:
    import nearhop as nh

    embedding, parts = named_vectors(case), seen_and_held_out(case)

    def evaluate() -> list[float]:
        seen, held = (nh.Graph.from_edge_index(part, case.inputs.num_nodes) for part in parts)
        scores = nh.evaluate(embedding, edges=seen, held_out=held)
        return [scores[key] for key in ("auc", "degree_auc", "num_links")]

    return {"NumPy": job(evaluate)}


def links_for_sklearn(case: Case) -> Methods:
    from sklearn.metrics import roc_auc_score

    from sweep.jobs.embed import adjacency

    vectors, size = node_vectors(case), case.inputs.num_nodes
    parts = [part.astype(np.int32) for part in seen_and_held_out(case)]

    def evaluate() -> list[float]:
        x, rng = unit_vectors(vectors), np.random.default_rng(0)
        seen, held = (adjacency(part, size) for part in parts)
        links = parts[1][:, parts[1][0] < parts[1][1]]
        pairs = [links := links[:, seen[tuple(links)] == 0]]
        count = missing = max(links.shape[1], LEAST_NEGATIVES)
        while missing > 0:
            i, j = drawn = rng.integers(size, size=(2, missing + 100), dtype=np.int32)
            pairs.append(drawn[:, (i != j) & (seen[i, j] == 0) & (held[i, j] == 0)][:, :missing])
            missing -= pairs[-1].shape[1]
        (i, j), degrees = np.hstack(pairs), np.diff(seen.indptr).astype(float)
        is_link = np.arange(links.shape[1] + count) < links.shape[1]
        scores = np.einsum("ij,ij->i", x[i], x[j]), degrees[i] * degrees[j]
        return [*(roc_auc_score(is_link, score) for score in scores), links.shape[1]]

    return {"scikit-learn": job(evaluate)}


if __name__ == "__main__":
    import polars as pl

    with np.load(sys.argv[1]) as file:
        rows = pl.DataFrame({"id": file["ids"]}).with_row_index()
        labelled = pl.read_csv(sys.argv[2], schema_overrides={"id": pl.String}).join(rows, "id")
        found = file["vectors"][labelled["index"].to_numpy()]
    print(json.dumps(by_sklearn(found, labelled["label"].to_numpy())))
