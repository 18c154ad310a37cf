import numpy as np
import pytest
import scipy.sparse
from scipy.io import mmread
from scipy.sparse.csgraph import shortest_path

import nearhop as nh


def random_matrix(rows, cols, entries, seed, dtype=np.float64):
    """COO, with duplicates, and with positive values so that nothing cancels."""
    rng = np.random.default_rng(seed)
    where = rng.integers(0, rows, entries), rng.integers(0, cols, entries)
    values = rng.uniform(0.5, 2, entries).astype(dtype)
    return scipy.sparse.coo_array((values, where), shape=(rows, cols))


def graph(matrix):
    return nh.Graph.from_scipy(matrix)


def assert_equals(g, dense, rtol=1e-12):
    found, expected = g.to_scipy(), scipy.sparse.csr_array(dense)
    assert found.shape == expected.shape
    np.testing.assert_array_equal(found.indptr, expected.indptr)
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_allclose(found.data, expected.data, rtol=rtol)


def keep_top(dense, k):
    return dense * (dense >= np.sort(dense)[:, [-k]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("entries", [0, 300, 5000])
def test_spgemm_equals_the_matrix_product(dtype, entries):
    a, b = random_matrix(150, 200, entries, 0, dtype), random_matrix(200, 700, entries, 1, dtype)
    product = nh.spgemm(graph(a), graph(b))
    assert product.weight().dtype == dtype
    assert_equals(product, (a @ b).toarray(), rtol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", ["bcspwr10", "bcsstk13", "karate", "lp_e226"])
def test_spgemm_on_matrices_from_applications(name, public_data):
    a = abs(scipy.sparse.csr_array(mmread(public_data / "mtx" / "suitesparse" / f"{name}.mtx")))
    assert_equals(nh.spgemm(graph(a), graph(a.T)), (a @ a.T).sorted_indices())


def test_masks_and_pruning():
    a, b = random_matrix(40, 50, 400, 2), random_matrix(50, 60, 400, 3)
    mask = random_matrix(40, 60, 900, 4)
    dense, inside = (a @ b).toarray(), mask.toarray() > 0

    def product(**options):
        return nh.spgemm(graph(a), graph(b), **options)

    assert_equals(product(mask=graph(mask)), dense * inside)
    assert_equals(product(mask=graph(mask), complement_mask=True), dense * ~inside)
    assert_equals(product(threshold=3), dense * (dense >= 3))
    assert_equals(product(mask=graph(mask), top_k=4), keep_top(dense * inside, 4))


def test_a_product_too_large_for_any_machine_is_refused_with_its_size():
    leaves = np.arange(1, 2_000_001)
    hub = np.zeros_like(leaves)
    star = nh.Graph.from_edges(np.r_[hub, leaves], np.r_[leaves, hub])
    with pytest.raises(MemoryError, match=r"about 4e\+12 entries .* memory available"):
        nh.spgemm(star, star)
    with pytest.raises(MemoryError, match=r"memory_limit is 1\.0 KiB"):
        nh.spgemm(star, star, memory_limit=1024)


@pytest.mark.parametrize("hops", [1, 2, 4])
def test_hops_agree_with_shortest_paths(hops):
    a = random_matrix(80, 80, 160, 5)
    distance = shortest_path(a.toarray(), unweighted=True)
    assert_equals(nh.exact_hops(graph(a), hops), distance == hops)
    assert_equals(nh.within_hops(graph(a), hops), (distance > 0) & (distance <= hops))
    assert_equals(nh.within_hops(graph(a), hops, self_loops=True), distance <= hops)


def test_a_metapath_applies_its_first_step_first():
    f, g, h = (random_matrix(*shape, 90, 6) for shape in [(30, 20), (40, 30), (20, 40)])
    dense = (h @ g @ f).toarray()
    assert_equals(nh.metapath(map(graph, [f, g, h])), dense)
    np.fill_diagonal(dense, 0)
    pruned = nh.metapath([graph(f), graph(g), graph(h)], top_k=3, self_loops=False)
    assert_equals(pruned, keep_top(dense, 3))


@pytest.mark.parametrize("symmetric", [False, True])
def test_ppr_diffusion_agrees_with_the_inverse(symmetric):
    a = random_matrix(50, 50, 300, 7)
    looped = a.toarray() + np.eye(50)
    degree = looped.sum(axis=1, keepdims=True)
    step = looped / (np.sqrt(degree * degree.T) if symmetric else degree)
    exact = 0.2 * np.linalg.inv(np.eye(50) - 0.8 * step)
    found = nh.ppr_diffusion(
        graph(a), 0.2, top_k=6, threshold=0.02, tolerance=1e-13, symmetric=symmetric
    )
    assert_equals(found, keep_top(exact * (exact >= 0.02), 6), rtol=1e-8)


def test_errors_name_the_argument():
    a = random_matrix(4, 5, 6, 8)
    g = graph(a)
    with pytest.raises(TypeError, match=r"spgemm: b must be a nearhop\.Graph, found coo_array"):
        nh.spgemm(g, a)
    with pytest.raises(TypeError, match=r"metapath: steps\[1\] must be"):
        nh.metapath([g, None])
    with pytest.raises(TypeError, match="threshold must be a number"):
        nh.spgemm(g, g.transposed(), threshold="1")
    with pytest.raises(ValueError, match="top_k is out of range"):
        nh.spgemm(g, g.transposed(), top_k=-1)
    with pytest.raises(ValueError, match="each of a's 5 sources, found 4"):
        nh.spgemm(g, g)
