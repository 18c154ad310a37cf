"""Finds the messages that are an SpMM, by running ``message()`` with the gather put off.

Each wide ``_j`` argument is a Deferred, which stands for ``weight[e] * rows[src[e]]`` and accepts
only operations that keep that form. Every other argument is the tensor that PyG would pass, so
whatever is done to make the weight, a softmax over ``index`` included, happens as in PyG.
"""

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._torch import FLOATS, HALVES
from .._torch_formula import EDGE, SRC
from .._torch_hollow import Hollow, attempt, require, version_of, watchable
from ._message_call import MessageCall
from ._operands import is_dense

# An argument that is at most this share of the widest one is gathered, to take part in the weight.
NARROW = 1 / 4

RESHAPES = {
    *(Tensor.view, Tensor.reshape, Tensor.unsqueeze, Tensor.squeeze, Tensor.flatten),
    *(Tensor.unflatten, Tensor.contiguous, torch.reshape, torch.unsqueeze, torch.flatten),
}
PRODUCTS = {Tensor.mul, Tensor.__mul__, Tensor.__rmul__, torch.mul}
QUOTIENTS = {Tensor.div, Tensor.__truediv__, torch.div}
# These act on the last axis or on each element, and have finite slopes.
ROW_MAPS = {
    *(functional.linear, Tensor.matmul, Tensor.__matmul__, torch.matmul),
    *(functional.relu, functional.leaky_relu, functional.elu, functional.gelu, functional.silu),
    *(Tensor.relu, Tensor.sigmoid, Tensor.tanh, torch.relu, torch.sigmoid, torch.tanh),
}


@dataclass(frozen=True)
class Product:
    rows: Tensor
    side: int
    axis: int
    num_edges: int
    #: [edges, groups]: the numbers of a row, in order, fall into that many equal groups.
    weight: Tensor | None = None
    #: Whether the call of message() records gradients. A part of it that differs must really run.
    is_recorded: bool = False
    weight_version: int = 0

    @property
    def is_unedited(self) -> bool:
        return self.weight is None or version_of(self.weight) == self.weight_version

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = self.rows.shape
        return (*sizes[: self.axis], self.num_edges, *sizes[self.axis + 1 :])

    @property
    def dtype(self) -> torch.dtype:
        """Float32 weights, as under autocast, make the messages of 16-bit rows float32."""
        return torch.promote_types(
            self.rows.dtype, (self.rows if self.weight is None else self.weight).dtype
        )

    def reshaped(self, reshape: Callable[[Tensor], Tensor]) -> "Product":
        result = reshape(self.rows.new_empty(()).expand(self.shape))
        kept = self.axis + 1
        require(result.shape[:kept] == self.shape[:kept] and result.dtype == self.rows.dtype)
        return replace(self, rows=self.rows.reshape(self.rows.shape[:kept] + result.shape[kept:]))

    def mapped(self, function: Callable[[Tensor], Tensor]) -> "Product":
        """Once for each node, and not for each edge."""
        require(self.side == SRC and self.rows.shape[self.axis] <= self.num_edges)
        # A NaN at a node that sends nothing would reach the parameters' gradients.
        summed = torch.promote_types(self.rows.dtype, torch.float32)
        require(bool(self.rows.detach().sum(dtype=summed).isfinite()))
        return replace(self, rows=function(self.rows))

    def scaled(self, factor: Any) -> "Product":
        # Factors are regrouped here, and in float16 a product that PyG never forms may not fit.
        require(self.is_unedited and (self.weight is None or self.rows.dtype != torch.float16))
        if isinstance(factor, (int, float)):
            return replace(self, rows=self.rows * factor)
        require(is_dense(factor))
        dtype = torch.promote_types(factor.dtype, self.rows.dtype)
        require(dtype == self.rows.dtype or (dtype == torch.float32 and factor.ndim > 0))
        shape = self.shape
        require(factor.ndim <= len(shape))
        factor = factor[(None,) * (len(shape) - factor.ndim)]
        require(all(own in (1, size) for own, size in zip(factor.shape, shape, strict=True)))
        if factor.shape[self.axis] == 1:
            return self.mapped(lambda rows: rows * factor)
        weight = factor.movedim(self.axis, 0).to(dtype)
        # SpMM's weights may vary along a row's leading axes only.
        others = shape[: self.axis] + shape[self.axis + 1 :]
        varied = max((i + 1 for i, size in enumerate(weight.shape[1:]) if size > 1), default=0)
        require(weight.shape[1 : varied + 1] == others[:varied])
        weight = weight.reshape(self.num_edges, math.prod(others[:varied]))
        if self.weight is not None:
            groups = weight.shape[1], self.weight.shape[1]
            require(min(groups) in (1, max(groups)))
            weight = weight * self.weight
        elif weight.shape[1] <= max(NARROW * math.prod(others), 1):
            # Copying a wide one would cost as much as the product, so only the trial guards that.
            weight = watchable(weight)
        return replace(self, weight=weight, weight_version=version_of(weight))

    def after(self, func: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> "Product":
        """The result of ``func(self, *arguments, **keywords)``."""
        require(torch.is_grad_enabled() == self.is_recorded)
        others = (*arguments, *keywords.values())
        require(not any(isinstance(other, Deferred) for other in others))

        def apply(tensor: Tensor) -> Tensor:
            return func(tensor, *arguments, **keywords)  # type: ignore[no-any-return]

        if func in RESHAPES:
            return self.reshaped(apply)
        if func in PRODUCTS or func in QUOTIENTS:
            require(len(arguments) == 1 and not keywords)
            (factor,) = arguments
            if func in QUOTIENTS:
                require(self.rows.dtype not in HALVES)  # in which a reciprocal may not fit
                factor = self.rows.new_ones((1,) * self.rows.ndim) / factor
            return self.scaled(factor)
        require(func in ROW_MAPS and self.weight is None and self.axis < self.rows.ndim - 1)
        require(not keywords.get("inplace") and "out" not in keywords)
        # No weight or bias may have an axis for the edges.
        tensors = [other for other in others if isinstance(other, Tensor)]
        require([tensor.ndim for tensor in tensors] in ([], [2], [2, 1]))
        return self.mapped(apply)


class Deferred(Hollow):
    product: Product
    #: All that one call of message() has made.
    family: list["weakref.ref[Deferred]"]

    @staticmethod
    def of(product: Product, family: list["weakref.ref[Deferred]"]) -> "Deferred":
        tensor = Deferred.of_shape(product.shape, product.rows, product.is_recorded, product.dtype)
        tensor.product, tensor.family = product, family
        family.append(weakref.ref(tensor))
        return tensor

    @classmethod
    def answer(cls, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if func in PRODUCTS and args and not isinstance(args[0], Deferred):
            args = args[::-1]
        require(len(args) > 0 and isinstance(args[0], Deferred))
        return Deferred.of(args[0].product.after(func, args[1:], kwargs), args[0].family)


def as_product(message: Callable[..., Any], call: MessageCall) -> Product | None:
    """Calls `message` once. If it has another form: None."""
    return attempt(call.device, lambda: deferred_call(message, call))


def deferred_call(message: Callable[..., Any], call: MessageCall) -> Product:
    family: list[weakref.ref[Deferred]] = []
    arguments = dict(call.constants)
    widest = max((o.width for o in call.operands.values() if o.side == SRC), default=0)
    for name, o in call.operands.items():
        is_narrow = o.width <= max(NARROW * widest, 1) and (o.side != SRC or o.width < widest)
        if o.side == EDGE or is_narrow or not o.tensor.is_floating_point():
            arguments[name] = call.gathered(o)
        else:
            product = Product(
                o.tensor, o.side, o.axis, call.num_edges, None, torch.is_grad_enabled()
            )
            arguments[name] = Deferred.of(product, family)
    result = message(**arguments)
    require(isinstance(result, Deferred))
    found: Product = result.product
    del result, arguments
    require(all(member() is None for member in family))
    require(found.side == SRC and found.rows.dtype in FLOATS and found.is_unedited)
    require(call.node_dim in (found.axis, found.axis - found.rows.ndim))
    return found
