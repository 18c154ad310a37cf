"""Datasets from files and to them: .npz, tables of features, TU, OGB and triples."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sweep import file_peers as peers
from sweep.feature import Call, Case
from sweep.file_feature import AS_TEXT, WITH_WIDTHS, durably, file_feature, writer
from sweep.file_inputs import dataset_arrays, output_path, path_of

LIBRARIES = ("nearhop", "scipy")

Read = Callable[[str, Any], Any]


def read_data(_: Case, path: Path, **options: Any) -> dict[str, Call]:
    import nearhop as nh

    def read() -> tuple[Any, ...]:
        data: Any = nh.read_data(path, **options)
        return (*data.train, *data.test) if path.name == "triples" else (data.graph, data.x)

    return {"NumPy": read}


def load_npz(path: Path, build: peers.ToCsr) -> tuple[Any, ...]:
    with np.load(path) as file:
        arrays = dict(file)
    src, dst = arrays["edge_index"]
    return *build(src, dst, len(arrays["x"])), arrays["x"]


def read_npz(_: Case, path: Path) -> dict[str, Call]:
    return {f"load and {name}": partial(load_npz, path, way) for name, way in peers.TO_CSR.items()}


def write_dataset(case: Case, source: Path) -> dict[str, Call]:
    import nearhop as nh

    data, path = nh.read_dataset(source), output_path(case, "ours.npz")
    read_back = partial(load_npz, path, peers.by_sorting)
    return {"NumPy": writer(partial(nh.write_dataset, data, path), read_back)}


def write_npz(case: Case, _: Path) -> dict[str, Call]:
    arrays, path = dataset_arrays(case), output_path(case, "peer.npz")
    arrays["edge_index"] = arrays["edge_index"].astype(np.int32)
    write = partial(durably, path, lambda name: np.savez(name, **arrays))
    return {"savez": writer(write, partial(load_npz, path, peers.by_sorting))}


def read_tables(case: Case, path: Path) -> dict[str, Call]:
    return read_data(case, path_of(case, "named.csv"), features=path, edges={"directed": True})


def join_tables(case: Case, path: Path) -> dict[str, Call]:
    import polars as pl
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    edges = path_of(case, "named.csv")
    columns = [f"column_{i}" for i in range(case.width)]
    schema: dict[str, Any] = {"id": pl.String, **dict.fromkeys(columns, pl.Float32)}
    types = csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.float32()))

    def with_polars() -> tuple[Any, ...]:
        nodes = pl.read_csv(path, schema=schema).sort("id")
        ends = pl.read_csv(edges, schema=dict.fromkeys(("source", "target"), pl.Enum(nodes["id"])))
        src, dst = (column.to_physical().to_numpy() for column in ends)
        return *peers.by_sorting(src, dst, len(nodes)), nodes.drop("id").to_numpy(order="c")

    def with_arrow() -> tuple[Any, ...]:
        nodes = csv.read_csv(path, convert_options=types).sort_by("id")
        src, dst = (pc.index_in(column, nodes["id"]).to_numpy() for column in csv.read_csv(edges))
        x = nodes.drop_columns("id").combine_chunks().to_batches()[0].to_tensor().to_numpy()
        return *peers.by_sorting(src, dst, len(nodes)), x

    return {"Polars": with_polars, "pyarrow": with_arrow}


def tu_arrays(read: Read) -> tuple[Any, ...]:
    src, dst = read("D_A.txt", np.int64) - 1
    batch = read("D_graph_indicator.txt", np.int64)[0]
    np.bincount(batch).cumsum()
    np.unique(read("D_graph_labels.txt", np.int64), return_inverse=True)
    x = np.ascontiguousarray(read("D_node_attributes.txt", np.float32).T)
    return *peers.by_sorting(src, dst, len(batch)), x


def ogb_arrays(read: Read) -> tuple[Any, ...]:
    nodes, edges = (read(f"raw/num-{of}-list.csv.gz", np.int64)[0] for of in ("node", "edge"))
    ends = read("raw/edge.csv.gz", np.int64) + np.repeat(nodes.cumsum() - nodes, edges)
    read("raw/graph-label.csv.gz", np.float32)
    x = np.ascontiguousarray(read("raw/node-feat.csv.gz", np.float32).T)
    return *peers.by_sorting(ends.ravel(), ends[::-1].ravel(), len(x)), x


def read_folder(arrays: Callable[[Read], Any], _: Case, path: Path) -> dict[str, Call]:
    """PyG's reader of TU is left out: it parses each number in Python, which is far slower."""

    def read(numbers: peers.ReadNumbers, name: str, dtype: Any) -> Any:
        return numbers(path / name, False, dtype)

    return {way: partial(arrays, partial(read, how)) for way, how in peers.READ_NUMBERS.items()}


def read_triples(_: Case, path: Path) -> dict[str, Call]:
    import pyarrow as pa
    from pyarrow import csv

    options = csv.ReadOptions(column_names=list("hrt")), csv.ParseOptions(delimiter="\t")

    def read() -> tuple[Any, ...]:
        train, test = (csv.read_csv(path / f"{name}.txt", *options) for name in ("train", "test"))
        facts = pa.concat_tables([train, test])
        entities, codes = peers.arrow_codes([facts["h"], facts["t"]])
        relations, relation = peers.arrow_codes([facts["r"]])
        # As they first appear, reading each fact from its head to its tail.
        ends = codes.reshape(2, -1).T.ravel()
        first = np.empty(len(entities), np.int64)
        first[ends[::-1]] = np.arange(len(ends))[::-1]
        head, tail, _ = peers.ranked(order := first.argsort(), *np.split(codes, 2))
        entities.take(order).to_pylist(), relations.to_pylist()
        keys = (head.astype(np.int64) * len(entities) + tail) * len(relations) + relation
        known = np.sort(keys[: len(train)])
        held = keys[len(train) :]
        if (known.take(known.searchsorted(held), mode="clip") == held).any():
            raise ValueError("a test fact is in the training set too")
        columns = head, relation, tail
        return *(c[: len(train)] for c in columns), *(c[len(train) :] for c in columns)

    return {"pyarrow": read}


FEATURES = [
    file_feature("read dataset .npz", "dataset.npz", read_data, read_npz, **WITH_WIDTHS),
    file_feature("write dataset .npz", "dataset.npz", write_dataset, write_npz, **WITH_WIDTHS),
    file_feature("read feature table", "features.csv", read_tables, join_tables, **AS_TEXT),
    file_feature("read TU folder", "tu", read_data, partial(read_folder, tu_arrays), **AS_TEXT),
    file_feature("read OGB folder", "ogb", read_data, partial(read_folder, ogb_arrays), **AS_TEXT),
    file_feature("read triples", "triples", read_data, read_triples),
]
