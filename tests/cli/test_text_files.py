"""Text formats as people save them: each gives the clean files' result, or a clear error."""

import gzip
import zipfile

import numpy as np
import pytest
import scipy.sparse

TU = {
    "D_graph_indicator.txt": "1\n1\n2\n2\n2\n",
    "D_A.txt": "1,2\n2,1\n3,5\n5,3\n",
    "D_graph_labels.txt": "2\n1\n",
    "D_node_labels.txt": "0\n1\n0\n2\n0\n",
}
OGB = {
    "raw/num-node-list.csv": "2\n3\n",
    "raw/num-edge-list.csv": "1\n2\n",
    "raw/edge.csv": "0,1\n0,2\n2,1\n",
    "raw/node-feat.csv": "0,1\n2,0\n1,1\n0,0\n0,4\n",
    "raw/graph-label.csv": "0.5\n-2\n",
    "split/s/train.csv": "1\n",
    "split/s/valid.csv": "",
    "split/s/test.csv": "0\n",
}
TRIPLES = {"train.txt": "a,r,b\nb,s,c\nc,r,a\n", "valid.txt": "a,s,c\n"}
FORMATS = {"tu": TU, "ogb": OGB, "triples": TRIPLES}

UNTIDY = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text + " \n\t\n",
    "no final newline": lambda text: text.rstrip(),
    "comment": lambda text: "# from a script\n" + text,
    "padding": lambda text: text.replace(",", " , ").replace("\n", " \n "),
    "spaces": lambda text: text.replace(",", "  "),
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "quotes": lambda text: "".join('"' + r.replace(",", '","') + '"\n' for r in text.split()),
    "a line across buffers": lambda text: " " * 200_000 + text,
}

CHAIN = {
    "D_graph_indicator.txt": "".join(f"{g}\n{g}\n" for g in range(1, 31)),
    "D_A.txt": "".join(f"{n},{n + 1}\n{n + 1},{n}\n" for n in range(1, 50, 2)),
}
DAMAGED = {
    "D_A.txt: line 2: expected a node number from 1 to 5": TU | {"D_A.txt": "1,2\n0,1\n"},
    "D_A.txt: line 3: expected 2 numbers, found 1": TU | {"D_A.txt": "1,2\r\n\r\n2,"},
    "line 1: the edge joins graph 1 to graph 2": TU | {"D_A.txt": "2,3\n"},
    'line 2: expected a finite number, found "x"': TU | {"D_A.txt": "1,2\nx,1\n"},
    "line 2: expected a graph number from 1 to 2": TU | {"D_graph_indicator.txt": "1\n3\n"},
    "it ends after 1 rows, but there are 2 graphs": TU | {"D_graph_labels.txt": "1\n"},
    "line 6: there are more rows than the 5 nodes": TU | {"D_node_labels.txt": "0\n" * 9},
    "UTF-16 without": TU | {"D_A.txt": TU["D_A.txt"].encode("utf-16-le")},
    "it has no file named D_A.txt": {"D_graph_indicator.txt": "1\n"},
    "more than one dataset": TU | {"E_graph_indicator.txt": "1\n"},
    "its edges stop at graph 26 of 30": CHAIN,
    "train.txt.gz: it is truncated": {"train.txt.gz": gzip.compress(b"a\tr\tb\n" * 99)[:-9]},
    "edge.csv: line 1: expected a node of its own graph": OGB | {"raw/edge.csv": "0,2\n"},
    "edge.csv: it ends after 1 rows, but there are 3": OGB | {"raw/edge.csv": "0,1\n"},
    "there are 2000000002 nodes": OGB | {"raw/num-node-list.csv": "2\n2000000000\n"},
    "test.csv: line 1: graph 1 is already in train.csv": OGB | {"split/s/test.csv": "1\n"},
    "line 2: expected head, relation and tail": {"train.txt": "a\tr\tb\nb\tr"},
    "three between ','; separate them by tabs": {"train.txt": "Ann,lives in,New York\n"},
    'line 1: expected a finite number, found "n/a"': OGB | {"split/s/valid.csv": "n/a\n"},
    "second column holds entities": {"train.txt": "a b r\nb c r\nc a r\n"},
    'found "#DIV/0!"': TU | {"D_A.txt": "1,2\n#DIV/0!,1\n"},
    "last column is empty": OGB | {"raw/graph-label.csv": "1,\n0,\n"},
    "test.txt: line 2: the fact": TRIPLES | {"test.txt": "b,r,a\nb,s,c\n"},
    "line 2: it is not UTF-8": {"train.txt": "é,r,b\n".encode() + "é,r,c\n".encode("latin-1")},
    "in that order": {"train.txt": "head\ttail\trelation\na\tb\tr\n"},
    "there are no rows of data": {"notes.txt": ""},
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


@pytest.fixture(scope="module", params=FORMATS)
def clean(request, cli, tmp_path_factory):
    files = FORMATS[request.param]
    return files, cli.json("info", write(tmp_path_factory.mktemp("clean"), files))


@pytest.mark.parametrize("form", UNTIDY)
def test_untidy_text_reads_as_clean_text(cli, tmp_path, clean, form):
    files, expected = clean
    untidy = {name: UNTIDY[form](text) for name, text in files.items()}
    assert cli.json("info", write(tmp_path, untidy)) == expected


def test_compressed_files_read_as_plain_ones(cli, tmp_path, clean):
    files, expected = clean
    gzipped = {f"{name}.gz": gzip.compress(text.encode()) for name, text in files.items()}
    assert cli.json("info", write(tmp_path / "gz", gzipped)) == expected
    with zipfile.ZipFile(tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    assert cli.json("info", tmp_path / "data.zip") == expected


@pytest.mark.parametrize("cause", DAMAGED)
def test_damaged_text_is_refused(cli, tmp_path, cause):
    message = cli.error("info", write(tmp_path, DAMAGED[cause]), timeout=60)
    assert str(tmp_path) in message
    assert cause in message


@pytest.mark.parametrize(
    ("matrix", "test", "cause"),
    [
        (np.eye(2, 3), "0 1\n1 1\n", "line 2: user 1 has item 1 in the training matrix too"),
        (np.eye(2, 3), "0 3\n", "line 1: expected an item from 0 to 2"),
        (1 - np.eye(3), "0 0\n", "expected users first and then items"),
        (np.eye(3, k=2) + np.eye(3, k=-2), "0 0\n", "number of users could be 1 or 2"),
    ],
)
def test_inconsistent_interactions_are_refused(cli, tmp_path, matrix, test, cause):
    scipy.sparse.save_npz(tmp_path / "train.npz", scipy.sparse.csr_array(matrix))
    (tmp_path / "test.txt").write_text(test)
    assert cause in cli.error("info", tmp_path / "train.npz")


@pytest.mark.parametrize("header", ["", "Subject,Predicate,Object\n"])
def test_a_relation_is_not_taken_for_a_header(cli, tmp_path, header):
    write(tmp_path, {"train.txt": header + "a,predicate_3,b\nb,predicate,€\n"})
    assert cli.json("info", tmp_path)["num_train"] == 2


@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": "Ann,lives in,New York\nBob,likes,New York\n"},
        {"train.txt": "Bob;likes;New York\nAnn;lives in;New York\n"},
        {"train.txt": "Bob likes Rome,_NY\nAnn,_Jr. lives_in Rome,_NY\n"},
    ],
)
def test_a_file_of_triples_keeps_to_one_separator(cli, tmp_path, files):
    assert cli.json("info", write(tmp_path, files))["num_nodes"] == 3


@pytest.fixture
def train_on(cli, tmp_path):
    def train(files):
        cli.json("train", write(tmp_path / "old", files), "--epochs", 1, "-o", tmp_path / "model")
        return tmp_path / "model"

    return train


def test_new_graphs_get_the_one_hot_columns_of_training(cli, tmp_path, train_on):
    model = train_on(
        {
            "D_graph_indicator.txt": "".join(f"{g}\n{g}\n" for g in range(1, 21)),
            "D_A.txt": "".join(f"{n},{n + 1}\n{n + 1},{n}\n" for n in range(1, 40, 2)),
            "D_graph_labels.txt": "0\n1\n" * 10,
            "D_node_labels.txt": "2\n3\n1\n1\n" * 10,
            "D_edge_labels.txt": "5\n5\n4\n4\n" * 10,
        }
    )
    first = {
        "D_graph_indicator.txt": "1\n1\n",
        "D_A.txt": "1,2\n2,1\n",
        "D_graph_labels.txt": "?\n?\n",
        "D_node_labels.txt": "2\n3\n",
        "D_edge_labels.txt": "5\n5\n",
    }
    new = write(tmp_path / "new", first)
    cli.json("predict", model, tmp_path / "old", "-o", tmp_path / "old.npz")
    cli.json("predict", model, new, "-o", tmp_path / "new.npz")
    chances = [np.load(tmp_path / name)["probability"][0] for name in ("old.npz", "new.npz")]
    np.testing.assert_allclose(*chances, rtol=1e-5)
    write(new, {"D_node_labels.txt": "2\n4\n"})
    error = cli.error("predict", model, new, "-o", tmp_path / "new.npz")
    assert "row 2 has the label 4, but those in training were from 1 to 3" in error


@pytest.mark.parametrize("files", [TU, OGB])
def test_attributes_that_are_not_there_cannot_be_left_out(cli, tmp_path, files):
    assert "no attributes" in cli.error("train", write(tmp_path, files), "--no-attributes")


def test_files_that_lie_beside_the_data_are_not_overwritten(cli, tmp_path):
    write(tmp_path, OGB | {"test.txt": "0 1\n"})
    scipy.sparse.save_npz(tmp_path / "train.npz", scipy.sparse.csr_array(np.eye(2, 3)))
    for command in ("train train.npz -o test.txt", "predict model raw/ -o split/s/test.csv"):
        assert "would overwrite" in cli.error(*command.split(), cwd=tmp_path)


def test_a_scipy_matrix_alone_is_a_graph(cli, tmp_path):
    matrix = scipy.sparse.csr_array(np.tri(3, k=-1))
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
    info = cli.json("info", tmp_path / "a.npz")
    assert (info["kind"], info["num_edges"], info["symmetric"]) == ("nodes", 3, False)
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix.todia())
    assert 'expected csr, csc or coo, found "dia"' in cli.error("info", tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("graphs/tu/MUTAG.zip", {"num_graphs": 188, "num_edges": 7442, "class_labels": [-1, 1]}),
        ("graphs/tu/PROTEINS.zip", {"num_graphs": 1113, "num_nodes": 43471, "num_features": 4}),
        ("graphs/ogb/ogbg_molbace", {"num_graphs": 1513, "num_train": 1210, "num_test": 152}),
        ("relations/umls", {"num_nodes": 135, "num_edge_types": 46, "num_train": 5216}),
        ("relations/FB15k-237", {"num_nodes": 14541, "num_edge_types": 237, "num_test": 20466}),
        ("structure/gowalla_train.npz", {"num_users": 29858, "num_test": 217242}),
    ],
)
def test_public_data_has_its_published_sizes(cli, public_data, name, expected):
    assert cli.json("info", public_data / name).items() >= expected.items()
