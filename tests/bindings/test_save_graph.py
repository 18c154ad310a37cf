import numpy as np
import pytest

import nearhop as nh


def test_a_saved_graph_comes_back_with_its_ids_and_outlives_its_file(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target,weight\n10,7,1\n7,é,2\n7,7,3\n")
    g = nh.read_graph(tmp_path / "edges.csv", bipartite=True)
    nh.save_graph(g, tmp_path / "g.nhg")
    mapped = nh.read_graph(tmp_path / "g.nhg")
    nh.save_graph(nh.Graph.from_edges([0], [1], num_nodes=3), tmp_path / "g.nhg")
    assert nh.read_graph(tmp_path / "g.nhg").ids.tolist() == ["0", "1", "2"]
    assert (mapped.ids.tolist(), mapped.num_sources) == (["7", "10", "7", "é"], 2)
    x = np.array([[1], [10], [100], [1000]], np.float32)
    assert nh.spmm(mapped, x).ravel().tolist() == [0, 0, 13, 2]


def test_ids_that_are_out_of_order_are_refused(tmp_path):
    g = nh.NamedGraph(nh.Graph.from_edges([0], [1]), np.array(["b", "a"], object))
    with pytest.raises(ValueError, match="sorted by length"):
        nh.save_graph(g, tmp_path / "g.nhg")
