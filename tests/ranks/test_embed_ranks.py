"""`nearhop embed` on several ranks gives what one process gives."""

import json
import re
import sys

import numpy as np
import pytest
from embed_support import MEASURE, embedded, random_pairs, write_edges
from ranks_support import shards_of, write_partition

NODES = 300


@pytest.fixture(scope="module")
def edges(tmp_path_factory):
    """Weighted, with a hub that is joined to every node in both directions."""
    star = np.stack([np.arange(NODES), np.full(NODES, 5)], axis=1)
    pairs = np.concatenate([random_pairs(NODES, 5 * NODES), star, star[::2, ::-1]])
    weights = np.random.default_rng(0).integers(0, 5, len(pairs))
    return write_edges(tmp_path_factory.mktemp("edges") / "edges.csv", pairs, weights)


def merged(cli, output):
    whole = output.with_name("merged.npz")
    cli.json("convert", output, "-o", whole)
    with np.load(whole) as file:
        return file["ids"].tolist(), file["vectors"]


@pytest.mark.parametrize(
    ("ranks", "flags", "parts"),
    [
        (1, ["--method=prone"], None),
        (2, ["--method=prone", "--bipartite"], None),
        (3, ["--method=fastrp", "--weight=none"], None),
        (4, ["--method=cleora"], None),
        # Nodes dealt out in turn, so that the hub crosses every part, and one part is empty.
        (4, ["--method=prone", "--directed"], [0, 2, 3]),
        (3, ["--method=prone"], [1, 2]),
        (3, ["--method=fastrp", "--directed"], [0, 1]),
    ],
)
def test_the_vectors_are_those_of_one_process(mpirun, edges, tmp_path, ranks, flags, parts):
    flags = [*flags, "--dim=12"]
    ids, expected, alone = embedded(mpirun.alone, edges, tmp_path / "alone.npz", *flags)
    if parts:
        flags += ["--partition", write_partition(tmp_path / "parts", np.resize(parts, NODES))]
    output = tmp_path / "out.npz"
    manifest = mpirun.json(ranks, "embed", edges, "-o", output, *flags)
    assert manifest == json.loads((tmp_path / "out.npz.manifest.json").read_text())
    for key in ("settings", "input", "num_nodes", "num_edges", "zero_vectors", "warnings"):
        assert manifest[key] == alone[key]
    assert manifest["ranks"]["count"] == ranks
    assert not (tmp_path / "out.npz.scratch").exists()
    if ranks == 1:
        assert output.read_bytes() == (tmp_path / "alone.npz").read_bytes()
        return
    assert not output.exists()
    assert [shard["rank"] for shard in manifest["shards"]] == (parts or list(range(ranks)))
    assert manifest["ranks"]["bytes_sent"] >= 4 * 4 * 12 * manifest["ranks"]["ghosts"] > 0
    found_ids, found = merged(mpirun.alone, output)
    assert found_ids == ids
    np.testing.assert_allclose(found, expected, atol=5e-4 if "prone" in flags[0] else 1e-5)


def test_a_store_is_embedded_in_place_and_its_partition_is_kept(mpirun, edges, tmp_path):
    store, parts, output = (tmp_path / name for name in ("graph.nhg", "parts", "out.npz"))
    mpirun.alone.json("convert", edges, "-o", store, "--undirected")
    job = ("embed", store, "-o", output, "--dim=8", "--partition", parts)
    first = mpirun.json(2, *job)
    saved = parts.stat().st_mtime_ns
    assert mpirun.json(2, *job, "--threads=2")["output"] == first["output"]
    assert parts.stat().st_mtime_ns == saved
    assert sorted((tmp_path / "out.npz.shards").iterdir()) == shards_of(output)


@pytest.mark.parametrize("ending", [".txt", ".csv"])
def test_shards_of_text_keep_their_sides_and_their_order(mpirun, edges, tmp_path, ending):
    alone, output, whole = (tmp_path / (name + ending) for name in ("alone", "out", "whole"))
    flags = ("--bipartite", "--method=cleora", "--dim=2")
    mpirun.alone.json("embed", edges, "-o", alone, *flags)
    mpirun.json(2, "embed", edges, "-o", output, *flags)
    mpirun.alone.json("convert", f"{output}.manifest.json", "-o", whole)
    names = [re.sub(r"([ ,][^ ,\n]+){2}\n", "\n", path.read_text()) for path in (alone, whole)]
    assert names[0] == names[1]


def test_alignment_and_the_report_cover_all_ranks(mpirun, edges, tmp_path):
    cli, output, page = mpirun.alone, tmp_path / "out.npz", tmp_path / "page.html"
    yesterday = write_edges(tmp_path / "yesterday.csv", random_pairs(NODES, 5 * NODES) + 20)
    mpirun.json(2, "embed", yesterday, "-o", output, "--dim=8", "--seed=1")
    flags = ("--dim=8", "--method=fastrp", "--align-to", output, "--report", page)
    _, expected, alone = embedded(cli, edges, tmp_path / "alone.npz", *flags)
    dots = sorted(re.findall(r"degree \d+: n\d+", page.read_text()))
    page.unlink()

    parts = write_partition(tmp_path / "parts", np.resize([1, 2], NODES))
    drift = mpirun.json(3, "embed", edges, "-o", output, *flags, "--partition", parts)["drift"]
    np.testing.assert_allclose(merged(cli, output)[1], expected, atol=1e-4)
    assert (drift["shared"], drift["added"], drift["removed"]) == (NODES - 20, 20, 20)
    assert drift["previous"] == alone["drift"]["previous"]
    for key in ("mean", "mean_unaligned", "median", "p95"):
        assert drift[key] == pytest.approx(alone["drift"][key], abs=1e-4)
    assert drift["histogram"] == pytest.approx(alone["drift"]["histogram"], abs=1)
    moved = [[entry["id"] for entry in each["most_moved"]] for each in (drift, alone["drift"])]
    assert moved[0] == moved[1]
    assert len(dots) == NODES
    assert sorted(re.findall(r"degree \d+: n\d+", page.read_text())) == dots


def test_shards_are_read_as_one_and_are_checked(mpirun, edges, tmp_path):
    cli, output = mpirun.alone, tmp_path / "out.npz"
    job = ("embed", edges, "-o", output, "--dim=8")
    held_out = write_edges(tmp_path / "later.csv", random_pairs(NODES, 2 * NODES, seed=1))
    scoring = ("--held-out", held_out, "--neighbors=n7")
    cli.json(*job)
    mpirun.json(2, *job)
    ids, vectors = merged(cli, output)
    scores = cli.json("evaluate", tmp_path / "merged.npz", *scoring)
    assert scores["edges_verified"]
    for name in (output, f"{output}.manifest.json"):
        assert cli.json("evaluate", name, *scoring) == scores
    found = pytest.importorskip("nearhop").read_embedding(output)
    assert list(found.ids) == ids
    np.testing.assert_array_equal(found.vectors, vectors)

    first, second = shards_of(output)
    assert "would overwrite" in cli.error("convert", output, "-o", first)
    second.write_bytes(first.read_bytes())
    assert "is not the shard" in cli.error("evaluate", output, *scoring)
    second.unlink()
    assert second.name in cli.error("evaluate", output, *scoring)
    assert "shards" not in cli.json(*job)
    assert not first.parent.exists()


def test_too_low_a_limit_is_refused_with_one_that_each_rank_then_holds(mpirun, tmp_path):
    edges = write_edges(tmp_path / "edges.csv", random_pairs(30_000, 60_000))
    job = ("embed", edges, "-o", tmp_path / "out.npz", "--method=cleora", "--dim=512")
    error = mpirun.error(2, *job, "--memory-limit=80M")
    limit = int(re.search(r"on 2 ranks needs a memory limit of (\d+)M", error)[1]) << 20
    assert list(tmp_path.iterdir()) == [edges]
    measured = ("-S", "-c", MEASURE, mpirun.alone.path, *job, f"--memory-limit={limit}")
    printed = mpirun.run(2, *measured, program=sys.executable).stdout
    peaks = [int(line) for line in printed.splitlines() if line.isdigit()]
    assert len(peaks) == 2
    assert 80 << 20 < max(peaks) <= limit


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--method=node2vec"], "node2vec runs in one process only"),
        (["--dry-run"], "--dry-run is for one process"),
        # Only the rank that owns this id can tell.
        (["--dim=1", "--align-to=twice.txt", "--partition=parts"], 'the id "n1" twice'),
    ],
)
def test_a_refusal_is_one_line_and_leaves_nothing(mpirun, edges, tmp_path, flags, problem):
    (tmp_path / "twice.txt").write_text("2 1\nn1 1\nn1 1\n")
    write_partition(tmp_path / "parts", np.resize([0, 1], NODES))
    assert problem in mpirun.error(2, "embed", edges, "-o", "out.npz", *flags, cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["parts", "twice.txt"]
