"""An edge_index is converted once, and never goes stale."""

import gc
import threading

import numpy as np
import pytest
import torch
import torch_geometric.nn as theirs

import nearhop as nh
from nearhop.pyg import GCNConv, LGConv, RGCNConv, _cache, accelerate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = torch.tensor([[1.0], [10.0], [100.0]])


def summed(edge_index, *weight, x=X):
    layer = LGConv(normalize=False)
    out = layer(x, edge_index, *weight)
    assert layer.fallback_reason is None
    return out.flatten().tolist()


@pytest.fixture
def conversions(monkeypatch):
    nh.release_cached_memory()
    made, make = [], _cache.Entry
    monkeypatch.setattr(_cache, "Entry", lambda *arguments: made.append(1) or make(*arguments))
    return made


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("way", [lambda t: t, lambda t: t.numpy(), lambda t: t.data])
def test_an_edit_in_place_is_noticed(way, mode):
    with mode():
        edge_index, weight = torch.tensor([[0], [1]]), torch.tensor([2.0])
        assert summed(edge_index, weight) == [0, 2, 0]
        way(edge_index)[1, 0] = 2
        assert summed(edge_index, weight) == [0, 0, 2]
        way(weight)[0] = 3
        assert summed(edge_index, weight) == [0, 0, 3]


@pytest.mark.parametrize("is_contiguous", [True, False])
def test_an_edit_at_the_end_of_a_long_index_is_noticed(is_contiguous, conversions):
    edge_index = torch.zeros(5000, 2, dtype=torch.int64).T
    edge_index = edge_index.contiguous() if is_contiguous else edge_index
    assert summed(edge_index) == summed(edge_index) == [5000, 0, 0]
    assert len(conversions) == 1
    edge_index.numpy()[1, -1] = 2
    assert summed(edge_index) == [4999, 0, 1]


def test_a_new_tensor_at_the_same_address_is_noticed():
    memory = np.array([[0], [1]])
    assert summed(torch.from_numpy(memory)) == [0, 1, 0]
    memory[1] = 2
    assert summed(torch.from_numpy(memory)) == [0, 0, 1]


def test_the_node_count_and_the_flow_are_part_of_a_graph():
    edge_index = torch.tensor([[0], [1]])
    assert summed(edge_index) == [0, 1, 0]
    assert summed(edge_index, x=X[:2]) == [0, 1]
    assert LGConv(False, flow="target_to_source")(X, edge_index).flatten().tolist() == [10, 0, 0]
    with pytest.raises(ValueError, match=r"dst\[0\] is 1"):
        summed(edge_index, x=X[:1])


def test_edits_to_a_sparse_matrix_and_to_edge_types_are_noticed():
    matrix = torch.sparse_csr_tensor([0, 0, 1, 1], [0], [2.0], (3, 3))
    assert summed(matrix) == [0, 2, 0]
    matrix.col_indices().numpy()[0] = 2
    matrix.values().numpy()[0] = 3
    assert summed(matrix) == [0, 300, 0]
    layer, edge_index, types = RGCNConv(1, 2, 2), torch.tensor([[0], [1]]), torch.tensor([0])
    for kind in (0, 1):
        types.numpy()[0] = kind
        expected = theirs.RGCNConv.forward(layer, X, edge_index, types)
        torch.testing.assert_close(layer(X, edge_index, types), expected)


def test_an_edit_between_the_passes_does_not_reach_the_gradient():
    edge_index, x = torch.tensor([[0], [1]]), X.clone().requires_grad_()
    out = LGConv(normalize=False)(x, edge_index)
    edge_index.numpy()[0] = 2
    out.sum().backward()
    assert x.grad.flatten().tolist() == [1, 0, 0]


def test_layers_and_equal_tensors_share_one_conversion(conversions):
    graphs = [torch.tensor([[0, 1], [1, 2]]).roll(i).repeat(1, i + 1) for i in range(5)]
    layers = [GCNConv(1, 1), accelerate(theirs.GATConv(1, 1))]
    for edge_index in graphs * 3:
        for layer in layers:
            layer(X, edge_index)
    assert len(conversions) == 5
    for _ in range(3):
        summed(torch.tensor([[2], [2]]))
    assert len(conversions) == 6


def test_memory_is_not_kept_for_graphs_that_are_gone_or_without_bound(conversions):
    kept = [torch.zeros(2, i + 1, dtype=torch.long) for i in range(_cache.MAX_LIVE_ENTRIES + 9)]
    layer = LGConv()
    for edge_index in kept:
        layer(X, edge_index)
    assert 0 < len(_cache._live) <= _cache.MAX_LIVE_ENTRIES
    del kept, edge_index
    gc.collect()
    assert (len(_cache._live), len(_cache._latest)) == (0, 2)
    nh.release_cached_memory()
    assert not _cache._latest


def test_threads_may_share_a_layer():
    layer, right = GCNConv(1, 2), []

    def work():
        for _ in range(50):
            edge_index = torch.randint(3, (2, 4))
            expected = theirs.GCNConv.forward(layer, X, edge_index)
            right.append(torch.allclose(layer(X, edge_index), expected))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 200
