"""Chooses the built-in model that computes what a chain of blocks does."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .._arrays import Array
from ._layer_groups import AGGREGATING, Block, Blocks, aggr_of
from ._padding import (
    Columns,
    attention_state,
    head_columns,
    identity,
    isomorphism_state,
    layer_state,
    linear_state,
    named,
    norm_state,
)
from ._trace import Step, refuse

State = dict[str, Array]


def common(
    what: str, blocks: Sequence[Block], get: Callable[[Block], Any], usual: Any = None
) -> Any:
    for block in blocks[1:]:
        if get(block) != get(blocks[0]):
            refuse(
                f"a model file has one {what} for all layers, but {blocks[0].name} has "
                f"{get(blocks[0])!r} and {block.name} has {get(block)!r}"
            )
    return get(blocks[0]) if blocks else usual


def norm_of(block: Block) -> str:
    return "batch" if isinstance(block.norm, torch.nn.BatchNorm1d) else "layer"


def edge_dim_of(block: Block) -> int | None:
    lin = block.module.lin if block.kind == "gine" else block.module.lin_edge
    if lin is None or block.step.arguments.get("edge_attr") is None:
        return None
    if block.kind != "gine" and str(block.module.fill_value) != "mean":
        refuse(f"{block.name} has fill_value={block.module.fill_value!r}; a file holds only 'mean'")
    return int(lin.weight.shape[1])


def layer_options(kind: str, layers: list[Block]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if kind in AGGREGATING:
        options["aggr"] = common("aggr", layers, lambda block: aggr_of(block.module))
    if kind in ("gat", "gatv2", "gine"):
        options["edge_dim"] = common("edge_dim", layers, edge_dim_of)
    if kind in ("gat", "gatv2"):
        options["attention_dropout"] = float(layers[0].module.dropout)
    if kind in ("gin", "gine"):
        options["train_eps"] = isinstance(layers[0].module.eps, torch.nn.Parameter)
    if kind == "rgcn":
        options["num_relations"] = common("num_relations", layers, lambda b: b.module.num_relations)
        options["num_bases"] = common("num_bases", layers, lambda b: b.module.num_bases)
    return options


def require_plain(blocks: Sequence[Block], role: str) -> None:
    for block in blocks:
        if not block.is_plain():
            refuse(f"{block.name} is {role}, so no norm, residual or activation can follow it")


class Stack:
    """The options and the state of a BasicGNN, and of any read-out behind it."""

    def __init__(self, found: Blocks, in_channels: int) -> None:
        self.found, self.in_channels = found, in_channels
        self.layers, self.kind = list(found.layers), found.layers[0].kind
        if len(found.tail) > 1:
            refuse(f"one linear layer can follow the others, but {found.tail[1].name} is a second")
        require_plain(found.tail, "the last layer of the nodes")
        self.lin: Any = found.tail[0].module if found.tail else None
        self.jk = found.jk or ("last" if found.tail or not self.layers[-1].is_plain() else None)
        self._move_wide_output_mlp()
        self.hidden_layers = self.layers if self.jk else self.layers[:-1]
        self.inner = [block.inner for block in self.layers if block.inner is not None]
        self.heads = max((getattr(b.module, "heads", 1) for b in self.hidden_layers), default=1)
        self.hidden = self._hidden_width()
        self.options = self._options()

    def _move_wide_output_mlp(self) -> None:
        """A file's last GIN layer is as narrow inside as its output. A wider one becomes hidden."""
        last = self.layers[-1]
        if self.jk or last.inner is None or last.inner.width <= last.width:
            return
        if last.inner.act not in ("relu", "none"):
            refuse(f"the nn of {last.name} is wider inside than its result, which needs ReLU")
        step = Step(
            "layer", last.name, last.inner.step.value, last.step.inputs, last.step.arguments
        )
        moved = replace(last, step=step, second=identity(last.inner.width), act=last.inner.act)
        self.layers[-1], self.lin, self.jk = moved, last.second, "last"

    def _hidden_width(self) -> int:
        widths = [block.width for block in self.hidden_layers + self.found.head[:-1]]
        widths += [block.inner.width for block in self.hidden_layers if block.inner is not None]
        if self.kind in ("gat", "gatv2"):
            widths += [self.heads * block.module.out_channels for block in self.hidden_layers]
        return self.heads * math.ceil(max(widths, default=1) / self.heads)

    def _options(self) -> dict[str, Any]:
        head, hidden = self.found.head, self.hidden_layers
        require_plain(head[-1:], "the output layer")
        if any(block.norm or block.residual for block in head):
            refuse("the layers after pooling can have no norm and no residual")
        normed = [block for block in hidden + self.inner if block.norm is not None]
        options = {
            "dropout": hidden[0].dropout if hidden else 0.0,
            "act": common("activation", hidden + self.inner + head[:-1], lambda b: b.act, "relu"),
            "norm": common("norm", normed, norm_of, "none"),
            "residual": any(block.residual for block in hidden),
            "jk": self.jk or "none",
        }
        for i, block in enumerate(hidden if options["residual"] else []):
            if block.residual != (i > 0 or self.in_channels == self.hidden):
                refuse(f"all hidden layers that keep their width need a residual; see {block.name}")
        if self.kind in ("gat", "gatv2"):
            options |= {"heads": self.heads, "output_heads": self.layers[-1].module.heads}
        return options | layer_options(self.kind, self.layers)

    def _columns(self, block: Block) -> Columns:
        if self.kind not in ("gat", "gatv2"):
            return Columns.first(block.width, self.hidden)
        if block.module.heads > 1 and not block.module.concat:
            refuse(f"{block.name} has concat=False, and a file joins the heads of hidden layers")
        return head_columns(block.module, self.heads, self.hidden // self.heads)

    def _layer(self, block: Block, source: Columns, out: Columns, is_hidden: bool) -> State:
        if self.kind in ("gat", "gatv2"):
            heads = self.heads if is_hidden else None
            return attention_state(block, source, out, heads, self.options["edge_dim"])
        if block.inner is not None:
            return isomorphism_state(block, source, out, self.options["norm"])
        return layer_state(block, source, out)

    def encoder(self) -> tuple[State, int]:
        """Also returns the width of its output."""
        state: State = {}
        results = [Columns.first(self.in_channels)]
        for i, block in enumerate(self.layers):
            is_hidden = i < len(self.hidden_layers)
            out = self._columns(block) if is_hidden else Columns.first(block.width)
            name = f"{'lins' if self.kind == 'mlp' else 'convs'}.{i}"
            state |= named(name, self._layer(block, results[-1], out, is_hidden))
            if is_hidden and self.options["norm"] != "none":
                state |= named(f"norms.{i}", norm_state(self.options["norm"], block, out))
            results.append(out)
        joined = results[-1]
        if not self.jk:
            return state, joined.total
        if self.jk == "cat":
            own = [columns.own + i * self.hidden for i, columns in enumerate(results[1:])]
            joined = Columns(np.concatenate(own), len(own) * self.hidden)
        lin = self.lin or identity(len(joined.own))
        width = len(lin.weight)
        return state | named("lin", linear_state(lin, joined, Columns.first(width))), width

    def whole(self) -> tuple[dict[str, Any], State]:
        state, width = self.encoder()
        sizes = {"hidden_channels": self.hidden, "num_layers": len(self.layers)}
        options = {"kind": self.kind, **sizes, "out_channels": width, **self.options}
        if self.found.pooling is None:
            return options, state
        head = [block.module for block in self.found.head] or [identity(width)]
        readout = {"pooling": self.found.pooling, "out_channels": len(head[-1].weight)}
        state = named("encoder", state) | named("heads.0", mlp_state(head, width, self.hidden))
        return options | {"readout": readout | {"num_layers": len(head)}}, state


def mlp_state(lins: list[Any], in_channels: int, hidden: int) -> State:
    state: State = {}
    source = Columns.first(in_channels)
    for i, lin in enumerate(lins):
        out = Columns.first(len(lin.weight), None if i + 1 == len(lins) else hidden)
        state |= named(f"lins.{i}", linear_state(lin, source, out))
        source = out
    return state


def propagation(found: Blocks, in_channels: int) -> tuple[dict[str, Any], State]:
    """SGC and APPNP, which are no stacks."""
    *mlp, last = found.layers
    if len(found.all()) > len(found.layers) or found.jk or found.pooling:
        refuse(f"{last.name} must be the last layer")
    if any(block.kind != "mlp" or block.norm or block.residual for block in mlp):
        refuse(f"only linear layers and activations can come before {last.name}")
    require_plain([*mlp[-1:], last], "an output layer")
    if last.kind == "sgc":
        state = layer_state(last, Columns.first(in_channels), Columns.first(last.width))
        options = {"kind": "sgc", "num_layers": last.module.K, "out_channels": last.width}
        return options, named("convs.0", state)
    if not mlp:
        refuse(f"{last.name} needs a linear layer before it")
    hidden = max((block.width for block in mlp[:-1]), default=1)
    options = {"kind": "appnp", "hidden_channels": hidden, "num_layers": len(mlp)}
    options |= {"out_channels": last.width, "K": last.module.K, "alpha": last.module.alpha}
    options |= {"act": common("activation", mlp[:-1], lambda block: block.act, "relu")}
    options |= {"dropout": mlp[0].dropout, "edge_dropout": last.module.dropout}
    return options, named("mlp", mlp_state([block.module for block in mlp], in_channels, hidden))


def architecture_of(found: Blocks, in_channels: int) -> tuple[dict[str, Any], State]:
    if found.layers[-1].kind in ("sgc", "appnp"):
        options, state = propagation(found, in_channels)
    else:
        options, state = Stack(found, in_channels).whole()
    return options | {"in_channels": in_channels, "input_dropout": found.input_dropout}, state
