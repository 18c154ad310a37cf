"""A GCN's training and prediction, from arrays of edges and from files.

All start from our initial weights and have no dropout, so that their results can be compared.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from sweep.feature import Case, Methods, sample
from sweep.jobs.common import (
    CLASSES,
    by_command,
    by_script,
    file_of,
    job,
    node_classes,
    node_vectors,
)

EPOCHS = 3
SETTINGS = {"dropout": 0, "input_dropout": 0, "weight_decay": 0, "scaling": "none"}
PEER_SCRIPT = "sweep.jobs.train_peers"


def dataset(case: Case) -> dict[str, Any]:
    fifth = np.arange(case.inputs.num_nodes) % 5
    masks = {"train_mask": fifth < 3, "val_mask": fifth == 3, "test_mask": fifth == 4}
    return {
        "edge_index": case.inputs.edge_index,
        "x": node_vectors(case),
        "y": node_classes(case),
        **masks,
    }


def model_file(case: Case) -> Path:
    return case.inputs.folder / f"gcn-{case.width}.safetensors"


def write_initial_model(case: Case) -> None:
    import nearhop as nh

    y = np.arange(10 * CLASSES) % CLASSES
    data = nh.Dataset(nh.Graph.from_edges(y, y, len(y)), np.ones((len(y), case.width)), y)
    nh.save_model(nh.train(data, epochs=1, lr=1e-12, **SETTINGS).model, model_file(case))


def training_for_nearhop(case: Case) -> Methods:
    import nearhop as nh

    write_initial_model(case)
    edge_index, x, y, train, val, test = dataset(case).values()

    def run() -> Any:
        g = nh.Graph.from_edge_index(edge_index, len(y))
        data = nh.Dataset(g, x, y, train=train, val=val, test=test)
        history = nh.train(data, epochs=EPOCHS, **SETTINGS).result.history
        return np.array([[epoch.loss, epoch.val_loss] for epoch in history])

    return {"NumPy": job(run)}


def predicting_for_nearhop(case: Case) -> Methods:
    """Python calls the model itself, as the layers' family does. The job is for C++."""
    write_initial_model(case)
    return {}


def for_peer(library: str, task: str, case: Case) -> Methods:
    from sweep.jobs import train_peers

    arrays, weights = dataset(case), train_peers.read_weights(model_file(case))
    forms = ["DGL"]
    if library == "torch":
        # On the large graph they sort the edges for longer than DGL's whole job takes.
        sparse = "PyG cached transpose" if task == "train" else "PyG CSR"
        forms = ["PyG edge_index", sparse] if case.graph != "large" else []
    run = getattr(train_peers, task)
    return {form: job(lambda form=form: run(form, arrays, weights)) for form in forms}  # type: ignore[misc]


def write_files(case: Case) -> Path:
    write_initial_model(case)
    np.savez(file_of(case, "data.npz"), **dataset(case))
    return file_of(case, "data.npz")


def training_as_command(case: Case) -> Methods:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
    output = file_of(case, "ours.safetensors")
    arguments = ("train", write_files(case), "--epochs", EPOCHS, *flags, "-o", output)
    return {"command": job(lambda: json.loads(by_command(*arguments))["history"]["loss"])}


def training_as_script(case: Case) -> Methods:
    files = (model_file(case), file_of(case, "data.npz"), file_of(case, "theirs.pt"))
    return {"PyG's script": job(lambda: json.loads(by_script(PEER_SCRIPT, "train", *files)))}


def predicting_as_command(case: Case) -> Methods:
    output = file_of(case, "ours.npz")
    arguments = ("predict", model_file(case), write_files(case), "-o", output)
    return {"command": job(lambda: by_command(*arguments) and output)}


def predicting_as_script(case: Case) -> Methods:
    files = (model_file(case), file_of(case, "data.npz"), file_of(case, "theirs.npz"))
    return {"PyG's script": job(lambda: by_script(PEER_SCRIPT, "predict", *files) or files[-1])}


def written_probabilities(path: Path) -> list[float]:
    with np.load(path) as file:
        return sample(file["probability"])
