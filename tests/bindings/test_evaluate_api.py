"""nh.evaluate gives what the command gives."""

from types import SimpleNamespace

import numpy as np
import pytest

import nearhop as nh


def test_arrays_and_mappings_score_as_their_files_do(cli, tmp_path):
    rng = np.random.default_rng(0)
    embedding = SimpleNamespace(ids=np.arange(60), vectors=rng.normal(size=(60, 5)))
    labels = {node: rng.choice(12, 2).tolist() for node in rng.permutation(60)} | {60: None}
    files = {name: tmp_path / f"{name}.csv" for name in ("labels", "edges", "held_out")}
    rows = [f"{node},{label}\n" for node, own in labels.items() for label in own or []]
    files["labels"].write_text("".join(["id,label\n", *rows]))
    for name in ("edges", "held_out"):
        np.savetxt(
            files[name], rng.integers(60, size=(200, 2)), "%d", header="src dst", comments=""
        )
    path = tmp_path / "vectors.npz"
    np.savez(path, ids=embedding.ids.astype(str), vectors=embedding.vectors.astype("f4"))

    scores = nh.evaluate(embedding, labels, edges=files["edges"], held_out=files["held_out"])
    assert scores == nh.evaluate(path, **files)
    flags = [f"--{name.replace('_', '-')}={file}" for name, file in files.items()]
    assert {"micro_f1", "auc"} <= scores.keys()
    assert scores.items() <= cli.json("evaluate", path, *flags).items()


@pytest.mark.parametrize(
    ("ids", "vectors", "message"),
    [
        ("ab", np.ones((3, 2)), r"vectors must be float32\[2, 2\]"),
        ("aa", np.ones((2, 2)), "the id 'a' twice"),
        ("ab", [[1, np.nan], [1, 1]], "not finite"),
    ],
)
def test_a_bad_embedding_is_refused(ids, vectors, message):
    with pytest.raises(ValueError, match=message):
        nh.evaluate(SimpleNamespace(ids=ids, vectors=vectors), {"a": 0, "b": 1})


def test_labels_name_one_side_of_a_bipartite_embedding():
    nodes = np.arange(20)
    vectors = np.eye(2)[np.concatenate([nodes // 10, nodes % 2])]
    embedding = nh.IdVectors(np.tile(nodes.astype(str), 2), vectors, num_sources=20)
    labels = {node: node % 2 for node in range(20)}
    assert nh.evaluate(embedding, labels, side="target")["micro_f1"] == 1
    assert nh.evaluate(embedding, labels)["micro_f1"] < 0.8
