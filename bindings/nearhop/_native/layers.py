"""The layers that read no graph. Options and the names of state are PyTorch Geometric's."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from .builtin import Layer
from .functional import Activation, concat, maximum
from .module import Module
from .tensor import Tensor

Norm: TypeAlias = Literal["none", "batch", "layer"] | None


class RowLayer(Layer):
    def forward(self, x: Any, *, activation: Activation = None, dropout: float = 0.0) -> Tensor:
        """``x`` has a row for each node."""
        result: Tensor = self._run(None, x, activation, dropout)
        return result


class Linear(RowLayer):
    """``x @ weight.T + bias``, for dense or sparse ``x``."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        bias: bool = True,
        weight_initializer: Literal["kaiming_uniform", "glorot"] = "kaiming_uniform",
    ) -> None:
        super().__init__("Linear", locals())

    @property
    def weight(self) -> Tensor:
        return self._state["weight"]

    @property
    def bias(self) -> Tensor | None:
        return self._state.get("bias")


class MLP(RowLayer):
    """Linear layers with a norm, an activation and dropout between them.

    ``channel_list`` has the width of the input, and of each layer's result.
    """

    def __init__(
        self,
        channel_list: Sequence[int],
        *,
        dropout: float = 0.0,
        act: Activation = "relu",
        norm: Norm = "batch",
        plain_last: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__("MLP", locals())


class BatchNorm(RowLayer):
    """Normalises each column, in evaluation by the running statistics."""

    def __init__(
        self,
        in_channels: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        allow_single_element: bool = False,
    ) -> None:
        super().__init__("BatchNorm", locals())


class LayerNorm(Layer):
    """Normalises all values of each graph, or of each node."""

    def __init__(
        self,
        in_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        mode: Literal["graph", "node"] = "graph",
    ) -> None:
        super().__init__("LayerNorm", locals())

    def forward(
        self, x: Any, offsets: Any = None, *, activation: Activation = None, dropout: float = 0.0
    ) -> Tensor:
        """In a batch, graph ``i`` has the rows from ``offsets[i]`` up to ``offsets[i + 1]``."""
        result: Tensor = self._run(None, x, activation, dropout, numbers=[offsets])
        return result


class Embedding(Layer):
    """A learned row for each id. With ``sparse``, SparseAdam and SGD update only those used."""

    def __init__(self, num_embeddings: int, embedding_dim: int, sparse: bool = False) -> None:
        super().__init__("Embedding", locals())

    @property
    def weight(self) -> Tensor:
        return self._state["weight"]

    def forward(self, ids: Any) -> Tensor:
        """The rows for a vector of ids."""
        result: Tensor = self._run(None, None, numbers=[ids])
        return result


class LinkDecoder(Layer):
    """Scores pairs of nodes by a dot product, or by DistMult with a vector for each relation."""

    def __init__(
        self, channels: int, decoder: Literal["dot", "distmult"] = "dot", num_relations: int = 0
    ) -> None:
        super().__init__("LinkDecoder", locals())

    def forward(self, z: Any, src: Any, dst: Any, relation: Any = None) -> Tensor:
        """The logit of each ``src -> dst``, from the nodes' vectors ``z``."""
        result: Tensor = self._run(None, z, numbers=[src, dst, relation])
        return result


class JumpingKnowledge(Module):
    """Takes the last of several layers' results, joins them, or takes the largest of each value."""

    def __init__(self, mode: Literal["last", "cat", "max"]) -> None:
        if mode not in ("last", "cat", "max"):
            raise ValueError(f"JumpingKnowledge: mode must be last, cat or max, found {mode!r}")
        self.mode = mode

    def forward(self, results: Sequence[Tensor]) -> Tensor:
        if self.mode == "max":
            return functools.reduce(maximum, results)
        return concat(results) if self.mode == "cat" else results[-1]

    def __repr__(self) -> str:
        return f"JumpingKnowledge({self.mode!r})"
