"""ProNE, FastRP and Cleora against dense float64 forms, and on awkward graphs."""

import numpy as np
import pytest
from embed_support import embedded, random_pairs, write_edges

METHODS = ["prone", "fastrp", "cleora"]


def unit(x):
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30)


def transition(a):
    return a / np.maximum(a.sum(1, keepdims=True), 1e-300)


def with_loops(a):
    return a + np.eye(len(a)) * a[a > 0].mean()


def factor(x, power):
    u, s, _ = np.linalg.svd(x, full_matrices=False)
    return unit(u * s**power)


def exact_prone(a):
    """At full rank, and with the filter itself in place of a polynomial."""
    p = transition(a)
    noise = p.sum(0) ** 0.75
    with np.errstate(all="ignore"):
        x = factor(np.where(a > 0, np.log(p / (noise / noise.sum())), 0), 0.5)
    step = transition(with_loops(a))
    shifted = 0.8 * np.eye(len(a)) - step
    exponent = -0.5 * (shifted @ shifted / 2 - np.eye(len(a)))
    term, filtered = x, 0
    for power in range(1, 20):
        term = exponent @ term / power
        filtered = filtered - term
    return factor(step @ (filtered + step @ filtered), 0.75)


@pytest.fixture(params=["undirected", "directed"])
def weighted(request, tmp_path):
    """A file, its flag and its matrix, in which a row is a destination."""
    rng = np.random.default_rng(1)
    a = (rng.random((24, 24)) < 0.4) * rng.integers(1, 9, (24, 24))
    if request.param == "undirected":
        a = np.tril(a)
    dst, src = a.nonzero()
    path = write_edges(tmp_path / "edges.csv", np.stack([src, dst], axis=1), a[dst, src])
    matrix = a if request.param == "directed" else a + np.tril(a, -1).T
    return path, f"--{request.param}", matrix.astype(float)


def own_random_vectors(cli, tmp_path, count, dim):
    """Cleora leaves a node that has only a loop with the direction that it drew."""
    loops = write_edges(tmp_path / "loops.csv", [(i, i) for i in range(count)])
    return embedded(cli, loops, tmp_path / "own.npz", "--method", "cleora", "--dim", dim)[1]


@pytest.mark.parametrize("dim", [24, 100])
def test_prone_gives_the_similarities_of_the_exact_method(cli, weighted, tmp_path, dim):
    path, flag, a = weighted
    _, vectors, _ = embedded(cli, path, tmp_path / "out.npz", flag, "--dim", dim)
    expected = exact_prone(a)
    np.testing.assert_allclose(vectors @ vectors.T, expected @ expected.T, atol=0.02)


# At this width, the lengths of the nodes' random vectors differ by about 1%.
def test_cleora_averages_over_each_node_and_its_neighbours(cli, weighted, tmp_path):
    path, flag, a = weighted
    x = own_random_vectors(cli, tmp_path, len(a), 2048)
    for _ in range(2):
        x = unit(transition(with_loops(a)) @ x)
    flags = ("--method", "cleora", "--iterations", 2, "--dim", 2048)
    vectors = embedded(cli, path, tmp_path / "out.npz", flag, *flags)[1]
    assert np.linalg.norm(vectors - x, axis=1).max() < 0.02


def test_fastrp_adds_the_third_and_fourth_powers(cli, weighted, tmp_path):
    path, flag, a = weighted
    x = own_random_vectors(cli, tmp_path, len(a), 2048) / (a > 0).sum(1, keepdims=True)
    step = transition(with_loops(a) if flag == "--directed" else a)
    third = np.linalg.matrix_power(step, 3) @ x
    expected = unit(unit(third) + 2 * unit(step @ third))
    expected = unit(expected - expected.mean(0))
    flags = ("--method", "fastrp", "--degree-exponent", -1, "--fourth-power-weight", 2)
    vectors = embedded(cli, path, tmp_path / "out.npz", flag, *flags, "--dim", 2048)[1]
    assert np.linalg.norm(vectors - expected, axis=1).max() < 0.03


@pytest.mark.parametrize("method", METHODS)
def test_communities_come_apart(cli, tmp_path, method):
    edges = write_edges(tmp_path / "edges.csv", random_pairs(400, 4000))
    _, vectors, _ = embedded(cli, edges, tmp_path / "out.npz", "--method", method, "--dim", 16)
    similar = vectors @ vectors.T - 2 * np.eye(400)
    assert (similar.argmax(1) % 4 == np.arange(400) % 4).mean() > 0.95


@pytest.mark.parametrize("method", METHODS)
def test_a_node_that_only_sends_is_near_those_that_it_sends_to(cli, tmp_path, method):
    edges = write_edges(tmp_path / "edges.csv", [(i, i % 4) for i in range(40)])
    flags = ("--method", method, "--directed", "--bipartite")
    _, vectors, manifest = embedded(cli, edges, tmp_path / "out.npz", *flags)
    assert manifest["zero_vectors"] == 0
    np.testing.assert_array_equal((vectors[:40] @ vectors[40:].T).argmax(1), np.arange(40) % 4)


@pytest.mark.parametrize("method", METHODS)
def test_threads_and_the_order_of_rows_and_files_change_no_bit(cli, tmp_path, method):
    pairs = random_pairs(3000, 12000)
    weights = np.random.default_rng(0).random(len(pairs))
    whole = write_edges(tmp_path / "whole.csv", pairs, weights)
    parts = [
        write_edges(tmp_path / f"{i}.csv", pairs[i::2][::-1, ::-1], weights[i::2][::-1])
        for i in (1, 0)
    ]
    flags = ("--method", method, "--dim", 20)
    embedded(cli, whole, tmp_path / "a.npz", *flags, "--threads", 1)
    embedded(cli, parts, tmp_path / "b.npz", *flags, "--threads", 3)
    embedded(cli, whole, tmp_path / "c.npz", *flags, "--seed", 1)
    a, b, c = ((tmp_path / f"{name}.npz").read_bytes() for name in "abc")
    assert a == b != c


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("pairs", "weights", "flags"),
    [
        ([(0, 1)], None, []),
        ([(0, 0), (1, 1)], None, []),
        ([(0, i) for i in range(1, 300)], None, []),
        ([(0, 1), (1, 2)], None, ["--directed"]),
        ([(0, 1), (1, 2)], [0, 1], []),
        ([(0, 1), (1, 2), (2, 3), (3, 0)], [3e38, 3e38, 1e-44, 0], []),
        ([(0, 0), (0, 1), (1, 1)], None, ["--bipartite"]),
    ],
)
def test_awkward_graphs_give_unit_or_zero_vectors(cli, tmp_path, method, pairs, weights, flags):
    edges = write_edges(tmp_path / "edges.csv", pairs, weights)
    _, vectors, manifest = embedded(cli, edges, tmp_path / "out.npz", "--method", method, *flags)
    lengths = np.linalg.norm(vectors, axis=1)
    assert (lengths == 0).sum() == manifest["zero_vectors"]
    assert bool(manifest["warnings"]) == (manifest["zero_vectors"] > 0)
    np.testing.assert_allclose(lengths[lengths != 0], 1, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_the_unit_of_the_weights_does_not_matter(cli, tmp_path, method):
    pairs = random_pairs(40, 300)
    similarities = []
    for weight in (1, 2.0**-30):
        edges = write_edges(tmp_path / "edges.csv", pairs, [weight] * len(pairs))
        vectors = embedded(cli, edges, tmp_path / "out.npz", "--method", method, "--dim", 8)[1]
        similarities.append(vectors @ vectors.T)
    np.testing.assert_allclose(*similarities, atol=1e-3)


def test_bad_requests_are_named(cli, tmp_path):
    output = tmp_path / "out.npz"
    edges = write_edges(tmp_path / "edges.csv", [(0, 1), (1, 2)], [1, -1])
    assert "edges.csv: line 3" in cli.error("embed", edges, "-o", output)
    assert "prone has no iterations" in cli.error("embed", edges, "-o", output, "--iterations", 2)
    assert "whole number" in cli.error("embed", edges, "-o", output, "--power-iterations", 1.5)
    assert ".npz, .parquet" in cli.error("embed", edges, "-o", tmp_path / "out.bin")
    assert "a first run needs no" in cli.error("embed", edges, "-o", output, "--align-to", output)
    cli.error("embed", edges, "-o", edges)
    cli.error("embed", write_edges(edges, []), "-o", output)
    assert [path.name for path in tmp_path.iterdir()] == ["edges.csv"]


def test_nothing_but_zeros_does_not_replace_the_last_output(cli, tmp_path):
    edges = write_edges(tmp_path / "edges.csv", [(0, 1), (1, 2)], [0, 0])
    output = tmp_path / "out.npz"
    vectors = embedded(cli, edges, output, "--method", "cleora")[1]
    assert "only zeros" in cli.error("embed", edges, "-o", output)
    np.testing.assert_array_equal(np.load(output)["vectors"], vectors)


def test_a_pipe_from_the_shell_is_no_reason_to_keep_the_last_output(cli, tmp_path):
    output = tmp_path / "out.csv"
    output.write_text("last night's")
    result = cli.run("embed", "/dev/stdin", "-o", output, "--dim", 1, input="1 2\n2 3\n")
    assert result.returncode == 0, result.stderr
    assert output.read_text().startswith("id,v0")


@pytest.mark.parametrize(("method", "least"), [("prone", 0.235), ("fastrp", 0.215)])
@pytest.mark.quality
def test_quality_on_ppi(cli, public_data, tmp_path, method, least):
    folder = public_data / "embedding"
    embedded(cli, folder / "ppi_edges.txt", tmp_path / "out.npz", "--method", method)
    scores = cli.json("evaluate", tmp_path / "out.npz", "--labels", folder / "ppi_labels.csv")
    assert scores["micro_f1"] > least
