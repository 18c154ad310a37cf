"""A program that meets a new graph at each step keeps nothing of the earlier ones."""

import ctypes
import gc
import sys

import numpy as np
import pytest
import torch
from torch_geometric import nn
from torch_geometric.data import Data

import nearhop as nh
from nearhop.pyg import NeighborLoader, accelerate

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

WIDTH, STEPS = 16, 100


def engine(_):
    model = nh.GAT(in_channels=WIDTH, hidden_channels=4, out_channels=2, heads=2, dropout=0.5)
    adam = nh.Adam(model.parameters())

    def step(edges, x):
        adam.zero_grad()
        out = model(nh.Graph.from_edges(*edges, len(x)), nh.Tensor(x))
        nh.cross_entropy(out, np.zeros(len(x), np.int64)).backward()
        adam.step()

    return step


def serving(folder):
    nh.save_model(nh.GCN(in_channels=WIDTH, hidden_channels=4, out_channels=2), folder / "model")
    model = nh.load_model(folder / "model")
    return lambda edges, x: model(nh.Graph.from_edges(*edges, len(x)), x)


def pyg_layers(_):
    layers = torch.nn.ModuleList([nn.GCNConv(WIDTH, 4), nn.SAGEConv(4, 4), nn.GATConv(4, 2)])
    accelerate(layers)

    def step(edges, x):
        edge_index, x = torch.from_numpy(edges), torch.from_numpy(x)
        for layer in layers:
            x = layer(x, edge_index)
            assert layer.fallback_reason is None
        # Every other record is dropped without a backward pass.
        if len(x) % 2:
            x.sum().backward()

    return step


def compiled(_):
    loss = torch.compile(
        lambda g, x: nh.spmm(g, x, reduce="max").sum(),
        backend="aot_eager",
        fullgraph=True,
        dynamic=True,
    )

    def step(edges, x):
        out = loss(nh.Graph.from_edges(*edges, len(x)), torch.from_numpy(x).requires_grad_())
        if len(x) % 2:
            out.backward()

    return step


def loader(_):
    def step(edges, x):
        data = Data(x=torch.from_numpy(x), edge_index=torch.from_numpy(edges))
        next(iter(NeighborLoader(data, [3, 2], batch_size=8, shuffle=True)))

    return step


class Heap(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = (
        ("before", ctypes.c_size_t * 7),
        ("used", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def in_use():
    """Python's objects, and the bytes of the heap, where every tensor has at least its handle."""
    libc = ctypes.CDLL(None)
    libc.mallinfo2.restype, libc.malloc.restype = Heap, ctypes.c_void_p
    gc.collect()
    sys._clear_type_cache()
    # glibc counts the thread's cache of freed blocks as in use, so that is first filled.
    for block in [libc.malloc(size) for size in range(16, 1040)]:
        libc.free(ctypes.c_void_p(block))
    return np.array([sys.getallocatedblocks(), libc.mallinfo2().used])


@pytest.fixture
def _quick_collections():
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.usefixtures("_quick_collections")
@pytest.mark.parametrize("program", [engine, serving, pyg_layers, compiled, loader])
def test_memory_stays_flat(program, tmp_path):
    step, rng = program(tmp_path), np.random.default_rng(0)

    def in_use_after(first):
        # The latest two graphs may be kept, so those are always of one size.
        for nodes in (*range(first, first + STEPS), 20, 21):
            step(rng.integers(nodes, size=(2, 4 * nodes)), rng.random((nodes, WIDTH), np.float32))
        return in_use()

    # A leak shows in every round, and a bounded cache that is filling does not.
    rounds = [in_use_after(30 + STEPS * number) for number in range(4)]
    objects, heap_bytes = np.diff(rounds, axis=0).min(axis=0) / STEPS
    assert objects < 0.5
    assert heap_bytes < 100
