"""The sweep's graphs and values as files. native/files.cpp finds them under the same names."""

import gzip
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sweep.feature import Case

NUM_CLASSES = 7
NUM_RELATIONS = 11


def names(nodes: Any) -> Any:
    """Ids of one length, so that a peer's plain sort gives the order that ours does."""
    import polars as pl

    return "user_" + pl.Series(nodes).cast(pl.String).str.zfill(7)


def edge_table(case: Case, named: bool) -> Any:
    import polars as pl

    src, dst = (names(ends) if named else ends for ends in case.inputs.edge_index)
    return pl.DataFrame({"source": src, "target": dst})


def features(case: Case) -> Any:
    return case.inputs.values(0, case.inputs.num_nodes, case.width)


def dataset_arrays(case: Case) -> dict[str, Any]:
    nodes = np.arange(case.inputs.num_nodes)
    masks = {f"{name}_mask": nodes % 3 == i for i, name in enumerate(("train", "val", "test"))}
    arrays = {"edge_index": case.inputs.edge_index, "x": features(case), "y": nodes % NUM_CLASSES}
    return arrays | masks


def matrix(case: Case) -> Any:
    from scipy.sparse import csr_array

    src, dst = case.inputs.edge_index.astype(np.int32)
    shape = (case.inputs.num_nodes,) * 2
    return csr_array((case.inputs.values(1, len(src)), (dst, src)), shape)


def write_numbers(path: Path, values: Any) -> None:
    import polars as pl

    path.parent.mkdir(parents=True, exist_ok=True)
    text = pl.DataFrame(np.asarray(values), orient="row").write_csv(include_header=False).encode()
    path.write_bytes(gzip.compress(text, 1) if path.suffix == ".gz" else text)


def write_gzip(case: Case, path: Path) -> None:
    path.write_bytes(gzip.compress(path_of(case, "named.csv").read_bytes(), 6))


def write_matrix(case: Case, path: Path, compressed: bool = False) -> None:
    from scipy import io, sparse

    if path.suffix == ".mtx":
        io.mmwrite(path, matrix(case).tocsc(), symmetry="general")
    else:
        sparse.save_npz(path, matrix(case), compressed)


def write_store(case: Case, path: Path) -> None:
    import nearhop as nh

    nh.save_graph(nh.Graph.from_scipy(matrix(case)), path)


def write_feature_table(case: Case, path: Path) -> None:
    import polars as pl

    ids = names(np.arange(case.inputs.num_nodes)).alias("id")
    table = pl.DataFrame(features(case), orient="row").insert_column(0, ids)
    table.sample(fraction=1, shuffle=True, seed=0).write_csv(path)


def write_tu(case: Case, path: Path) -> None:
    batch = case.inputs.batch
    write_numbers(path / "D_A.txt", case.inputs.edge_index.T + 1)
    write_numbers(path / "D_graph_indicator.txt", batch + 1)
    write_numbers(path / "D_graph_labels.txt", np.arange(batch[-1] + 1) % 2)
    write_numbers(path / "D_node_attributes.txt", features(case))


def write_ogb(case: Case, path: Path) -> None:
    """As OGB ships them: gzipped, and with each edge in one direction."""
    batch, (src, dst) = case.inputs.batch, case.inputs.edge_index
    edges = np.stack([src, dst], 1)[src < dst]
    owners = batch[edges[:, 0]]
    files = {
        "num-node-list": np.bincount(batch),
        "num-edge-list": np.bincount(owners),
        "edge": edges - batch.searchsorted(owners)[:, None],
        "node-feat": features(case),
        "graph-label": np.arange(batch[-1] + 1) % 2,
    }
    for name, values in files.items():
        write_numbers(path / "raw" / f"{name}.csv.gz", values)


def write_triples(case: Case, path: Path) -> None:
    import polars as pl

    number = pl.int_range(pl.len())
    relation = "relation_" + (number % NUM_RELATIONS).cast(pl.String)
    facts = edge_table(case, named=True).select("source", relation.alias("relation"), "target")
    path.mkdir()
    for name, kept in {"train": number % 10 > 0, "test": number % 10 == 0}.items():
        facts.filter(kept).write_csv(path / f"{name}.txt", separator="\t", include_header=False)


def embedding(case: Case) -> tuple[Any, Any]:
    return names(np.arange(case.inputs.num_nodes)).to_numpy(), features(case)


def write_embedding(case: Case, path: Path) -> None:
    import nearhop as nh

    nh.IdVectors(*embedding(case)).save(path)


def write_model(case: Case, path: Path) -> None:
    import nearhop as nh

    nh.save_model(nh.GCN(case.width, case.width, 3, NUM_CLASSES), path)


def write_weights(case: Case, path: Path) -> None:
    import nearhop as nh

    state: dict[str, Any] = nh.load_model(path_of(case, "model.safetensors")).state_dict()
    np.savez(path, **state)


WRITERS: dict[str, Callable[[Case, Path], object]] = {
    "numbered.csv": lambda case, path: edge_table(case, named=False).write_csv(path),
    "named.csv": lambda case, path: edge_table(case, named=True).write_csv(path),
    "named.csv.gz": write_gzip,
    "numbered.parquet": lambda case, path: edge_table(case, named=False).write_parquet(path),
    "named.parquet": lambda case, path: edge_table(case, named=True).write_parquet(path),
    "matrix.mtx": write_matrix,
    "matrix.npz": write_matrix,
    "compressed.npz": lambda case, path: write_matrix(case, path, compressed=True),
    "matrix.nhg": write_store,
    "dataset.npz": lambda case, path: np.savez(path, **dataset_arrays(case)),
    "features.csv": write_feature_table,
    "tu": write_tu,
    "ogb": write_ogb,
    "triples": write_triples,
    **{f"vectors.{ending}": write_embedding for ending in ("npz", "parquet", "csv", "txt")},
    "model.safetensors": write_model,
    "model.npz": write_weights,
}


def output_path(case: Case, name: str) -> Path:
    folder = Path(case.folder, "files", "written")
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def path_of(case: Case, name: str) -> Path:
    """Writes it unless an earlier case has."""
    path = Path(case.folder, "files", f"{case.graph}-{case.width}", name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(unfinished := output_path(case, name), ignore_errors=True)
        WRITERS[name](case, unfinished)
        unfinished.rename(path)
    return path


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
