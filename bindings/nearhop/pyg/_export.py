"""Writes a PyG model as a model file."""

from __future__ import annotations

import inspect
import json
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
import torch_geometric.nn as gnn
from torch_geometric.data import Data

from .. import _core
from .._graph import Graph
from .._native.model import Model
from .._native.models import load_model, model_from, save_model
from .._native.module import Path
from ._architecture import architecture_of, common
from ._layer_groups import Block, Blocks, group
from ._save_dataset import edges_of
from ._trace import ENDINGS, LINEAR, Trace, refuse

EDGE_VALUES = ("edge_weight", "edge_attr", "edge_type")
CACHES = ("_cached_edge_index", "_cached_adj_t", "_cached_x")
TOLERANCE = 1e-3


def export(
    model: torch.nn.Module,
    path: Path,
    data: Data | None = None,
    *,
    outputs: Literal["classes", "multilabel", "regression", "embeddings"] | None = None,
) -> Model:
    """Writes the file that ``nearhop predict``, C++ and ``nearhop.load_model`` run without torch.

    ``model`` is one of PyG's GCN, GraphSAGE, GAT and GIN, or any module that applies a plain stack
    of such layers. It is run once in evaluation mode, on ``data`` or else on a small generated
    multigraph, and the file appears only if it gives the same output. What a file cannot hold
    raises a ValueError that names it. Returns the model as ``load_model`` would.

    A last ``log_softmax``, ``softmax`` or ``sigmoid`` is left out: the file gives logits, and notes
    that they are of classes or of labels. For other models, ``outputs`` says what they give.
    """
    model = unwrapped(model)
    require_plain_weights(model)
    with evaluating(model):
        example, trace = traced(model, data)
        chain = trace.chain(example.batch)
        ending = chain.pop().op if chain and chain[-1].op in (*ENDINGS, "sigmoid") else None
        found = group(chain)
    inputs = edge_values_read(found, example)
    architecture, state = architecture_of(found, example.x.shape[1])
    built = model_from(_core.Module.model(json.dumps(architecture), False))
    built.to(example.x.cpu().numpy().dtype).load_state_dict(state)
    usual = {None: "unspecified", "sigmoid": "multilabel"}.get(ending, "classes")
    built.set_task(outputs=outputs or usual)
    with tempfile.TemporaryDirectory() as folder:
        save_model(built, os.path.join(folder, "model"))
        loaded = load_model(os.path.join(folder, "model"))
    compare(run_file(loaded, example, inputs), trace.output, ending)
    if data is not None and data.edge_weight is not None and "edge_weight" not in inputs:
        warn_of_weights(architecture["kind"])
    save_model(loaded, path)
    return loaded


def warn_of_weights(kind: str) -> None:
    if kind in ("gcn", "graphconv", "sgc", "appnp"):
        message = "export: the model ignores edge_weight, but its file uses a graph's weights"
        warnings.warn(message, stacklevel=3)


def unwrapped(model: Any) -> torch.nn.Module:
    """Without the wrappers of torch.compile and of data parallelism."""
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"export: model must be a torch.nn.Module, found {type(model).__name__}")
    if isinstance(model, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if hasattr(model, "_orig_mod") else model


@contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    """In evaluation mode, and without what ``cached=True`` kept of another graph."""
    kept = [
        (module, name, getattr(module, name))
        for module in model.modules()
        for name in ("training", *CACHES)
        if hasattr(module, name)
    ]
    try:
        for module, name, _ in kept:
            setattr(module, name, False if name == "training" else None)
        with torch.no_grad():
            yield
    finally:
        for module, name, value in kept:
            setattr(module, name, value)


def traced(model: torch.nn.Module, data: Data | None) -> tuple[Data, Trace]:
    """Without data, it tries x at the input width of each layer, since any may be the first."""
    lins = [module for module in model.modules() if isinstance(module, (*LINEAR, gnn.RGCNConv))]
    widths = dict.fromkeys(lin.weight.shape[1] for lin in lins)
    failures = []
    for given in [data] if data is not None else (generated(model, width) for width in widths):
        example = example_for(model, given)
        try:
            return example, Trace(model, example.x, partial(model, *arguments_for(model, example)))
        except (RuntimeError, AttributeError, AssertionError, IndexError) as error:
            failures.append(error)
    if not failures:
        refuse("the model has no layer with weights")
    source = "a generated graph; pass data" if data is None else "data, with real-valued x"
    raise ValueError(f"export: the model does not run on {source}: {failures[0]}") from failures[0]


def generated(model: torch.nn.Module, in_channels: int) -> Data:
    """Three graphs, with loops, duplicate edges, hubs and isolated nodes."""
    random = torch.Generator().manual_seed(0)
    ends = (torch.rand(2, 150, generator=random) ** 2 * 11).long()
    edge_index = ends + 13 * torch.randint(3, (150,), generator=random)
    x = torch.randn(39, in_channels, generator=random)
    data = Data(x, edge_index, batch=torch.arange(39) // 13)
    data.edge_weight = torch.rand(150, generator=random) + 0.5
    for module in reversed(list(model.modules())):
        if isinstance(module, gnn.RGCNConv):
            data.edge_type = torch.randint(module.num_relations, (150,), generator=random)
        lin = module.lin if isinstance(module, gnn.GINEConv) else getattr(module, "lin_edge", None)
        if lin is not None or isinstance(module, gnn.GINEConv):
            width = x.shape[1] if lin is None else lin.weight.shape[1]
            data.edge_attr = torch.randn(150, width, generator=random)
    return data


def require_plain_weights(model: torch.nn.Module) -> None:
    for name, parameter in model.named_parameters():
        if isinstance(parameter, torch.nn.parameter.UninitializedParameter):
            refuse(f"{name} has a lazy size, and no values until the model has been called")
        if parameter.dtype not in (torch.float32, torch.float64):
            refuse(f"{name} is {parameter.dtype}; call model.float() first")


def example_for(model: torch.nn.Module, data: Data) -> Data:
    """New tensors, of the model's type and on its device."""
    like = next(model.parameters(), torch.zeros(0))
    if not isinstance(data, Data):
        raise TypeError(f"export: data must be a Data or a Batch, found {type(data).__name__}")
    if data.x is None or data.x.ndim != 2:
        refuse("data.x must be a matrix: a model file has no other input")
    batch = torch.zeros(len(data.x), dtype=torch.long) if data.batch is None else data.batch
    parts = {"x": data.x.to_dense().to(like.dtype), "batch": batch, **edges_of("export", data)}
    return Data.from_dict(
        {
            name: part.to(like.device, like.dtype if part.is_floating_point() else None, copy=True)
            for name, part in parts.items()
        }
    )


def arguments_for(model: torch.nn.Module, example: Data) -> list[Any]:
    """By the names of its parameters. The first two are x and edge_index, whatever their names."""
    parameters = list(inspect.signature(model.forward).parameters.values())
    required = [p.name for p in parameters if p.default is p.empty]
    if len(required) == 1 and required[0] not in ("x", "input", "args"):
        return [example]
    arguments = []
    for position, parameter in enumerate(parameters):
        name = parameter.name
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            break
        if name in ("x", "edge_index", "batch", *EDGE_VALUES):
            arguments.append(getattr(example, name, None))
        elif parameter.default is not parameter.empty:
            arguments.append(parameter.default)
        elif position < 2:
            arguments.append((example.x, example.edge_index)[position])
        else:
            known = ", ".join(("x", "edge_index", *EDGE_VALUES))
            refuse(f"forward takes {name!r}, but a model file has only {known} and batch")
    return arguments or [example.x, example.edge_index]


def is_given(name: str, block: Block) -> bool:
    return block.step.arguments.get(name) is not None


def edge_values_read(found: Blocks, example: Data) -> dict[str, torch.Tensor]:
    """Checks that each layer is given the model's own edges, and the same values for them."""
    convs = [block for block in found.layers if block.kind != "mlp"]
    for block in convs:
        for name, value in list(block.step.arguments.items())[1:]:
            own = getattr(example, name, None) if name in ("edge_index", *EDGE_VALUES) else None
            if name == "edge_weight" and value is getattr(example, "edge_attr", None):
                own = value
            if value is not None and value is not own and value is not False:
                refuse(f"{block.name} is given {name}, which is not the model's own input")
    read = {}
    for name in EDGE_VALUES:
        if common(f"use of {name}", convs, partial(is_given, name)):
            read[name] = convs[0].step.arguments[name].cpu()
    return read


def run_file(model: Model, example: Data, edge_values: dict[str, torch.Tensor]) -> torch.Tensor:
    src, dst = example.edge_index.cpu().numpy()
    values = {name: part.numpy() for name, part in edge_values.items()}
    weight = values.pop("edge_weight").ravel() if "edge_weight" in values else None
    graph = Graph.from_edges(src, dst, len(example.x), weight)
    offsets = np.concatenate([[0], np.bincount(example.batch.cpu().numpy()).cumsum()])
    return torch.from_numpy(model(graph, example.x.cpu().numpy(), offsets=offsets, **values))


def compare(found: torch.Tensor, expected: torch.Tensor, ending: str | None) -> None:
    if ending is not None:
        found = found.sigmoid() if ending == "sigmoid" else getattr(found, ending)(-1)
    if len(found) != len(expected) or found.numel() != expected.numel():
        shapes = f"{list(found.shape)}, and the model {list(expected.shape)}"
        refuse(f"the file would give an output of shape {shapes}")
    expected = expected.cpu().reshape(found.shape)
    if not expected.isfinite().all():
        refuse("the model's output is not finite, so the file cannot be checked against it")
    error, size = (found - expected).abs().max().item(), expected.abs().max().item()
    if not error <= TOLERANCE * size:
        refuse(
            f"the file's output would differ from the model's by {error:.3g}, where that reaches "
            f"{size:.3g}; the model does something that its layers do not show, as a hook can"
        )
