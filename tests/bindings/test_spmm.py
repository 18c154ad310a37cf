import copy
import gc
import multiprocessing
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import nearhop as nh


def random_matrix(rows=50, cols=70, entries=400, seed=0):
    """COO, with duplicates."""
    rng = np.random.default_rng(seed)
    where = rng.integers(0, rows, entries), rng.integers(0, cols, entries)
    return scipy.sparse.coo_array((rng.standard_normal(entries), where), shape=(rows, cols))


def features(*shape, dtype=np.float32):
    return np.random.default_rng(1).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "lil", "dok", "bsr"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_spmm_equals_the_matrix_product(layout, dtype):
    a = random_matrix().asformat(layout)
    x = features(70, 33, dtype=dtype)
    out = nh.spmm(nh.Graph.from_scipy(a), x)
    assert out.dtype == dtype
    np.testing.assert_allclose(out, a @ x, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
def test_weights_are_in_the_order_of_the_matrixs_data(layout):
    a = random_matrix().asformat(layout)
    g, x = nh.Graph.from_scipy(a), features(70, 3)
    np.testing.assert_array_equal(g.weight(), a.data)
    np.testing.assert_array_equal(nh.spmm(g, x, weight=2 * a.data), 2 * nh.spmm(g, x))


@pytest.mark.parametrize(
    ("reduce", "expected"),
    [("sum", [0, 3, 25]), ("mean", [0, 3, 12.5]), ("max", [0, 3, 20]), ("min", [0, 3, 5])],
)
def test_each_reducer_follows_the_callers_edge_order(reduce, expected):
    g = nh.Graph.from_edges([1, 0, 0], [2, 1, 2])
    assert nh.spmm(g, [1.0, 10, 100], weight=[2, 3, 5], reduce=reduce).tolist() == expected


def misaligned(x):
    moved = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


LAYOUTS = {
    "column-major": np.asfortranarray,
    "column slice": lambda x: x[:, 1:4],
    "every other column": lambda x: x[:, ::2],
    "every other row": lambda x: np.repeat(x, 2, axis=0)[::2],
    "reversed": lambda x: x[::-1, ::-1],
    "one column": lambda x: x[:, 2],
    "heads": lambda x: x.reshape(70, 2, 3).transpose(0, 2, 1),
    "stride 0": lambda x: np.broadcast_to(x[0], x.shape),
    "misaligned": misaligned,
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "no columns": lambda x: x[:, :0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_result_of_a_contiguous_copy(layout):
    g = nh.Graph.from_scipy(random_matrix())
    x = LAYOUTS[layout](features(70, 6))
    out = nh.spmm(g, x)
    assert out.shape == (50, *x.shape[1:])
    np.testing.assert_array_equal(out, nh.spmm(g, np.array(x, np.float32, order="C")))


def test_arrays_cross_without_a_copy():
    # Copying this x would take 4 GiB; its untouched pages take nothing.
    script = """
import mmap, resource, numpy as np, nearhop as nh
x = np.frombuffer(mmap.mmap(-1, 1 << 32), np.float32).reshape(-1, 1024)
x[-1] = 3
out = nh.spmm(nh.Graph.from_edges([len(x) - 1], [0], (len(x), 1)), x[:, 1:])
assert (out == 3).all()
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
    peak_kib = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, check=True
    ).stdout
    assert int(peak_kib) < 500_000

    g, x = nh.Graph.from_edges([0], [99_999], (1, 100_000)), features(1, 64)
    tracemalloc.start()
    out = nh.spmm(g, x)
    allocated_by_numpy = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert allocated_by_numpy < out.nbytes / 100


def test_a_result_outlives_its_graph_and_is_the_callers_to_change():
    out = nh.spmm(nh.Graph.from_edges([0], [1]), np.ones((2, 50_000)))
    gc.collect()
    nh.spmm(nh.Graph.from_edges([0], [0], 2), np.full((2, 50_000), 7.0))
    out += 1
    np.testing.assert_array_equal(out.sum(axis=1), [50_000, 100_000])


def test_a_graph_shares_no_memory_with_matrices():
    a = scipy.sparse.csr_array(([5.0, 2, 3], [2, 0, 1], [0, 3]), shape=(1, 3))
    g = nh.Graph.from_scipy(a)
    assert a.indices.tolist() == [2, 0, 1]
    for array in (a.data, a.indices, g.to_scipy().data, g.to_scipy().indices, *g.edges()):
        array[:] = 0
    assert nh.spmm(g, [1.0, 10, 100]).tolist() == [532]


def test_a_graph_describes_itself():
    g = nh.Graph.from_edges(np.array([2, 0], np.uint8), [1, 1], num_nodes=(4, 2))
    assert (g.num_src, g.num_dst, g.num_edges, g.weight()) == (4, 2, 2, None)
    assert np.array(g.edges()).tolist() == [[2, 0], [1, 1]]
    assert np.array(g.sorted().edges()).tolist() == [[0, 2], [1, 1]]
    assert g.to_scipy().toarray().tolist() == [[0, 0, 0, 0], [1, 0, 1, 0]]
    assert (
        repr(g.transposed().to("cpu")) == "Graph(num_src=2, num_dst=4, num_edges=2, weighted=False)"
    )
    assert nh.Graph.from_edges([], [], 3).num_dst == 3


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))])
def test_a_graph_can_be_pickled(clone):
    g, x = nh.Graph.from_scipy(random_matrix()), features(70, 3)
    np.testing.assert_array_equal(clone(g).edges(), g.edges())
    np.testing.assert_array_equal(nh.spmm(clone(g), x), nh.spmm(g, x))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_worker_processes_get_the_same_result(start):
    g, x = nh.Graph.from_scipy(random_matrix(5000, 5000, 200_000)), features(5000, 64)
    expected = nh.spmm(g, x)
    with multiprocessing.get_context(start).Pool(2) as pool:
        for out in pool.starmap_async(nh.spmm, [(g, x)] * 4).get(timeout=120):
            np.testing.assert_array_equal(out, expected)


def test_python_threads_can_share_a_graph_while_the_thread_count_changes():
    g, x = nh.Graph.from_scipy(random_matrix(20_000, 20_000, 200_000)), features(20_000, 64)

    def work(count):
        nh.set_num_threads(count % 4)
        return nh.spmm(g, x)

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(work, range(16))
    nh.set_num_threads(0)
    for other in others:
        np.testing.assert_array_equal(other, first)


G = nh.Graph.from_edges([0], [1])


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: nh.spmm(G, np.ones(3)), ValueError, "2 sources, found shape"),
        (lambda: nh.spmm(G, 1.0), ValueError, "2 sources"),
        (lambda: nh.spmm(G, np.ones(2, int)), TypeError, "float32 or float64, found int64"),
        (lambda: nh.spmm(G, np.ones(2), [1, 2]), ValueError, "weight must have"),
        (lambda: nh.spmm(G, np.ones(2), [1j]), TypeError, "real numbers"),
        (lambda: nh.spmm(G, np.ones(2), reduce="add"), ValueError, "sum, mean, max, min"),
        (lambda: nh.spmm(G, np.ones(2), reduce=None), ValueError, "found 'None'"),
        (lambda: nh.spmm(G, np.ones((2,) * 5)), ValueError, "spmm: x has too many axes"),
        (lambda: nh.spmm(G, np.ones(2), feature_tile=1.5), TypeError, "must be an integer"),
        (lambda: nh.Graph.from_edges([2**64 - 1], [0]), ValueError, "18446744073709551615"),
        (lambda: nh.Graph.from_edges([0], [0], (1, 2, 3)), ValueError, "a count or a pair"),
        (lambda: nh.Graph.from_edges([0], [0], 2**63), ValueError, "num_nodes is out of range"),
        (lambda: nh.spmm(np.eye(2), np.ones(2)), TypeError, "nearhop.Graph"),
        (lambda: nh.spmm(G, np.broadcast_to(1.0, (2, 2**40))), MemoryError, "TiB"),
        (lambda: nh.Graph.from_edges([0, 3], [0, 0], 3), ValueError, r"src\[1\] is 3"),
        (lambda: nh.Graph.from_edges([0], [2**32]), ValueError, r"dst\[0\] is 4294967296"),
        (lambda: nh.Graph.from_edges([0.5], [0]), TypeError, "integers"),
        (lambda: nh.Graph.from_csr([0, 2, 1, 2], [0, 0], 1), ValueError, r"offsets\[2\]"),
        (lambda: nh.Graph.from_scipy(np.eye(2)), TypeError, "sparse matrix"),
        (lambda: G.to("cuda:99"), ValueError, "not available"),
    ],
)
def test_mistakes_raise_the_usual_exceptions(call, error, cause):
    with pytest.raises(error, match=cause):
        call()
