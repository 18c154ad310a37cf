"""The methods of `embed` that learn or have learned: walks, GraphSAGE and saved models."""

import subprocess
import time

import numpy as np
import pytest

QUICK = {
    "deepwalk": ["--walk-length", 21],
    "node2vec": ["--walk-length", 21, "--p", 2, "--q", 0.5],
    "sage": ["--steps", 30, "--batch-size", 64, "--lr", 0.01],
}


def write_edges(path, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [("src", "dst"), *rows]))
    return path


def embed(cli, source, *flags):
    output = source.parent / "vectors.npz"
    cli.json("embed", source, "-o", output, *flags)
    with np.load(output) as arrays:
        return arrays["ids"], arrays["vectors"]


def share_nearest_own(vectors, groups):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.mean(groups[np.argmax(unit @ unit.T - 2 * np.eye(len(unit)), axis=1)] == groups)


def community_edges(size, count):
    """Nine in ten stay among the nodes that are equal modulo 4."""
    rng = np.random.default_rng(0)
    src, dst = rng.integers(size, size=(2, count))
    return np.transpose([src, np.where(rng.random(count) < 0.9, dst // 4 * 4 + src % 4, dst)])


@pytest.mark.parametrize("method", QUICK)
def test_it_finds_communities_with_the_same_bits_at_any_thread_count_and_order(
    cli, tmp_path, method
):
    # Enough nodes that a batch of walks is shared between threads.
    size = 400 if method == "sage" else 4800
    rows = community_edges(size, 8 * size)
    flags = ["--method", method, "--dim", 20, *QUICK[method]]
    ids, vectors = embed(cli, write_edges(tmp_path / "a.csv", rows), *flags, "--threads", 1)
    assert share_nearest_own(vectors[:400], ids[:400].astype(int) % 4) > 0.9
    turned = write_edges(tmp_path / "b.csv", rows[::-1, ::-1])
    np.testing.assert_array_equal(embed(cli, turned, *flags, "--threads", 3)[1], vectors)


@pytest.mark.parametrize("method", QUICK)
@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        ([(0, 0)], []),
        ([(0, 1), (1, 2), (2, 0)], []),
        ([(0, leaf) for leaf in range(1, 300)], []),
        ([(0, 1), (1, 2), (3, 2)], ["--directed"]),
        ([(0, 0), (0, 1), (1, 1), (2, 1)], ["--bipartite"]),
    ],
    ids=["loop", "complete", "star", "dead-ends", "bipartite"],
)
def test_odd_graphs_get_vectors_of_a_sane_size(cli, tmp_path, method, rows, flags):
    edges = write_edges(tmp_path / "edges.csv", rows)
    _, vectors = embed(cli, edges, "--method", method, "--dim", 3, *QUICK[method], *flags)
    assert abs(vectors).max() < 100


def test_walks_follow_the_weights(cli, tmp_path):
    pairs = np.transpose(np.triu_indices(40, 1))
    edges = tmp_path / "edges.csv"
    lines = [f"{a},{b},{50 if a % 4 == b % 4 else 1}\n" for a, b in pairs]
    edges.write_text("".join(["src,dst,weight\n", *lines]))
    _, vectors = embed(cli, edges, "--method", "deepwalk", "--dim", 16)
    assert share_nearest_own(vectors, np.arange(40) % 4) == 1


@pytest.mark.parametrize(
    "flags",
    [["--method", "deepwalk", "--walks-per-node", 90], ["--method", "sage", *QUICK["sage"]]],
    ids=["deepwalk", "sage"],
)
def test_a_killed_run_resumes_to_the_same_bits(cli, tmp_path, flags):
    edges = write_edges(tmp_path / "edges.csv", community_edges(400, 3000))
    _, expected = embed(cli, edges, "--dim", 8, *flags)
    output = tmp_path / "resumed.npz"
    arguments = ["embed", edges, "-o", output, "--dim", 8, *flags, "--checkpoint-every", 0]
    with subprocess.Popen([cli.path, *map(str, arguments)], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(tmp_path.glob("*/checkpoint.npz")):
            time.sleep(0.001)
        process.kill()
    assert cli.json(*arguments)["resumed"]
    np.testing.assert_array_equal(np.load(output)["vectors"], expected)


@pytest.fixture(scope="module")
def dataset(cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("learned") / "graph.npz"
    cli.json(
        "generate", "-o", path, "--nodes", 200, "--edges", 1600, "--features", 6, "--classes", 3
    )
    return path


def as_tables(dataset, folder):
    """With other ids, and the features in another order."""
    arrays = np.load(dataset)
    rows = [f"n{i},{','.join(map(str, row))}\n" for i, row in enumerate(arrays["x"])]
    (folder / "x.csv").write_text("".join(["id,a,b,c,d,e,f\n", *reversed(rows)]))
    edges = [(f"n{src}", f"n{dst}") for src, dst in arrays["edge_index"].T]
    return write_edges(folder / "edges.csv", edges), folder / "x.csv"


def test_sage_takes_features_from_its_input_or_from_a_table(cli, tmp_path, dataset):
    flags = ["--method", "sage", "--dim", 8, "--steps", 3]
    edges, features = as_tables(dataset, tmp_path)
    _, vectors = embed(cli, dataset, *flags)
    np.testing.assert_array_equal(embed(cli, edges, *flags, "--features", features)[1], vectors)
    assert not np.allclose(embed(cli, edges, *flags)[1], vectors)
    output = tmp_path / "out.npz"
    assert "its features" in cli.error("embed", dataset, "-o", output, *flags, "--memory-limit=9G")
    features.write_text("".join(features.read_text().splitlines(keepends=True)[:-1]))
    assert "'n0'" in cli.error("embed", edges, "-o", output, *flags, "--features", features)


@pytest.mark.parametrize(
    ("flags", "width", "aggregates"),
    [
        (["--model", "gcn", "--layers", 3], 8, True),
        (["--model", "gat", "--heads", 2], 16, None),
        (["--model", "mlp"], 8, False),
        (["--model", "sage", "--jk", "cat"], 16, False),
        (["--model", "gcnii"], 8, False),
        (["--model", "h2gcn", "--layers", 1], 24, False),
        (["--model", "appnp"], 8, None),
    ],
)
def test_a_models_predictions_are_a_linear_function_of_its_hidden_layer(
    cli, tmp_path, dataset, flags, width, aggregates
):
    model, predictions = tmp_path / "model.safetensors", tmp_path / "predictions.npz"
    cli.json("train", dataset, "-o", model, "--hidden", 8, "--epochs", 3, *flags)
    _, hidden = embed(cli, dataset, "--model", model)
    assert hidden.shape == (200, width)
    if aggregates is None:
        return
    if aggregates:
        matrix = np.eye(200)
        matrix[tuple(np.load(dataset)["edge_index"])] = 1
        hidden = matrix / np.sqrt(np.outer(matrix.sum(0), matrix.sum(0))) @ hidden
    cli.json("predict", model, dataset, "-o", predictions)
    logits = np.diff(np.log(np.load(predictions)["probability"]))
    inputs = np.column_stack([hidden, np.ones(200)])
    np.testing.assert_allclose(inputs @ np.linalg.lstsq(inputs, logits)[0], logits, atol=1e-4)


def test_a_model_embeds_tables_too_and_says_what_it_lacks(cli, tmp_path, dataset):
    model, output = tmp_path / "model.safetensors", tmp_path / "out.npz"
    cli.json("train", dataset, "-o", model, "--hidden", 8, "--epochs", 3)
    edges, features = as_tables(dataset, tmp_path)
    _, vectors = embed(cli, edges, "--model", model, "--features", features)
    np.testing.assert_allclose(vectors, embed(cli, dataset, "--model", model)[1], atol=1e-5)
    assert "needs features" in cli.error("embed", edges, "-o", output, "--model", model)
    assert "needs a model file" in cli.error("embed", edges, "-o", output, "--method", "model")

    cli.json("train", edges, "-o", model, "--task", "links", "--hidden", 8, "--epochs", 3)
    cli.json("predict", model, edges, "-o", output)
    np.testing.assert_array_equal(embed(cli, edges, "--model", model)[1], np.load(output)["vector"])


@pytest.mark.quality
def test_deepwalk_is_as_good_as_gensims_on_ppi(cli, tmp_path, public_data):
    folder, vectors = public_data / "embedding", tmp_path / "vectors.npz"
    cli.json("embed", folder / "ppi_edges.txt", "-o", vectors, "--method", "deepwalk")
    # gensim gets 0.227 on these splits.
    flags = ["--labels", folder / "ppi_labels.csv", "--splits", 15]
    assert cli.json("evaluate", vectors, *flags)["micro_f1"] > 0.227
