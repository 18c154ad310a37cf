"""sample_neighbors from Python. The distributions are tested in C++."""

import copy
import pickle

import numpy as np
import pytest

import nearhop as nh

RNG = np.random.default_rng(0)
SRC, DST = RNG.integers(0, 60, (2, 500))
WEIGHT = RNG.random(500)
GRAPH = nh.Graph.from_edges(SRC, DST, 60, WEIGHT)


def test_blocks_name_their_nodes_and_edges():
    blocks = nh.sample_neighbors(GRAPH, [3, 9, 3], [4, 2], edge_ids=True)
    assert blocks[1].dst_ids.tolist() == [3, 9, 3]
    assert blocks[0].dst_ids.tolist() == blocks[1].ids.tolist()
    for block, fanout in zip(blocks, [2, 4], strict=True):
        assert isinstance(block, nh.Graph)
        src, dst = block.edges()
        assert block.ids[src].tolist() == SRC[block.edge_ids].tolist()
        assert block.ids[dst].tolist() == DST[block.edge_ids].tolist()
        assert np.bincount(dst).max() == fanout


@pytest.mark.parametrize("weighted", [False, True])
def test_a_full_fanout_gives_the_whole_graphs_result(weighted):
    x = RNG.standard_normal((60, 3))
    blocks = nh.sample_neighbors(GRAPH, [5, 1], [-1, -1], weighted=weighted, carry_weights=True)
    result = nh.spmm(blocks[1], nh.spmm(blocks[0], x[blocks[0].ids]))
    np.testing.assert_allclose(result, nh.spmm(GRAPH, nh.spmm(GRAPH, x))[[5, 1]])


def test_the_seed_decides_the_sample():
    def nodes(seed):
        return nh.sample_neighbors(GRAPH, range(10), [2], seed)[0].ids.tolist()

    assert nodes(1) == nodes(1) != nodes(2)


def test_excluded_pairs_are_left_out():
    g = nh.Graph.from_edges([1, 2, 0], [0, 0, 1])
    (block,) = nh.sample_neighbors(g, [0], [-1], exclude=([1], [0]))
    assert block.ids.tolist() == [0, 2]
    assert block.edge_ids is None


def test_a_block_survives_pickle_and_copy():
    (block,) = nh.sample_neighbors(GRAPH, [1, 2], [3], carry_weights=True, edge_ids=True)
    for other in (pickle.loads(pickle.dumps(block)), copy.deepcopy(block), block.to("cpu")):
        np.testing.assert_equal(
            (other.ids, other.edge_ids, other.edges(), other.weight()),
            (block.ids, block.edge_ids, block.edges(), block.weight()),
        )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((GRAPH, [60], [1]), ValueError, r"seeds\[0\] is 60"),
        ((GRAPH, [0.5], [1]), TypeError, "seeds must hold integers"),
        ((GRAPH, [0], [-2]), ValueError, r"fanouts\[0\] is -2"),
        ((GRAPH, [0], 3), ValueError, "for each layer"),
        ((GRAPH, [0], [2**40]), ValueError, "32-bit"),
        ((GRAPH, [0], [1], -1), ValueError, "seed is out of range"),
        ((SRC, [0], [1]), TypeError, "must be a nearhop.Graph"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        nh.sample_neighbors(*arguments)


@pytest.mark.parametrize(
    ("weight", "message"),
    [(-1, r"weight\[2\] is -1"), (np.nan, r"weight\[2\] is nan"), (1e308, "into node 2 overflows")],
)
def test_bad_weights_are_refused_wherever_they_are(weight, message):
    g = nh.Graph.from_edges([1, 0, 1], [0, 2, 2], weight=np.array([1, 1e308, weight]))
    with pytest.raises(ValueError, match=message):
        nh.sample_neighbors(g, [0], [1], weighted=True)
