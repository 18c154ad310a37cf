"""The readers' fast ways with long, plain files give what their general ways would."""

import numpy as np
import pyarrow as pa
import pytest

import nearhop as nh

BANNER = "%%MatrixMarket matrix coordinate real general\n"
ROWS = 60_000
ODD_NUMBERS = [
    *("0", "-0.0", "1.", ".5", "-.5e1", "1E+22", "1e23", "1e-22", "1e-23", "+3", "0000000012.5"),
    *("12345678", "123456789012345", "9007199254740993", "0.12345678", "0.1234567890123456789"),
    # The first is halfway between two floats. The second becomes so as a double.
    *("16777217", "8.000000476837159", "7.038531e-26", "3.4e38"),
]


def numbers():
    rng = np.random.default_rng(0)
    values = rng.standard_normal(ROWS) * 10.0 ** rng.integers(-12, 12, ROWS)
    digits = rng.integers(1, 18, ROWS)
    return [f"{value:.{count}g}" for value, count in zip(values, digits, strict=True)]


def write_matrix(path, lines, end="\n"):
    path.write_bytes(f"{BANNER}{len(lines)} 9 {len(lines)}\n{end.join(lines)}".encode())
    return path


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \n\n"])
def test_a_long_matrix_has_every_number_exactly(tmp_path, end):
    texts = numbers() + ODD_NUMBERS
    lines = [f"{row + 1} {row % 9 + 1} {text}" for row, text in enumerate(texts)]
    lines[::997] = [" " + line.replace(" ", "\t") + "\n% a comment" for line in lines[::997]]
    g = nh.read_graph(write_matrix(tmp_path / "a.mtx", lines, end))
    rows = np.arange(len(texts))
    assert np.array_equal(g.edges(), [rows % 9, rows])
    assert g.weight().tobytes() == np.array([float(text) for text in texts]).tobytes()


@pytest.mark.parametrize("bad", ["1 10 1", "1.5 1 1", "1 1 1e", "1 1 -", "1 1-1", "1 1 1 1"])
def test_a_bad_line_among_plain_ones_is_named(tmp_path, bad):
    lines = ["1 1 0.123456"] * ROWS
    lines[50_000] = lines[55_000] = bad
    with pytest.raises(OSError, match="line 50003: expected"):
        nh.read_graph(write_matrix(tmp_path / "a.mtx", lines, "\r\n"))


@pytest.mark.parametrize("name", ["v.csv", "v.txt", "v.npz", "v.parquet"])
def test_floats_of_any_size_are_read_back_bit_for_bit(tmp_path, name):
    vectors = np.array(numbers() + ODD_NUMBERS, np.float32).reshape(-1, 4)
    ids = np.array(['"a', '"b"', "é", *map(str, range(3, len(vectors)))], object)
    nh.IdVectors(ids, vectors).save(tmp_path / name)
    found = nh.read_embedding(tmp_path / name)
    assert found.ids.tolist() == ids.tolist()
    assert found.vectors.tobytes() == vectors.tobytes()


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("last", ["7", "007", "-1", "x", "99999999", "123456789"])
def test_numerals_are_numbered_as_any_other_ids(tmp_path, last, directed):
    rng = np.random.default_rng(0)
    src = [*map(str, np.sort(3 * rng.integers(0, 9000, ROWS))), last]
    dst = [*map(str, 3 * rng.integers(0, 9000, ROWS)), "0"]
    weight = rng.integers(1, 9, ROWS + 1)

    def read(prefix):
        ends = {"source": [prefix + id for id in src], "target": [prefix + id for id in dst]}
        return nh.read_graph(pa.table({**ends, "weight": weight}), directed=directed)

    g, named = read(""), read("n")
    assert g.ids.tolist() == sorted({*src, *dst}, key=lambda id: (len(id), id))
    assert np.array_equal(g.edges(), named.edges())
    assert np.array_equal(g.weight(), named.weight())
    if directed:
        assert [g.ids[ends].tolist() for ends in g.edges()] == [src, dst]
