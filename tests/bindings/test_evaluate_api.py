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


@pytest.mark.parametrize("bipartite", [False, True])
def test_graphs_score_as_their_files_do(tmp_path, bipartite):
    ends = np.random.default_rng(0).integers(30, size=(2, 2, 300))
    paths = [tmp_path / name for name in ("edges.csv", "held_out.csv")]
    for path, pairs in zip(paths, ends, strict=True):
        np.savetxt(path, pairs.T, "%d", header="src dst", comments="")
    embedding = nh.embed(paths[0], dim=4, bipartite=bipartite)
    expected = nh.evaluate(embedding, edges=paths[0], held_out=paths[1])
    for edges, held_out in (map(nh.read_graph, paths), map(nh.Graph.from_edge_index, ends)):
        assert nh.evaluate(embedding, edges=edges, held_out=held_out) == expected
    with pytest.raises(TypeError, match="from_edge_index"):
        nh.evaluate(embedding, edges=ends[0], held_out=ends[1])


def test_labels_may_come_in_the_order_of_the_vectors():
    rng = np.random.default_rng(0)
    embedding = nh.IdVectors(rng.permutation(50).astype(str), rng.normal(size=(50, 3)))
    y = embedding.vectors.argmax(1)
    assert nh.evaluate(embedding, y) == nh.evaluate(
        embedding, dict(zip(embedding.ids, y, strict=True))
    )
    with pytest.raises(ValueError, match="a label for each of 50 vectors"):
        nh.evaluate(embedding, np.eye(3)[y])


def test_a_file_is_scored_on_the_edges_and_columns_that_its_manifest_names(cli, tmp_path):
    rng = np.random.default_rng(0)
    edges, held_out, path = (tmp_path / name for name in ("edges.csv", "held.csv", "vectors.npz"))
    np.savetxt(edges, rng.integers(60, size=(200, 3)), "%d", header="a b c", comments="")
    np.savetxt(held_out, rng.integers(60, size=(200, 2)), "%d", header="src dst", comments="")
    cli.json("embed", edges, "-o", path, "--dim=4", "--source=c", "--target=b")

    scores = nh.evaluate(path, held_out=held_out)
    assert scores["edges_verified"]
    assert scores == nh.evaluate(path, edges=edges, held_out=held_out)
    assert scores.items() <= cli.json("evaluate", path, "--held-out", held_out).items()
    edges.write_text(edges.read_text() + "1 2 3\n")
    with pytest.raises(OSError, match="could pass for held out"):
        nh.evaluate(path, held_out=held_out)


@pytest.mark.parametrize("ending", [".npz", ".csv"])
def test_a_saved_embedding_is_read_back(tmp_path, ending):
    vectors = np.random.default_rng(0).random((3, 2), np.float32)
    path = (tmp_path / "vectors").with_suffix(ending)
    nh.IdVectors(np.array(["b", "a", "a"]), vectors, num_sources=2).save(path)
    found = nh.read_embedding(path)
    assert (list(found.ids), found.num_sources) == (["b", "a", "a"], 2)
    np.testing.assert_array_equal(found.vectors, vectors)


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
