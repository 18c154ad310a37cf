"""Arrays of other libraries, and graphs in their formats."""

import gc
import weakref

import networkx as nx
import numpy as np
import pytest
import torch

import nearhop as nh
from nearhop import _core, _torch
from nearhop._torch_places import TorchMemory

pytestmark = pytest.mark.filterwarnings("ignore:Sparse:UserWarning")

SRC, DST, WEIGHT = [1, 0, 0, 3, 0], [2, 1, 2, 3, 2], [2.0, 3.0, 5.0, 7.0, 11.0]
G = nh.Graph.from_edges(SRC, DST, 5, WEIGHT)
X = np.arange(10, dtype=np.float32).reshape(5, 2)


class Bare:
    """An array that has only the DLPack protocol."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Standard(Bare):
    """One of a library that follows the array API standard."""

    def __array_namespace__(self):
        return self

    def from_dlpack(self, array):
        return Standard(np.from_dlpack(array))


def test_a_dlpack_array_gives_its_own_kind_if_that_can_be_made():
    expected = nh.spmm(G, X, np.float32(WEIGHT) + 1)
    weight = Bare(np.float32(WEIGHT) + 1)
    np.testing.assert_array_equal(nh.spmm(G, Bare(X), weight), expected, strict=True)
    out = nh.spmm(G, Standard(np.asfortranarray(X)), weight)
    assert isinstance(out, Standard)
    np.testing.assert_array_equal(out.array, expected)
    doubled = nh.propagate(G, lambda x_j, *_: Standard(2 * x_j.array), Standard(X))
    np.testing.assert_array_equal(doubled.array, 2 * nh.spmm(G, X, message="src"))
    assert nh.gather(Bare(X), Bare(np.array([4]))).tolist() == [[8, 9]]
    assert nh.Graph.from_edges(Bare(np.uint8(SRC)), Bare(np.array(DST))).edges()[0].tolist() == SRC


def test_a_dlpack_array_mixes_with_torchs_gradients():
    weight = torch.tensor(WEIGHT, requires_grad=True)
    nh.spmm(G, Bare(X), weight).sum().backward()
    assert weight.grad.tolist() == X.sum(1)[SRC].tolist()


def test_a_capsule_is_read_in_place_and_released():
    array = X.copy()
    alive = weakref.ref(array)
    view = _core.to_numpy(array[1:, 1:].__dlpack__())
    assert np.shares_memory(view, array)
    del array
    assert view.tolist() == X[1:, 1:].tolist()
    del view
    assert alive() is None


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.t().contiguous().t(),
        lambda x: x.repeat(2, 2)[::2, 1:3],
        lambda x: x[:1].expand(5, 2),
        lambda x: torch.complex(x, x).conj().imag,
    ],
)
def test_a_tensor_of_any_layout_is_as_its_copy(view):
    x, weight = view(torch.tensor(X)), torch.tensor(WEIGHT, requires_grad=True)
    results = [nh.spmm(G, rows, weight) for rows in (x, torch.tensor(x.tolist()))]
    assert torch.equal(*results)
    assert torch.equal(*(torch.autograd.grad(out.sum(), weight)[0] for out in results))


def test_results_may_live_in_torchs_own_memory_as_on_a_gpu(monkeypatch):
    class OnTheCpu(TorchMemory):
        def host(self, seed=None):
            return seed, 0, _core.Context("cpu", 0, self.allocator)

    def results():
        x = torch.tensor(X).t().contiguous().t().requires_grad_()
        out = nh.spmm(G, nh.attention(G, x, x, x), np.float32(WEIGHT))
        return out, *torch.autograd.grad(out.sum(), x)

    expected, place = results(), OnTheCpu(torch.device("cpu"))
    monkeypatch.setattr(_torch, "place_of", lambda _: place)
    found = results()
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert all(t.untyped_storage().resizable() and t._base is None for t in found)
    del found
    gc.collect()
    assert not place.blocks


def test_edge_index_keeps_the_order_and_the_duplicates():
    edge_index = G.to_edge_index()
    assert (edge_index.dtype, edge_index.tolist()) == (torch.int64, [SRC, DST])
    for given in (edge_index, edge_index.short(), edge_index.numpy(), [SRC, DST]):
        g = nh.Graph.from_edge_index(given, 5, WEIGHT)
        assert (g.to_edge_index().tolist(), g.weight().tolist()) == ([SRC, DST], WEIGHT)
    with pytest.raises(ValueError, match=r"expected shape \(2, num_edges\), found \(5, 2\)"):
        nh.Graph.from_edge_index(edge_index.t())


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_a_torch_sparse_matrix_multiplies_as_its_graph_does(layout):
    dense = torch.tensor([[0.0, 2, 0, 0, 1], [0, 0, 0, 0, 0], [3, 4, 0, 0, 0]])
    matrix, x = dense.to_sparse(layout=layout), torch.tensor(X)
    g = nh.Graph.from_torch_sparse(matrix)
    assert g.weight().tolist() == matrix.values().tolist()
    matrix.values().zero_()
    assert torch.equal(nh.spmm(g, x), dense @ x)
    assert torch.equal(g.to_torch_sparse().to_dense(), dense)


def test_torch_sparse_sums_duplicates_only_on_the_way_out():
    entries = torch.sparse_coo_tensor([DST, SRC], WEIGHT, (5, 5))
    assert nh.Graph.from_torch_sparse(entries).edges()[0].tolist() == SRC
    assert G.to_torch_sparse().values().tolist() == [3, 16, 2, 7]
    with pytest.raises(TypeError, match="expected a COO, CSR or CSC tensor, found strided"):
        nh.Graph.from_torch_sparse(torch.eye(2))
    with pytest.raises(ValueError, match="no gradient"):
        nh.Graph.from_torch_sparse(entries.requires_grad_())


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_a_networkx_graph_has_networkxs_adjacency(kind):
    graph = kind()
    graph.add_node("alone")
    graph.add_edges_from(
        [("b", "a", {"weight": 2}), ("a", "a"), ("b", "a", {"weight": 0.5}), ("a", 7)]
    )
    for weight in ("weight", None):
        g = nh.Graph.from_networkx(graph, weight)
        assert (g.weight() is None) == (weight is None)
        assert (g.to_scipy().toarray() == nx.to_numpy_array(graph, weight=weight).T).all()


def test_a_graph_comes_back_from_networkx_whole():
    g = nh.Graph.from_networkx(G.to_networkx())
    assert (g.num_dst, g.num_edges) == (5, 5)
    assert (g.to_scipy() != G.to_scipy()).nnz == 0
    with pytest.raises(ValueError, match="must be square"):
        nh.Graph.from_edges([0], [0], (1, 2)).to_networkx()
