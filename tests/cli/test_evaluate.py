"""`evaluate` and `split`, against references that are worked out here."""

import json

import numpy as np
import pytest
from scipy.special import expit


def save(path, ids, vectors):
    np.savez(path, ids=np.array([str(node) for node in ids]), vectors=np.float32(vectors))
    return path


def write_rows(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return path


def split_order(count, seed, split):
    """random_permutation(count, RandomKey(seed).fork(split))."""

    def mix(state, counter):
        x = (state + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    state = mix(mix(mix(seed, 0), split), 0)
    order = np.arange(count)
    for i in range(count):
        j = mix(state, i) % (i + 1)
        order[[i, j]] = order[[j, i]]
    return order


def newton_logits(x, y, unseen):
    """Logistic regression with C = 10 and a free intercept."""
    x, unseen = (np.column_stack([rows, np.ones(len(rows))]) for rows in (x, unseen))
    penalty = np.diag([0.1] * (x.shape[1] - 1) + [0])
    w = np.zeros(x.shape[1])
    for _ in range(12):
        p = expit(x @ w)
        w -= np.linalg.solve(x.T * (p * (1 - p)) @ x + penalty, x.T @ (p - y) + penalty @ w)
    return unseen @ w


@pytest.mark.parametrize(("classes", "multilabel"), [(2, False), (5, False), (70, True)])
def test_f1_is_that_of_logistic_regression_by_another_method(cli, tmp_path, classes, multilabel):
    rng = np.random.default_rng(classes)
    size = 400
    x = rng.normal(0.5, size=(size, 12))
    scores = x @ rng.normal(size=(12, classes)) + rng.normal(0, 3, (size, classes))
    ranks = np.argsort(np.argsort(-scores))
    truth = ranks < (rng.integers(1, 30, (size, 1)) if multilabel else 1)
    rows = [*np.argwhere(truth), (size, classes)]
    order = rng.permutation(size)
    vectors = save(tmp_path / "v.npz", order, (x * rng.uniform(0.1, 9, (size, 1)))[order])
    labels = write_rows(tmp_path / "labels.csv", "node,label", rows)
    report = cli.json(
        "evaluate", vectors, "--labels", labels, "--splits", 2, "--train-share", 0.5, "--seed", 3
    )

    x /= np.linalg.norm(x, axis=1, keepdims=True)
    micro, macro = [], []
    for split in range(2):
        train, test = np.split(split_order(size, 3, split), 2)
        logits = np.transpose([newton_logits(x[train], y, x[test]) for y in truth[train].T])
        chosen = np.argsort(np.argsort(-logits)) < truth[test].sum(axis=1, keepdims=True)
        hits, both = (chosen & truth[test]).sum(axis=0), chosen.sum(0) + truth[test].sum(0)
        micro.append(2 * hits.sum() / both.sum())
        macro.append(np.mean(2 * hits / np.maximum(both, 1)))
    assert report["micro_f1"] == pytest.approx(np.mean(micro), abs=0.003)
    assert report["macro_f1"] == pytest.approx(np.mean(macro), abs=0.005)
    assert report["baseline_micro_f1"] < report["micro_f1"] < 0.95
    assert (report["num_labelled"], report["num_labelled_without_vector"]) == (size, 1)


def test_a_threshold_sets_the_exit_status_and_the_scores_are_still_printed(cli, tmp_path):
    vectors = save(tmp_path / "v.npz", range(40), np.eye(2)[np.arange(40) % 2])
    good = write_rows(tmp_path / "good.csv", "id,label", [(i, "ab"[i % 2]) for i in range(40)])
    bad = write_rows(tmp_path / "bad.csv", "id,label", [(i, "ab"[i // 20]) for i in range(40)])
    assert cli.json("evaluate", vectors, "--labels", good, "--min-micro-f1", 1)["passed"]
    flags = ["--min-macro-f1", 0.9, "--min-micro-f1", 0, "--json"]
    result = cli.run("evaluate", vectors, "--labels", bad, *flags)
    assert result.returncode == 1
    assert json.loads(result.stdout)["passed"] is False
    assert "--held-out" in cli.error("evaluate", vectors, "--labels", good, "--min-auc", 0.5)
    assert "at least one of" in cli.error("evaluate", vectors)
    others = write_rows(tmp_path / "others.csv", "id,label", [("x", "a"), ("y", "b")])
    assert "must have a vector, found 0" in cli.error("evaluate", vectors, "--labels", others)


def test_neighbours_come_by_cosine(cli, tmp_path):
    ids = ["007", "7", "far", "zero", "near"]
    vectors = save(tmp_path / "v.npz", ids, [[1, 0], [3, 3], [-1, 0], [0, 0], [0.1, 0]])
    found = cli.json("evaluate", vectors, "--neighbors", "007", "--top", 3)["neighbors"]["007"]
    assert [entry["id"] for entry in found] == ["near", "7", "zero"]
    assert [entry["cosine"] for entry in found] == pytest.approx([1, 0.5**0.5, 0])
    assert "has no id '07'" in cli.error("evaluate", vectors, "--neighbors", "07")


@pytest.fixture
def communities(tmp_path):
    """Edges within four groups, some of them in both directions."""
    rng = np.random.default_rng(0)
    src = (120 * rng.random(900) ** 2).astype(int)
    dst = rng.integers(30, size=900) * 4 + src % 4
    rows = [*zip(src, dst, strict=True), *zip(dst[:200], src[:200], strict=True)]
    return write_rows(tmp_path / "edges.csv", "source,target", rows), rows


def test_auc_is_over_the_links_that_the_embedding_did_not_see(cli, tmp_path, communities):
    edges, rows = communities
    rng = np.random.default_rng(1)
    x = np.eye(4)[np.arange(120) % 4] + rng.normal(0, 0.5, (120, 4))
    vectors = save(tmp_path / "v.npz", range(120), x)
    seen, later = np.zeros((2, 120, 120), bool)
    seen[tuple(np.transpose(rows))] = True
    seen |= seen.T
    np.fill_diagonal(seen, False)
    src = rng.integers(120, size=300)
    dst = rng.integers(30, size=300) * 4 + src % 4
    later[src, dst] = later[dst, src] = True
    held_out = [*zip(src, dst, strict=True), ("new", 0)]
    held_out = write_rows(tmp_path / "later.csv", "source,target", held_out)
    result = cli.run("evaluate", vectors, "--edges", edges, "--held-out", held_out, "--json")
    assert "taken on trust" in result.stderr
    report = json.loads(result.stdout)

    links, others = np.triu(later & ~seen, 1), np.triu(~later & ~seen, 1)
    assert report["num_links"] == links.sum()
    assert report["num_links_seen"] == np.triu(later & seen, 1).sum() > 0
    assert report["num_links_unknown"] == 1
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    for key, scores in {"auc": x @ x.T, "degree_auc": np.outer(seen.sum(0), seen.sum(0))}.items():
        wins = np.sign(scores[links][:, None] - scores[others]).mean() / 2 + 0.5
        assert report[key] == pytest.approx(wins, abs=0.01)


@pytest.mark.parametrize("flags", [[], ["--bipartite"]])
def test_split_then_embed_then_evaluate(cli, tmp_path, communities, flags):
    edges, rows = communities
    train, test, vectors = (tmp_path / name for name in ("train.nhg", "test.nhg", "v.npz"))
    split = cli.json("split", edges, "-o", train, "--held-out", test, "--share", 0.2, *flags)
    pairs = set(rows) if flags else {frozenset(row) for row in rows if row[0] != row[1]}
    assert split["num_links_held_out"] == len(pairs) // 5
    assert split["num_links_kept"] == len(pairs) - len(pairs) // 5
    cli.json("embed", train, "-o", vectors, "--dim", 8, "--method", "deepwalk")
    report = cli.json("evaluate", vectors, "--held-out", test, "--min-auc", 0.8)
    assert (report["num_links"], report["num_links_seen"]) == (len(pairs) // 5, 0)
    assert report["edges_verified"]

    # An embedding of all the edges cannot be scored on them, even if it is said not to have them.
    cli.json("embed", edges, "-o", vectors, "--dim", 8, *flags)
    assert "no held-out link is left" in cli.error("evaluate", vectors, "--held-out", test)
    error = cli.error("evaluate", vectors, "--held-out", test, "--edges", train)
    assert "could pass for held out" in error


def test_split_replaces_no_input(cli, tmp_path, communities):
    edges, _ = communities
    before = edges.read_text()
    cli.error("split", edges, "-o", edges, "--held-out", tmp_path / "test.nhg")
    cli.error("split", edges, "-o", tmp_path / "same.nhg", "--held-out", tmp_path / "same.nhg")
    assert edges.read_text() == before
    assert list(tmp_path.iterdir()) == [edges]


def test_the_embedded_edges_are_read_as_they_were_embedded(cli, tmp_path):
    rows = np.random.default_rng(0).integers(40, size=(300, 3))
    edges = write_rows(tmp_path / "edges.csv", "agent,buyer,seller", rows)
    again = write_rows(tmp_path / "again.csv", "source,target", rows[:50, 1:])
    vectors = tmp_path / "v.npz"
    cli.json("embed", edges, "-o", vectors, "--dim", 4, "--source", "buyer", "--target", "seller")
    command = ("evaluate", vectors, "--held-out", again)
    assert "no held-out link is left" in cli.error(*command)
    assert "would overwrite" in cli.error(*command, "--rejects", edges)
    edges.unlink()
    assert "--edges" in cli.error(*command)


def test_the_embedded_edges_are_found_from_another_folder(cli, tmp_path):
    rows = np.random.default_rng(0).integers(40, size=(300, 2))
    (tmp_path / "job" / "out").mkdir(parents=True)
    write_rows(tmp_path / "job" / "edges.csv", "source,target", rows[:250])
    write_rows(tmp_path / "later.csv", "source,target", rows[250:])
    cli.run("embed", "edges.csv", "-o", "out/v.npz", "--dim", 4, cwd=tmp_path / "job")
    scores = cli.json("evaluate", tmp_path / "job/out/v.npz", "--held-out", tmp_path / "later.csv")
    assert scores["edges_verified"]
