"""`train`, `predict` and `info` on a user's own edge files and tables."""

import csv
import gzip

import numpy as np
import pytest

COUNT = 60
IDS = ["007", "7", "Doe, J", *(f"u{i}" for i in range(3, COUNT))]
KINDS = ["cat", "dog"]


def write(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def read(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def files(tmp_path):
    """Two rings, and a last node of each kind with no edge. Each table is in its own order."""
    edges = [(IDS[i], IDS[(i + 2) % (COUNT - 2)], 1 + i % 3) for i in range(COUNT - 2)]
    write(tmp_path / "edges.csv", [("source", "target", "n"), *edges])
    features = [(IDS[i], i % 2, 1 - i % 2) for i in reversed(range(COUNT))]
    write(tmp_path / "features.csv", [("id", "barks", "purrs"), *features])
    labels = [(IDS[i], KINDS[i % 2]) for i in range(COUNT)]
    write(tmp_path / "labels.csv", [("node", "label"), *labels[:50]])
    return tmp_path


def test_predictions_come_back_in_the_users_terms(cli, files):
    edges, model, out = files / "edges.csv", files / "model.safetensors", files / "out.csv"
    tables = ["--features", files / "features.csv", "--labels", files / "labels.csv"]
    assert cli.json("train", edges, *tables, "--weight", "n", "-o", model)["test_accuracy"] == 1
    cli.json("predict", model, edges, *tables[:2], "--weight", "n", "-o", out)
    expected = read(out)
    assert {r["node"]: r["prediction"] for r in expected} == dict(zip(IDS, KINDS * 30, strict=True))

    # The model remembers its columns, wherever they are.
    moved = [(r["purrs"], "text", r["id"], r["barks"]) for r in read(files / "features.csv")]
    write(files / "new.csv", [("purrs", "note", "id", "barks"), *moved])
    cli.json("predict", model, edges, "--features", files / "new.csv", "-o", out)
    assert read(out) == expected
    cli.json("predict", model, edges, *tables[:2], "-o", files / "out.npz")
    assert np.load(files / "out.npz")["node_text"].tolist() == [r["node"] for r in expected]
    assert "would overwrite" in cli.error("predict", model, edges, *tables[:2], "-o", tables[1])


def test_links_are_scored_by_id(cli, files):
    edges, model, out = files / "edges.csv", files / "model.safetensors", files / "out.csv"
    cli.json("train", edges, "--epochs", 2, "-o", model)
    write(files / "pairs.csv", [("Doe, J", "007")])
    cli.json("predict", model, edges, "--pairs", files / "pairs.csv", "-o", out)
    assert [(row["src"], row["dst"]) for row in read(out)] == [("Doe, J", "007")]
    edges.write_text(edges.read_text().replace("u9", "v9"))
    assert "knows only the 58 nodes" in cli.error("predict", model, edges, "-o", out)


@pytest.mark.parametrize(
    ("labels", "flags", "expected"),
    [
        (["1", "NA", "", "2"], [], {"target": "classes", "num_classes": 2}),
        (["EU", "NA"], [], {"target": "classes", "num_classes": 2}),
        (["1", "2.5"], [], {"target": "regression"}),
        (["1", "2"], ["--target", "regression", "--target", "target"], {"target": "regression"}),
    ],
)
def test_the_kind_of_label_is_told_from_the_values(cli, files, labels, flags, expected):
    path = write(files / "labels.csv", [("id", "label"), *zip(IDS, labels, strict=False)])
    facts = cli.json("info", files / "edges.csv", "--labels", path, *flags)
    assert facts | expected == facts


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            "features.csv",
            ("u9,1,0", "x,1,0"),
            '1 of the graph\'s 58 nodes, such as "u9"',
        ),
        ("features.csv", ("u9,1,0", "u9,1,0\nu9,1,0"), 'it has two rows for "u9"'),
        (
            "features.csv",
            ("u9,1,0", "u9,,0"),
            "line 52: expected a finite number",
        ),
        ("labels.csv", ("u9,dog", "u9,dog,cat"), "line 11: expected 2 fields"),
    ],
)
def test_tables_that_do_not_fit_are_refused(cli, files, name, change, message):
    (files / name).write_text((files / name).read_text().replace(*change))
    tables = ["--features", files / "features.csv", "--labels", files / "labels.csv"]
    error = cli.error("train", files / "edges.csv", *tables)
    assert f"{name}: " in error
    assert message in error


def test_labels_that_look_like_mistakes_are_told(cli, files):
    write(files / "labels.csv", [("id", "label"), ("7", "a"), ("07", "A.")])
    result = cli.run("info", files / "edges.csv", "--labels", files / "labels.csv")
    assert '1 of its 2 ids, such as "07", are not nodes' in result.stderr
    assert '"a" and "A." were taken as different labels' in result.stderr


def test_info_reads_standard_input_and_several_files(cli, files):
    result = cli.run("info", "-", files / "edges.csv", "--json", input="ann bob\n")
    assert '"num_nodes":60,"num_edges":59' in result.stdout
    assert "standard input: line 1" in result.stderr
    assert "give --header" in result.stderr


def test_the_hash_follows_the_stored_bytes(cli, tmp_path):
    described = []
    for content in b"1 2\n", b"1 2\n", b"1 3\n", gzip.compress(b"1 2\n"):
        (tmp_path / "edges").write_bytes(content)
        (file,) = cli.json("info", tmp_path / "edges")["input"]["files"]
        assert file["bytes"] == len(content)
        described.append(file["hash"])
    assert described[0] == described[1]
    assert len(set(described)) == 3


def test_rejects_may_not_replace_or_join_the_input(cli, files):
    edges = files / "edges.csv"
    assert "would overwrite" in cli.error("info", edges, "--rejects", edges)
    assert "be read as input" in cli.error("info", files, "--rejects", files / "rejects.csv")


def test_a_matrix_that_is_not_square_is_described_but_not_trained_on(cli, tmp_path):
    (path := tmp_path / "a.mtx").write_text("%%MatrixMarket matrix array real general\n1 2\n5\n6\n")
    facts = cli.json("info", path)
    assert (facts["num_sources"], facts["num_targets"], facts["num_edges"]) == (2, 1, 2)
    assert "needs a square matrix, and this has 1 rows and 2 columns" in cli.error("train", path)


def test_an_ogb_folder_of_nodes(cli, tmp_path):
    contents = {
        "raw/num-node-list": "5",
        "raw/num-edge-list": "2",
        "raw/edge": "0,1\n2,3",
        "raw/node-feat": "1,0\n1,0\n0,1\n0,1\n0,1",
        "raw/node-label": "0\n0\n1\n1\n1",
        "split/time/train": "0\n2",
        "split/time/valid": "1",
        "split/time/test": "3\n4",
    }
    for name, text in contents.items():
        (path := tmp_path / f"{name}.csv.gz").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()))
    facts = cli.json("info", tmp_path)
    counts = ["nodes", "edges", "features", "classes", "train", "val", "test"]
    assert [facts[f"num_{name}"] for name in counts] == [5, 4, 2, 2, 2, 1, 2]
    assert "test_accuracy" in cli.json("train", tmp_path, "--epochs", 2)


@pytest.mark.parametrize(
    ("edges", "labels", "expected"),
    [
        ("blogcatalog_edges.csv.gz", "blogcatalog_labels.csv", (10312, 39)),
        ("ppi_edges.txt", "ppi_labels.csv", (3890, 50)),
    ],
)
def test_published_labels(cli, public_data, edges, labels, expected):
    folder = public_data / "embedding"
    facts = cli.json("info", folder / edges, "--labels", folder / labels)
    assert (facts["target"], facts["num_nodes"], facts["num_targets"]) == ("multilabel", *expected)
    assert facts["input"]["assumptions"] == []


def test_cora_as_text(cli, public_data):
    content = public_data / "edgelists" / "cora.content.gz"
    facts = cli.json(
        "info", content.parent / "cora.cites", "--features", content, "--labels", content
    )
    expected = cli.json("info", public_data / "nodes" / "cora.npz")
    for name in "num_nodes", "num_edges", "num_features", "num_classes", "homophily":
        assert facts[name] == expected[name]
