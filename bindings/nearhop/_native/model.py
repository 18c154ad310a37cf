"""What all built-in models have in common."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from typing import Any, ClassVar

from .. import _core
from .._arrays import Quantized
from .._dispatch import handle_of
from .._graph import Graph
from .._kinds import is_torch
from .._quantize import dequantize
from .._sampling import Block
from .builtin import Builtin, Relations, index_handle, input_type, plain_options
from .features import Scaler, features_for, scaler_of
from .handles import dtype_named
from .tensor import Tensor, handle_for, wrap

NESTED = ("readout", "links")
# Options that repr() leaves out.
USUAL = {"act": "relu", "heads": 1, "shared_weights": True}


class Model(Builtin):
    """A built-in model: one that was just built, one from ``train``, or one from ``load_model``.

    The options are those in docs/models.md, and one that this kind has no use for is refused. With
    ``readout={"out_channels": n, ...}`` it gives a row for each graph, and with
    ``links={"decoder": "dot"}`` it scores pairs. In evaluation mode, any number of threads may call
    it at once.
    """

    kind: ClassVar[str]

    def __init__(
        self,
        in_channels: int | None = None,
        hidden_channels: int | None = None,
        num_layers: int | None = None,
        out_channels: int | None = None,
        **options: Any,
    ) -> None:
        if not hasattr(self, "kind"):
            raise TypeError("get a Model from a class such as GCN, or derive your own from Module")
        sizes = {"in_channels": in_channels, "hidden_channels": hidden_channels}
        sizes |= {"num_layers": num_layers, "out_channels": out_channels}
        nested = {name: options.pop(name, None) for name in NESTED}
        where = type(self).__name__
        self._architecture = {**plain_options(where, sizes | options), "kind": self.kind}
        for name, part in nested.items():
            if part is not None:
                self._architecture[name] = plain_options(where, dict(part))
        self._adopt(self._build(draws=True))

    def _build(self, draws: bool) -> _core.Module:
        return _core.Module.model(json.dumps(self._architecture), draws)

    def _adopt(self, handle: _core.Module) -> None:
        super()._adopt(handle)
        self._architecture = json.loads(handle.architecture())

    @property
    def architecture(self) -> dict[str, Any]:
        """Its kind and all of its options, as ``make_model`` takes them."""
        return dict(json.loads(self._handle.architecture()))

    @property
    def task(self) -> dict[str, Any]:
        """What its outputs mean."""
        return dict(json.loads(self._handle.task()))

    def set_task(self, **task: Any) -> None:
        """Takes the keys of ``task``, such as ``outputs="classes"``. They go into its file."""
        self._handle.set_task(json.dumps(task, default=lambda array: array.tolist()))

    @property
    def scaler(self) -> Scaler:
        """What it applies to ``x`` itself."""
        return scaler_of(*self._handle.scaler())

    def set_scaler(self, scaler: Scaler) -> None:
        """After training on scaled features: from now on it, and its file, take unscaled ones."""
        self._handle.set_scaler(*scaler._handles())

    @property
    def scaling(self) -> str:
        return self.scaler.scaling

    @property
    def dtype(self) -> Any:
        return dtype_named(self._place()[0])

    @property
    def device(self) -> str:
        return self._place()[1]

    @property
    def num_hops(self) -> int | None:
        """How many sampled blocks it takes, or None if it needs whole graphs."""
        return self._handle.num_hops()

    def sampling(self, g: Graph) -> tuple[Graph, dict[str, bool]]:
        """The graph and the keywords with which ``sample_neighbors`` draws blocks that suit it."""
        handle, carry_weights, edge_ids = self._handle.sampling(handle_of("sampling", g))
        return Graph(handle), {"carry_weights": carry_weights, "edge_ids": edge_ids}

    def forward(
        self,
        g: Graph | Relations | Sequence[Block],
        x: Any = None,
        *,
        edge_attr: Any = None,
        edge_type: Any = None,
        offsets: Any = None,
    ) -> Any:
        """A row for each node, or for each graph: graph ``i`` begins at node ``offsets[i]``.

        ``x`` is a Tensor, an array, a SciPy sparse matrix or Quantized, or None for a model that
        learns an embedding of each node. For sampled blocks it has the rows of the first one's
        sources. Relations stand for a graph and its ``edge_type``, and are faster if used again.

        The result is a Tensor. But a frozen model, such as ``load_model`` gives, returns the kind
        of array that it was given, as operators do.
        """
        where = "model"
        dtype, device = self._place()
        given = (x.values if isinstance(x, Quantized) else x, edge_attr, edge_type, offsets)
        copy = False if self._is_plain(given) else None
        if isinstance(x, Quantized) and self.scaling != "none":
            x = dequantize(x)  # a scaling has no form for int8
        relations = g if isinstance(g, Relations) else None
        edges = self._edges(g if relations is None else relations.graph, device)
        if edge_type is not None and (count := self._architecture.get("num_relations")):
            if not isinstance(g, Graph):
                raise TypeError(f"{where}: edge_type goes with a Graph, found {type(g).__name__}")
            relations = Relations(g, edge_type, count)
        if edge_attr is not None:
            edge_attr = handle_for(where, "edge_attr", edge_attr, dtype, device, copy)
        (out,) = self._handle.run(
            edges,
            None if relations is None else relations._handle,
            features_for(where, "x", x, input_type(x, dtype), device, copy),
            None,
            [edge_attr, index_handle(where, "offsets", offsets, "cpu"), None],
            "none",
            0.0,
            False,
        )
        return self._like(given, out)

    def score(self, z: Any, src: Any, dst: Any, relation: Any = None) -> Any:
        """For a model of links: the logit of each ``src -> dst``, from its output ``z``."""
        where = "score"
        dtype, device = self._place()
        given = (z, src, dst, relation)
        ends = [index_handle(where, name, x, device) for name, x in (("src", src), ("dst", dst))]
        if ends[0] is None or ends[1] is None:
            raise TypeError(
                f"{where}: {'dst' if ends[0] else 'src'} must hold integers, found None"
            )
        vectors = handle_for(where, "z", z, dtype, device, False if self._is_plain(given) else None)
        types = index_handle(where, "relation", relation, device)
        return self._like(given, self._handle.score(vectors, ends[0], ends[1], types))

    @staticmethod
    def _edges(g: Any, device: str) -> Any:
        if not (isinstance(g, list | tuple) and g and all(isinstance(b, Block) for b in g)):
            return handle_of("model", g)
        ids = [
            index_handle("model", "ids", b.edge_ids, device) for b in g if b.edge_ids is not None
        ]
        return [block._handle for block in g], index_handle("model", "ids", g[0].ids, device), ids

    def _is_plain(self, given: Sequence[Any]) -> bool:
        """Whether a call has nothing to do with Tensors or their gradients."""
        return not any(isinstance(x, Tensor) for x in given) and not any(
            x._handle.is_leaf for x in self._state.values()
        )

    def _like(self, given: Sequence[Any], out: _core.Tensor) -> Any:
        if not self._is_plain(given):
            return wrap(out)
        if any(map(is_torch, given)):
            return sys.modules["torch"].from_dlpack(wrap(out))
        return out.numpy()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_extras": (self.task, self.scaler)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        task, scaler = vars(self).pop("_extras")
        self.set_task(**task)
        self.set_scaler(scaler)

    def __repr__(self) -> str:
        sizes = ("in_channels", "hidden_channels", "num_layers", "out_channels")
        names = [*sizes, *(name for name in self._architecture if name not in (*sizes, "kind"))]
        shown = [
            f"{name}={value!r}"
            for name in names
            if (value := self._architecture.get(name)) and value != USUAL.get(name, "none")
        ]
        return f"{type(self).__name__}({', '.join(shown)})"
