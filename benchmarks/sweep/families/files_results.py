"""Embeddings and models, to files and from them. Ids are Python's strings, as ours are."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sweep import file_peers  # noqa: F401 (it sets up the peers' threads and memory)
from sweep.feature import Call, Case, Feature
from sweep.file_feature import AS_TEXT, WITH_WIDTHS, durably, file_feature, writer
from sweep.file_inputs import NUM_CLASSES, embedding, output_path, path_of

LIBRARIES = ("nearhop", "scipy", "torch")
# An embedding has no edges, so these stand for their numbers of nodes.
SIZES = ("tiny", "bipartite", "molecules", "grid")
SEPARATORS = {".csv": ",", ".txt": " "}

Read = Callable[[Path], tuple[Any, Any]]
Write = Callable[[Any, Any, Path], object]


def numpy_read(path: Path) -> tuple[Any, Any]:
    if path.suffix == ".npz":
        with np.load(path) as file:
            return file["ids"].astype(object), file["vectors"]
    separator = SEPARATORS[path.suffix]
    with path.open() as text:
        header = text.readline().split(separator)
        width = len(header) - 1 if separator == "," else int(header[1])
        kind = np.dtype([("id", object), ("vector", np.float32, (width,))])
        rows = np.loadtxt(text, kind, delimiter=separator, quotechar='"')
    return rows["id"], np.ascontiguousarray(rows["vector"])


def polars_read(path: Path) -> tuple[Any, Any]:
    import polars as pl

    if path.suffix == ".parquet":
        table = pl.read_parquet(path)
        return table["id"].to_numpy(), table["vector"].to_numpy()
    table = pl.read_csv(path, separator=SEPARATORS[path.suffix], has_header=False, skip_lines=1)
    ids = table.drop_in_place(table.columns[0])
    return ids.to_numpy(), table.to_numpy(order="c").astype(np.float32)


def arrow_read(path: Path) -> tuple[Any, Any]:
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(path).read()
    values = table["vector"].combine_chunks().values.to_numpy()
    return table["id"].to_numpy(), values.reshape(len(table), -1)


def numpy_write(ids: Any, vectors: Any, path: Path) -> None:
    np.savez(path, ids=ids.astype(str), vectors=vectors)


def polars_write(ids: Any, vectors: Any, path: Path) -> None:
    import polars as pl

    if path.suffix == ".parquet":
        table = pl.DataFrame({"id": ids, "vector": vectors})
        table.write_parquet(path, compression="uncompressed", statistics=False)
        return
    table = pl.DataFrame(vectors, orient="row").insert_column(0, pl.Series("id", ids))
    with path.open("wb") as file:
        if is_word2vec := path.suffix == ".txt":
            file.write(b"%d %d\n" % vectors.shape)
            file.flush()
        table.write_csv(file, separator=SEPARATORS[path.suffix], include_header=not is_word2vec)


def arrow_write(ids: Any, vectors: Any, path: Path) -> None:
    import pyarrow as pa
    from pyarrow.parquet import write_table

    lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    table = pa.table({"id": ids, "vector": lists})
    write_table(table, path, compression="none", use_dictionary=False, write_statistics=False)


TEXT_READERS: dict[str, Read] = {"loadtxt": numpy_read, "Polars": polars_read}
FORMATS: dict[str, tuple[dict[str, Read], dict[str, Write]]] = {
    ".npz": ({"load": numpy_read}, {"savez": numpy_write}),
    ".parquet": (
        {"pyarrow": arrow_read, "Polars": polars_read},
        {"pyarrow": arrow_write, "Polars": polars_write},
    ),
    ".csv": (TEXT_READERS, {"Polars": polars_write}),
    ".txt": (TEXT_READERS, {"Polars": polars_write}),
}


def vectors_in(read: Read, path: Path) -> Any:
    return read(path)[1]


def read_embedding(_: Case, path: Path) -> dict[str, Call]:
    import nearhop as nh

    return {"NumPy": lambda: nh.read_embedding(path).vectors}


def peers_read(_: Case, path: Path) -> dict[str, Call]:
    return {name: partial(vectors_in, way, path) for name, way in FORMATS[path.suffix][0].items()}


def checked(write: Callable[[], object], path: Path) -> Call:
    read = next(iter(FORMATS[path.suffix][0].values()))
    return writer(write, partial(vectors_in, read, path))


def write_embedding(case: Case, like: Path) -> dict[str, Call]:
    import nearhop as nh

    path = output_path(case, f"ours{like.suffix}")
    return {"NumPy": checked(partial(nh.IdVectors(*embedding(case)).save, path), path)}


def peers_write(case: Case, like: Path) -> dict[str, Call]:
    path, parts = output_path(case, f"peer{like.suffix}"), embedding(case)
    return {
        name: checked(partial(durably, path, partial(write, *parts)), path)
        for name, write in FORMATS[like.suffix][1].items()
    }


def first_weight(model: Any) -> Any:
    return model.state_dict()["convs.0.lin.weight"]


def our_model(saves: bool, case: Case, path: Path) -> dict[str, Call]:
    import nearhop as nh

    if not saves:
        return {"NumPy": lambda: partial(first_weight, nh.load_model(path))}
    output = output_path(case, "ours.safetensors")
    save = partial(nh.save_model, nh.load_model(path), output)
    return {"NumPy": writer(save, lambda: first_weight(nh.load_model(output)))}


def torch_model(saves: bool, case: Case, _: Path) -> dict[str, Call]:
    import torch
    from torch_geometric.nn import GCN

    model = GCN(case.width, case.width, 3, NUM_CLASSES)
    with np.load(path_of(case, "model.npz")) as file:
        model.load_state_dict({name: torch.tensor(x) for name, x in file.items()})
    path = output_path(case, "peer.pt")
    save = partial(durably, path, partial(torch.save, model))
    load = partial(torch.load, path, weights_only=False)
    save()
    if saves:
        return {"torch.save": writer(save, lambda: first_weight(load()))}
    return {"torch.load": lambda: partial(first_weight, load())}


def model_feature(verb: str) -> Feature:
    def ours(case: Case, path: Path) -> dict[str, Call]:
        path_of(case, "model.npz")  # which the peer's Python could not make
        return our_model(verb == "save", case, path)

    peer = partial(torch_model, verb == "save")
    return file_feature(
        f"{verb} model", "model.safetensors", ours, peer, "torch", graphs=["tiny"], **WITH_WIDTHS
    )


FEATURES = [
    *(
        file_feature(
            f"{verb} embedding {ending}",
            f"vectors{ending}",
            ours,
            theirs,
            graphs=SIZES,
            **(AS_TEXT if ending in SEPARATORS else WITH_WIDTHS),
        )
        for ending in FORMATS
        for verb, ours, theirs in (
            ("read", read_embedding, peers_read),
            ("write", write_embedding, peers_write),
        )
    ),
    *map(model_feature, ("save", "load")),
]
