"""nh.embed, and the Parquet files that only the package can write."""

import subprocess
import sys

import numpy as np
import pytest
from embed_support import embedded, random_pairs, write_edges

import nearhop as nh

PAIRS = random_pairs(200, 1500)


@pytest.fixture
def edges(tmp_path):
    return write_edges(tmp_path / "edges.csv", PAIRS)


def test_files_graphs_and_tables_give_the_commands_bits(cli, edges, tmp_path):
    pa = pytest.importorskip("pyarrow")
    flags = ("--method", "cleora", "--dim", 8, "--seed", 3, "--iterations", 2)
    ids, vectors, _ = embedded(cli, edges, tmp_path / "out.npz", *flags)
    table = pa.table(
        {"source": [f"n{i}" for i in PAIRS[:, 0]], "target": [f"n{i}" for i in PAIRS[:, 1]]}
    )
    for given in (edges, nh.read_graph(edges), table):
        result = nh.embed(given, "cleora", 8, 3, iterations=2)
        assert list(result.ids) == ids
        np.testing.assert_array_equal(result.vectors, vectors)


def test_a_plain_graph_keeps_its_numbers_and_its_isolated_nodes():
    graph = nh.Graph.from_edges([0, 1, 11], [1, 11, 0], num_nodes=12)
    with pytest.warns(UserWarning, match="9 of the 12 vectors are all zeros"):
        result = nh.embed(graph, dim=4)
    assert list(result.ids) == [str(i) for i in range(12)]
    assert np.flatnonzero(result.vectors.any(1)).tolist() == [0, 1, 11]


def test_a_graph_that_lists_both_directions_gives_what_one_direction_does():
    src, dst = np.unique(np.sort(PAIRS, axis=1), axis=0).T
    once = nh.Graph.from_edges(src, dst)
    apart = src != dst
    twice = nh.Graph.from_edges(np.r_[src, dst[apart]], np.r_[dst, src[apart]])
    results = [nh.embed(graph, dim=8) for graph in (once, twice)]
    np.testing.assert_array_equal(results[0].vectors, results[1].vectors)
    assert results[0].manifest["num_edges"] == results[1].manifest["num_edges"] == len(src)


def test_a_graph_that_is_not_square_is_bipartite():
    result = nh.embed(nh.Graph.from_edges([0, 1, 1], [0, 1, 2], num_nodes=(2, 3)), dim=4)
    assert (list(result.ids), result.num_sources) == (["0", "1", "0", "1", "2"], 2)


def test_bad_arguments_are_named():
    graph = nh.Graph.from_edges([0], [1])
    with pytest.raises(ValueError, match="found -2 on the edge from node 0 to node 1"):
        nh.embed(nh.Graph.from_edges([0], [1], weight=[-2.0]))
    with pytest.raises(ValueError, match="expected one of prone"):
        nh.embed(graph, "other")
    with pytest.raises(ValueError, match="dim must be from 1"):
        nh.embed(graph, dim=0)
    with pytest.raises(ValueError, match="prone has no width"):
        nh.embed(graph, width=3)
    with pytest.raises(TypeError, match="header is for tables"):
        nh.embed(graph, header=True)
    with pytest.raises(TypeError, match="from_edge_index"):
        nh.embed(np.array([[0], [1]]))


def test_the_packages_command_writes_parquet_and_aligns_to_it(cli, edges, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    flags = ("--dim", "8", "--bipartite")
    ids, vectors, _ = embedded(cli, edges, tmp_path / "out.npz", *flags)
    output = tmp_path / "out.parquet"
    subprocess.run(
        [sys.executable, "-m", "nearhop", "embed", edges, "-o", output, *flags], check=True
    )
    table = parquet.read_table(output).to_pydict()
    assert (table["id"], table["side"][0], table["side"][-1]) == (ids, "source", "target")
    np.testing.assert_array_equal(np.array(table["vector"], np.float32), vectors)

    result = nh.embed(edges, dim=8, bipartite=True, align_to=output)
    assert result.manifest["drift"]["shared"] == len(ids)
    np.testing.assert_allclose(result.vectors, vectors, atol=1e-4)
    nh.embed(edges, dim=8, bipartite=True).save(tmp_path / "saved.parquet")
    assert (tmp_path / "saved.parquet").read_bytes() == output.read_bytes()
