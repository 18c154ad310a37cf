"""A base class that runs a PyG layer's own ``message()`` on the engine.

A message that is a weight times a source's row becomes an SpMM (_message_product.py), and a
formula of each element becomes one kernel (_message_formula.py). Any other that treats each edge by
itself (_message_trace.py) runs a block of edges at a time (_message_blocks.py), with its first
linear layers moved to the nodes (_message_linear.py).
For the rest, and where the graph is too small to gain, PyG's code runs.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch_geometric import EdgeIndex, nn

from .._ops import spmm
from ._edges import Edges
from ._message_blocks import flat, in_blocks, unflat
from ._message_call import MessageCall, collect, roll_back, snapshot
from ._message_formula import as_formula
from ._message_product import Product, as_product
from ._message_trial import Verdict, try_message
from ._paths import NOT_CALLED, NotAccelerated, has_hook, note_path, reducer_of, require_unobserved

FEWEST_EDGES = 512
# In edges x features: the least for which each of our paths is worth its fixed cost.
FEWEST_FOR_SPMM = 1 << 16
FEWEST_FOR_FORMULAS = 1 << 18
FEWEST_FOR_LINEARS = 1 << 21
FEWEST_FOR_BLOCKS = 1 << 23
# Blocks cost time on a GPU, which waits for the host at each, and in 16 bits, where no layer moves.
FEWEST_TO_SAVE_MEMORY = 1 << 27
# PyG replaces this one too, if anyone makes an instance of the base class itself.
GENERAL_PROPAGATE = vars(nn.MessagePassing).get("_orig_propagate", nn.MessagePassing.propagate)
INDEX_CLASSES = Tensor, EdgeIndex
HAS_HOOK = "a module inside it has a hook"
TOO_SMALL = "the graph is too small to gain"


def aggregate(product: Product, edges: Any, reduce: Any) -> Tensor:
    rows, shape = flat(product.rows, product.axis)
    weight = product.weight
    if weight is not None and weight.shape[1] == 1:
        weight = weight.squeeze(1)
    elif weight is not None and weight.shape[1] < rows.shape[1]:
        rows = torch.unflatten(rows, 1, (weight.shape[1], -1))
    # Autocast has had its say in message(), and leaves PyG's aggregation alone.
    with torch.autocast(rows.device.type, enabled=False):
        out = spmm(edges, rows, weight, reduce, out_dtype=product.dtype)
    return unflat(out.flatten(1), product.axis, shape)


def row_shapes(value: Any) -> Any:
    """Of a call's arguments: the extents that stay the same from one graph to the next."""
    if isinstance(value, Tensor):
        return value.shape[1:]
    return list(map(row_shapes, value)) if type(value) in (tuple, list) else None


def handwritten_propagate(cls: type) -> Any:
    """The class's own propagate(), unless it is PyG's or one that PyG has generated."""
    method = vars(cls).get("propagate")
    is_pygs = method is GENERAL_PROPAGATE
    return None if is_pygs or getattr(method, "__module__", "").endswith("_propagate") else method


class MessagePassing(nn.MessagePassing):  # type: ignore[misc]
    """PyG's ``MessagePassing``, which does not hold a message for every edge at once.

    ``message()`` is first tried on a few edges, and may then be called once for each block of them
    and again in the backward pass. After a call, ``fallback_reason`` is None if the engine ran, or
    says why PyG's own code did.
    """

    fallback_reason: str | None = NOT_CALLED
    _pygs_propagate: ClassVar[Callable[..., Any]] = GENERAL_PROPAGATE
    # The size of the last edge_index that was found too small, and the kind of that call.
    _declined: tuple[int, Any] = 0, None

    def propagate(self, edge_index: Any, *args: Any, **kwargs: Any) -> Any:
        """As in PyG."""
        is_general = self._explain or self._decomposed_layers != 1
        pygs = GENERAL_PROPAGATE if is_general else type(self)._pygs_propagate
        if torch.compiler.is_compiling():
            return pygs(self, edge_index, *args, **kwargs)
        if self._is_too_small(edge_index, kwargs):
            if self.fallback_reason != TOO_SMALL:
                note_path(self, TOO_SMALL)
            return pygs(self, edge_index, *args, **kwargs)
        try:
            self._require_usable(edge_index)
            reduce = reducer_of(self)
            names = pygs.__code__.co_varnames[2 : pygs.__code__.co_argcount]
            given = dict(zip(names, args, strict=False), **kwargs)
            call, edges, for_update = collect(self, edge_index, given)
            out = self._run(call, edges, reduce)
        # For bad input, such as a node that does not exist, users expect PyG's own error.
        except (NotAccelerated, ValueError) as error:
            note_path(self, str(error))
            if str(error) == TOO_SMALL and not args:
                kind = self.training, row_shapes([*kwargs.values()])
                self.__dict__["_declined"] = edge_index.numel(), kind
        else:
            note_path(self, None)
            return self.update(out, **for_update)
        return pygs(self, edge_index, *args, **kwargs)

    def _is_too_small(self, edge_index: Any, given: dict[str, Any]) -> bool:
        """Known without looking at the call, which would cost a small one a third of its time."""
        if type(edge_index) not in INDEX_CLASSES or edge_index.layout is not torch.strided:
            return False
        if torch._C._is_tracing():  # which would warn of each comparison of sizes
            return False
        size: int = edge_index.numel()
        most, kind = self._declined
        if size < 2 * FEWEST_EDGES:
            return True
        return size <= most and bool(kind == (self.training, row_shapes([*given.values()])))

    def _require_usable(self, edge_index: Any) -> None:
        if type(edge_index) not in INDEX_CLASSES or edge_index.layout != torch.strided:
            raise NotAccelerated("the graph is a sparse matrix")
        require_unobserved(self)
        if type(self).aggregate is not nn.MessagePassing.aggregate:
            raise NotAccelerated("aggregate() is overridden")
        if "message" in vars(self) or "aggregate" in vars(self):
            raise NotAccelerated("message() or aggregate() has been replaced in this layer")
        if self._decomposed_layers != 1:
            raise NotAccelerated("decomposed_layers is set")
        # A lazy module has one until its first call, which a checkpoint repeats in backward.
        is_repeat = self.fallback_reason == HAS_HOOK and torch._C._current_graph_task_id() != -1
        if is_repeat or any(has_hook(module) for module in self.modules() if module is not self):
            raise NotAccelerated(HAS_HOOK)

    def _run(self, call: MessageCall, edges: Edges, reduce: Any) -> Tensor:
        if call.num_edges * call.width < FEWEST_FOR_SPMM:
            raise NotAccelerated(TOO_SMALL)
        verdict = self._verdict(call)
        fewest = FEWEST_FOR_LINEARS if verdict.has_linears else FEWEST_FOR_BLOCKS
        if call.device.type != "cpu" or verdict.has_16_bits:
            fewest = FEWEST_TO_SAVE_MEMORY
        suits_blocks = verdict.obstacle is None and call.num_edges * verdict.width >= fewest
        suits_formula = (
            verdict.is_formula
            and reduce in ("sum", "mean")
            and call.num_edges * call.width >= FEWEST_FOR_FORMULAS
        )
        if verdict.is_product and not (verdict.makes_wide_weight and suits_blocks):
            earlier = None if verdict.obstacle is None else snapshot(self)
            product = as_product(self.message, call)
            if product is not None:
                return aggregate(product, edges, reduce)
            if earlier is not None:  # The message is about to run again.
                roll_back(self, earlier)
        if suits_formula and (formula := as_formula(self, call)) is not None:
            return formula.aggregate(edges, reduce)
        if not suits_blocks:
            raise NotAccelerated(verdict.obstacle or TOO_SMALL)
        # Only here does the result rest on the trial, so only here must that be a fresh one.
        verdict, plan = try_message(self, call)
        if verdict.obstacle is not None:
            raise NotAccelerated(verdict.obstacle)
        return in_blocks(self, call, plan, verdict, edges, reduce)

    def _verdict(self, call: MessageCall) -> Verdict:
        """Remembered for the last kind of call."""
        kind = self.training, call.outline()
        if vars(self).get("_tried", (None,))[0] != kind:
            self.__dict__["_tried"] = kind, try_message(self, call)[0]
        verdict: Verdict = vars(self)["_tried"][1]
        return verdict

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG writes a propagate() for each class, and puts it where it would hide ours."""
        cls = type(self)
        if "_pygs_propagate" in vars(cls):
            return
        ours = next(method for base in cls.__mro__ if (method := handwritten_propagate(base)))
        super()._set_jittable_templates(raise_on_error)
        is_usable = ours is MessagePassing.propagate and cls.propagate is not ours
        cls._pygs_propagate = cls.propagate if is_usable else GENERAL_PROPAGATE
        cls.propagate = cls._orig_propagate = cls._jinja_propagate = ours  # type: ignore[method-assign]

    def __prepare_scriptable__(self) -> Any:
        """TorchScript gets the same layer with PyG's propagate()."""
        cls = type(self)
        members = {"propagate": cls._pygs_propagate, "__module__": cls.__module__}
        twin: Any = object.__new__(type(cls.__name__, (cls,), members))
        vars(twin).update(vars(self))
        return twin
