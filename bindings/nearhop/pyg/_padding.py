"""Writes PyG's weights under a model file's names.

A file's hidden layers are all of one width. Narrower ones are padded with zeros, and whatever a
layer lacks, such as a bias or a batch norm, is filled with what changes nothing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch

from .._arrays import Array
from ._layer_groups import Block
from ._trace import refuse

EPS = 1e-5


class Columns(NamedTuple):
    """Where a layer's own columns lie, among `total` padded ones."""

    own: Array
    total: int

    @staticmethod
    def first(width: int, count: int | None = None) -> Columns:
        return Columns(np.arange(width), width if count is None else count)

    def is_padded(self) -> bool:
        return len(self.own) != self.total


class Affine(NamedTuple):
    """A linear layer that the model does not have."""

    weight: torch.Tensor
    bias: None = None


def identity(width: int) -> Affine:
    return Affine(torch.eye(width))


def placed(values: Any, *axes: Columns, fill: float = 0) -> Array:
    padded = np.full([axis.total for axis in axes], fill, np.float64)
    if values is not None:
        own = values.detach().cpu().double().numpy().reshape([len(axis.own) for axis in axes])
        padded[np.ix_(*(axis.own for axis in axes))] = own
    return padded


def named(prefix: str, state: dict[str, Array]) -> dict[str, Array]:
    return {f"{prefix}.{name}": values for name, values in state.items()}


def linear_state(lin: Any, source: Columns, out: Columns, bias: bool = True) -> dict[str, Array]:
    state = {"weight": placed(lin and lin.weight, out, source)}
    return state | {"bias": placed(lin.bias, out)} if bias else state


def norm_state(kind: str, block: Block, out: Columns) -> dict[str, Array]:
    norm = block.norm
    weight, bias = (getattr(norm, name, None) for name in ("weight", "bias"))
    state = {"weight": placed(weight, out, fill=1), "bias": placed(bias, out)}
    if kind == "layer":
        if norm is None or out.is_padded():
            refuse(
                f"with a layer norm, all hidden layers need one, and one width; see {block.name}"
            )
        if norm.eps != EPS or getattr(norm, "mode", "node") != "node":
            refuse(f"the layer norm after {block.name} must have mode='node' and eps={EPS}")
        return state
    if norm is not None and norm.running_var is None:
        refuse(f"the batch norm after {block.name} has track_running_stats=False")
    state["running_mean"] = placed(norm and norm.running_mean, out)
    state["running_var"] = placed(norm and norm.running_var, out, fill=1)
    state["running_var"] += (0 if norm is None else norm.eps) - EPS
    state["num_batches_tracked"] = np.array(0 if norm is None else int(norm.num_batches_tracked))
    return named("module", state)


def head_columns(conv: Any, heads: int, width: int, step: int = 0) -> Columns:
    """Each head's columns begin a run of `width`, or lie `step` further into each next one."""
    begins = np.arange(conv.heads) * (width + step)
    return Columns((begins[:, None] + np.arange(conv.out_channels)).ravel(), heads * width)


def attention_state(
    block: Block, source: Columns, out: Columns, heads: int | None, edge_dim: int | None
) -> dict[str, Array]:
    """Without `heads` it is an output layer, whose heads a file averages.

    Heads that PyG joins there each fill their own columns, at a gain that undoes the mean.
    """
    conv = block.module
    joins = conv.concat and heads is None
    gain = conv.heads if joins else 1
    if heads is None:
        heads = conv.heads
        inner = head_columns(conv, heads, out.total, conv.out_channels if joins else 0)
    else:
        inner = out
    if block.kind == "gat":
        state = {"lin.weight": placed(conv.lin.weight, inner, source)}
        vectors = ["att_src", "att_dst"] + ["att_edge"] * bool(edge_dim)
    else:
        state = named("lin_l", linear_state(conv.lin_l, source, inner))
        state |= named("lin_r", linear_state(conv.lin_r, source, inner))
        vectors = ["att"]
    if edge_dim:
        state["lin_edge.weight"] = placed(conv.lin_edge.weight, inner, Columns.first(edge_dim))
    state = {name: values * gain for name, values in state.items()}
    for name in vectors:
        state[name] = placed(getattr(conv, name), inner).reshape(1, heads, -1) / gain
    return state | {"bias": placed(conv.bias, out)}


def isomorphism_state(block: Block, source: Columns, out: Columns, norm: str) -> dict[str, Array]:
    conv, first = block.module, block.inner
    assert first is not None
    middle = Columns.first(first.width, out.total)
    state = {"eps": placed(conv.eps, Columns.first(1))}
    state |= named("nn.lins.0", linear_state(first.module, source, middle))
    state |= named("nn.lins.1", linear_state(block.second, middle, out))
    if norm != "none":
        state |= named("nn.norms.0", norm_state(norm, first, middle))
    if block.kind == "gine" and conv.lin is not None:
        edges = Columns.first(conv.lin.weight.shape[1])
        state |= named("lin", linear_state(conv.lin, edges, source))
    elif block.kind == "gine" and source.is_padded():
        refuse(f"{block.name} has no edge_dim, so the hidden layers must be of one width")
    return state


def layer_state(block: Block, source: Columns, out: Columns) -> dict[str, Array]:
    """For the kinds that need nothing else."""
    conv = block.module
    if block.kind == "gcn":
        return {"lin.weight": placed(conv.lin.weight, out, source), "bias": placed(conv.bias, out)}
    if block.kind in ("sage", "graphconv"):
        others, own = ("lin_l", "lin_r") if block.kind == "sage" else ("lin_rel", "lin_root")
        state = named(others, linear_state(getattr(conv, others), source, out))
        return state | named(own, linear_state(getattr(conv, own, None), source, out, bias=False))
    if block.kind == "rgcn":
        state = {
            "weight": placed(conv.weight, Columns.first(len(conv.weight)), source, out),
            "root": placed(conv.root, source, out),
            "bias": placed(conv.bias, out),
        }
        if conv.comp is not None:
            state["comp"] = placed(conv.comp, *map(Columns.first, conv.comp.shape))
        return state
    if block.kind == "sgc":
        return named("lin", linear_state(conv.lin, source, out))
    return linear_state(conv, source, out)
