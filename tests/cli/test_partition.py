import pytest
from embed_support import random_pairs, write_edges


@pytest.fixture
def store(cli, tmp_path):
    edges = write_edges(tmp_path / "edges.csv", random_pairs(2000, 20_000))
    cli.json("convert", edges, "-o", tmp_path / "graph.nhg")
    return tmp_path / "graph.nhg"


def test_the_parts_hold_the_whole_graph_and_follow_its_communities(cli, store, tmp_path):
    report = cli.json("partition", store, "--parts", 4, "-o", tmp_path / "graph.parts")
    assert sum(part["nodes"] for part in report["parts"]) == report["num_nodes"] == 2000
    assert sum(part["edges"] for part in report["parts"]) == report["num_edges"]
    assert report["cut_edges"] < 0.3 * report["num_edges"]  # chance would cut three quarters
    assert (tmp_path / "graph.parts").stat().st_size == 48 + 8 * 2000


def test_bad_requests_change_nothing(cli, store, tmp_path):
    before = store.read_bytes()
    assert "replace the input" in cli.error("partition", store, "--parts", 2, "-o", store)
    assert "expected a graph store" in cli.error("partition", tmp_path / "edges.csv", "--parts", 2)
    assert "--parts" in cli.error("partition", store, "--parts", 0)
    assert store.read_bytes() == before
