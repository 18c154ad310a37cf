"""The kinds of built-in model, and their files."""

import json
import os
from collections.abc import Mapping
from typing import Any

from .. import _core
from .model import Model
from .module import Path


class GCN(Model):
    """A stack of GCNConv. Stacks take ``dropout``, ``act``, ``norm``, ``residual`` and ``jk``."""

    kind = "gcn"


class GraphSAGE(Model):
    """A stack of SAGEConv. It also takes ``aggr``."""

    kind = "sage"


class GAT(Model):
    """A stack of GATConv, whose ``heads`` share ``hidden_channels``.

    It also takes ``output_heads``, ``attention_dropout`` and ``edge_dim``.
    """

    kind = "gat"


class GATv2(Model):
    """A stack of GATv2Conv, with the options of GAT."""

    kind = "gatv2"


class GIN(Model):
    """A stack of GINConv. It also takes ``train_eps``."""

    kind = "gin"


class GINE(Model):
    """A stack of GINEConv. It also takes ``train_eps``, and ``edge_dim`` or ``edge_categories``."""

    kind = "gine"


class GraphConvNet(Model):
    """A stack of GraphConv. It also takes ``aggr``."""

    kind = "graphconv"


class RGCN(Model):
    """A stack of RGCNConv. It also takes ``num_relations``, ``num_bases`` and ``aggr``."""

    kind = "rgcn"


class NodeMLP(Model):
    """A stack that reads no edges: the baseline that tells whether they help."""

    kind = "mlp"


class SGC(Model):
    """One SGConv, whose K is ``num_layers``."""

    kind = "sgc"


class APPNPNet(Model):
    """An MLP and then APPNP. It also takes ``K``, ``alpha`` and ``edge_dropout``."""

    kind = "appnp"


class GCNII(Model):
    """GCN2Conv between two linear layers. It takes ``alpha``, ``theta`` and ``shared_weights``."""

    kind = "gcnii"


class LightGCN(Model):
    """Embeddings of ``num_nodes`` nodes, averaged over 0 to ``num_layers`` aggregations."""

    kind = "lightgcn"


class H2GCN(Model):
    """For graphs whose neighbours differ: ``num_layers`` rounds over distances of one and two."""

    kind = "h2gcn"


KINDS = {model.kind: model for model in Model.__subclasses__()}


def make_model(architecture: Mapping[str, Any]) -> Model:
    """A new model of that ``"kind"`` and those options, such as another's ``architecture``."""
    options = dict(architecture)
    kind = options.pop("kind", None)
    if kind not in KINDS:
        raise ValueError(f"make_model: kind must be one of {', '.join(KINDS)}; found {kind!r}")
    return KINDS[kind](**options)


def model_from(handle: _core.Module) -> Model:
    model = object.__new__(KINDS[json.loads(handle.architecture())["kind"]])
    model._adopt(handle)
    return model.eval()


def load_model(path: Path, device: str = "cpu") -> Model:
    """Reads a file from ``nearhop train -o``, ``save_model`` or ``pyg.export``.

    The model is in evaluation mode, and frozen until ``set_requires_grad()``. Raises OSError if the
    file is damaged, is of a newer format, or is not a model.
    """
    return model_from(_core.Module.load(os.fspath(path))).to(device)


def save_model(model: Model, path: Path) -> None:
    """Writes a file that the command, C++ and ``load_model`` read, whole or not at all."""
    if not isinstance(model, Model) or type(model).forward is not Model.forward:
        raise TypeError(
            "save_model: only a built-in model can be rebuilt from a file; use save_weights for a "
            f"{type(model).__name__}"
        )
    model._handle.save(os.fspath(path))
