"""The formats that number their nodes."""

import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import nearhop as nh

BANNER = "%%MatrixMarket matrix coordinate real general\n"


def assert_same(g, matrix):
    expected = nh.Graph.from_scipy(matrix)
    assert (g.num_src, g.num_dst) == (expected.num_src, expected.num_dst)
    assert np.array_equal(g.edges(), expected.edges())
    assert np.all(expected.weight() == (1 if g.weight() is None else g.weight()))


def test_matrix_market_files_read_as_in_scipy(public_data):
    paths = sorted((public_data / "mtx").rglob("*.mtx"))
    assert len(paths) > 50
    for path in paths:
        matrix = scipy.sparse.coo_array(scipy.io.mmread(path))
        if matrix.dtype.kind == "c":
            with pytest.raises(OSError, match="the matrix is complex"):
                nh.read_graph(path)
        else:
            assert_same(nh.read_graph(path), matrix)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "mtx"])
@pytest.mark.parametrize("shape", [(4, 4), (3, 5)])
def test_a_matrix_keeps_its_size_values_and_order(tmp_path, layout, shape):
    matrix = scipy.sparse.coo_array(([0.1, -2, 3], ([2, 0, 1], [0, 2, 0])), shape=shape)
    path = tmp_path / ("a.mtx.gz" if layout == "mtx" else "a.npz")
    if layout == "mtx":
        with gzip.open(path, "wb") as file:
            scipy.io.mmwrite(file, matrix)
    else:
        scipy.sparse.save_npz(path, matrix := matrix.asformat(layout))
    g = nh.read_graph(path)
    assert_same(g, matrix)
    first = int(layout == "mtx")
    counts = shape[:1] if shape[0] == shape[1] else shape[::-1]
    ids = [str(first + i) for count in counts for i in range(count)]
    assert g.ids.tolist() == ids
    joined = nh.read_graph(path, directed=False)
    assert (joined.ids.tolist(), joined.num_dst) == (ids, len(ids))
    assert joined.to_scipy()[0, len(ids) - shape[0] + 1] == 3


def test_isolated_nodes_are_kept(tmp_path):
    np.savez(tmp_path / "a.npz", edges=[[1, 0]], num_nodes=4)
    (tmp_path / "a.txt").write_text(BANNER + "4 4 1\n1 2 1\n")
    (raw := tmp_path / "ogb" / "raw").mkdir(parents=True)
    for name, text in {"num-node-list": "4", "num-edge-list": "1", "edge": "1,0"}.items():
        (raw / f"{name}.csv").write_text(text)
    for name in "a.npz", "a.txt", "ogb":
        g = nh.read_graph(tmp_path / name)
        assert (g.num_dst, len(g.ids), np.ravel(g.edges()).tolist()) == (4, 4, [1, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BANNER + "3 3 2\n1 1 1\n", "truncated: it ends after 1 of the 2 entries"),
        (BANNER + "3 3 1\n1 1 1\n2 2 1\n", "line 4: there are more entries than the 1 declared"),
        (BANNER + "3 3 1\n0 1 1\n", "line 3: expected a row from 1 to 3"),
        (BANNER + "3 3 1\n1 1\n", "line 3: expected 3 numbers"),
        (BANNER + "3 3 1\n1 1 nan\n", "line 3: expected a finite number"),
        (BANNER + "3000000000 3 1\n", "line 2: expected a number of rows from 0 to 2147483647"),
        (BANNER + "2000000000 2000000000 1\n1 1 1\n", "line 2: it declares 2000000000 nodes"),
        (BANNER + "2000000000 2000000000 9999999999\n1 1 1\n", "truncated"),
        (BANNER.replace("general", "symmetric") + "2 3 0\n", "line 2: .* must be square"),
        ("3 3 1\n1 1 1\n", "line 1: expected %%MatrixMarket"),
    ],
)
def test_a_damaged_matrix_is_refused(tmp_path, text, message):
    (tmp_path / "a.mtx").write_text(text)
    with pytest.raises(OSError, match=f"a.mtx: .*{message}"):
        nh.read_graph(tmp_path / "a.mtx")


def test_a_matrix_is_no_table(tmp_path):
    (path := tmp_path / "a.mtx").write_text(BANNER + "1 1 1\n1 1 1\n")
    with pytest.raises(OSError, match="it is not a table"):
        nh.read_graph(path, source=2)
    for paths in [path, path], tmp_path:
        with pytest.raises(OSError, match="alone"):
            nh.read_graph(paths)


def test_an_array_cannot_declare_any_number_of_nodes(tmp_path):
    np.savez(tmp_path / "a.npz", edge_index=[[0], [2_000_000_000]])
    with pytest.raises(OSError, match="the limit is 16777216 nodes without an edge"):
        nh.read_graph(tmp_path / "a.npz")
