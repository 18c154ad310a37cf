"""The peers' whole jobs. As a script: `python -m ... train|predict MODEL DATA OUT`."""

import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from epoch_contenders import Case, dgl_layers, pyg_layers
from sweep.jobs.train import EPOCHS


def read_weights(path: Path) -> list[Any]:
    """Each layer's, from a safetensors file. The biases start as zeros."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    entries = [header[f"convs.{layer}.lin.weight"] for layer in range(2)]
    return [
        torch.tensor(np.frombuffer(data[start:][slice(*entry["data_offsets"])], np.float32)).view(
            entry["shape"]
        )
        for entry in entries
    ]


def gcn(form: str, arrays: Mapping[str, Any], weights: list[Any]) -> tuple[Any, Callable[[], Any]]:
    edges, x = torch.from_numpy(arrays["edge_index"]), torch.from_numpy(arrays["x"])
    sizes = [*x.shape, *map(len, weights)]
    case = Case("", "gcn", len(weights), sizes[2], heads=1, input_dropout=0)
    if form == "DGL":
        convs, apply = dgl_layers(case, edges, sizes)
    else:
        convs, apply = pyg_layers(case, edges, sizes, form, x.dtype)
    for conv, weight in zip(convs, weights, strict=True):
        (conv.weight.T if form == "DGL" else conv.lin.weight).detach().copy_(weight)
    return torch.nn.ModuleList(convs), lambda: apply(convs[1], apply(convs[0], x).relu_())


def train(form: str, arrays: Mapping[str, Any], weights: list[Any], output: str = "") -> Any:
    """As ours, it validates each epoch, keeps the best, and scores that. Returns the losses."""
    model, forward = gcn(form, arrays, weights)
    y = torch.from_numpy(arrays["y"])
    parts = [
        torch.from_numpy(np.flatnonzero(arrays[f"{p}_mask"])) for p in ("train", "val", "test")
    ]
    adam = torch.optim.Adam(model.parameters(), lr=0.01)
    losses = []
    best: tuple[float, dict[str, Any], list[float]] = (-1, {}, [])
    for _ in range(EPOCHS):
        adam.zero_grad()
        loss = cross_entropy(forward()[parts[0]], y[parts[0]])
        torch.autograd.backward(loss)
        adam.step()
        with torch.no_grad():
            logits = forward()
        losses.append([loss.item(), cross_entropy(logits[parts[1]], y[parts[1]]).item()])
        is_right = logits.argmax(1) == y
        scores = [is_right[part].float().mean().item() for part in parts]
        if scores[1] > best[0]:
            best = scores[1], {name: x.clone() for name, x in model.state_dict().items()}, scores
    if output:
        torch.save(best[1], output)
    return np.array(losses)


def predict(form: str, arrays: Mapping[str, Any], weights: list[Any], output: str = "") -> Any:
    with torch.no_grad():
        probability = gcn(form, arrays, weights)[1]().softmax(1).numpy()
    prediction = probability.argmax(1)
    if output:
        np.savez(output, prediction=prediction, probability=probability)
    return probability


if __name__ == "__main__":
    task, model_path, data_path, out = sys.argv[1:]
    given = ("PyG edge_index", dict(np.load(data_path)), read_weights(Path(model_path)), out)
    if task == "train":
        print(json.dumps(train(*given)[:, 0].tolist()))
    else:
        predict(*given)
