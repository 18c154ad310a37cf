"""Tables that come through the Arrow stream interface."""

import importlib
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nearhop as nh

SRC = ["b", " a ", "longer than twelve bytes", "b"]
DST = [7, -1, 7, 2**40]
ROWS = list(zip(SRC, map(str, DST), strict=True))


def rows_of(g):
    return list(zip(*(g.ids[ends] for ends in g.edges()), strict=True))


@pytest.mark.parametrize("text", [pa.string(), pa.large_string(), pa.string_view(), pa.binary()])
@pytest.mark.parametrize("is_encoded", [False, True])
def test_every_layout_of_strings_in_sliced_batches(text, is_encoded):
    source = pa.array(["x", *SRC], text)
    if is_encoded:
        source = pa.DictionaryArray.from_arrays(pa.array([0, 0, 1, 2, 0], pa.uint8()), source[1:])
    table = pa.table({"when": [[1]] * 5, "target": [0, *DST], "source": source})
    table = pa.concat_tables([table[1:3], table[:0], table[3:]])
    assert rows_of(nh.read_graph(table)) == ROWS


@pytest.mark.parametrize(
    "weights",
    [
        pa.array([2, 3], pa.int8()),
        pa.array([2, 3], pa.uint64()),
        pa.array([2, 3], pa.float32()),
        pa.array(["2", "3e0"]),
        pa.array([Decimal("2.00"), Decimal("3.00")]),
    ],
)
def test_any_type_of_weight(weights):
    table = pa.table({"src": [1.0, 2.0], "dst": pa.array([2**64 - 1, 1], "uint64"), "w": weights})
    g = nh.read_graph(table, weight="w")
    assert (rows_of(g), g.weight().tolist()) == ([("1", str(2**64 - 1)), ("2", "1")], [2, 3])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"src": ["a", None]}, "row 2: the source is missing"),
        ({"src": pa.array(["a", None]).dictionary_encode()}, "row 2: the source is missing"),
        ({"dst": [1.0, np.nan]}, "row 2: the target is missing"),
        ({"dst": [1.0, 2.0**53]}, "row 2: the id .* is a float"),
        ({"weight": [1.0, None]}, "row 2: expected a finite weight"),
        ({"src": [b"a", b"\xff"]}, "row 2: the source .* is not UTF-8"),
    ],
)
def test_nulls_and_inexact_ids_are_bad_rows(columns, message):
    table = pa.table({"src": ["a", "b"], "dst": [1, 2], "weight": [1, 2]} | columns)
    with pytest.raises(OSError, match=message):
        nh.read_graph(table)
    with pytest.warns(UserWarning, match="1 bad row left out"):
        g = nh.read_graph(table, max_bad_rows=1)
    assert (rows_of(g), g.weight().tolist()) == ([("a", "1")], [1])


def test_other_types_and_failing_streams_are_refused():
    with pytest.raises(OSError, match='expected strings or numbers in column "dst"'):
        nh.read_graph(pa.table({"src": [1], "dst": [[2]]}))
    batch = pa.record_batch({"src": [1], "dst": [2]})

    def batches():
        yield batch
        raise ValueError("the database went away")

    with pytest.raises(OSError, match="the database went away"):
        nh.read_graph(pa.RecordBatchReader.from_batches(batch.schema, batches()))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_data_frames(library):
    frame = importlib.import_module(library).DataFrame({"source": SRC, "target": DST})
    assert rows_of(nh.read_graph(frame)) == ROWS


def test_parquet_beside_text(cli, tmp_path):
    count = 50_000
    table = pa.table({"target": np.arange(count), "source": np.arange(count) + 1})
    pq.write_table(table, tmp_path / "0.snappy.parquet", row_group_size=30_000)
    pq.write_table(table[:0], tmp_path / "1.parquet")
    (tmp_path / "2.csv").write_text("source,target\n0,0\n")
    src, dst = nh.read_graph(tmp_path).edges()
    assert np.array_equal([src, dst], [[*range(1, count + 1), 0], [*range(count), 0]])

    command = [sys.executable, "-m", "nearhop", "info", tmp_path, "--json"]
    facts = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (facts["num_edges"], len(facts["input"]["files"])) == (count + 1, 3)
    assert "the pip-installed command can" in cli.error("info", tmp_path)

    (half := tmp_path / "1.parquet").write_bytes(half.read_bytes()[:-9])
    with pytest.raises(OSError, match=r"1\.parquet: "):
        nh.read_graph(tmp_path)
