"""Calls the message of propagate() on Symbols, to see whether it is a formula of each element.

Unlike a layer's message it must not depend on the number of edges. So every argument is a Symbol,
and none tells its size: a function that asks is left to the blocks, which try it.
"""

import weakref
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from ._torch_formula import Formula, Symbol
from ._torch_hollow import OtherForm, attempt, require

# The spellings that make a column of a vector, and their arguments.
COLUMNS: dict[Any, list[str]] = {
    Tensor.view: ["(-1, 1)"],
    Tensor.reshape: ["(-1, 1)"],
    Tensor.unsqueeze: ["(-1,)", "(1,)"],
    Tensor.__getitem__: [repr(((slice(None), None),)), repr(((..., None),))],
}


class Sizeless(Symbol):
    #: The side and the values of an argument that has a number for each row.
    vector: tuple[int, Tensor] | None = None

    @classmethod
    def argument(cls, formula: Formula, side: int, x: Tensor) -> Symbol:
        step = cache(partial(formula.read_argument, side, x))
        symbol: Any = cls.of(formula, x.shape, x, step)
        symbol.vector = (side, x) if x.ndim == 1 else None
        return symbol  # type: ignore[no-any-return]

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in COLUMNS:
            return cls.answer(func, args, kwargs or {})
        vector, formula = getattr(args[0], "vector", None), getattr(args[0], "formula", None)
        if vector is None or formula is None or kwargs or repr(args[1:]) not in COLUMNS[func]:
            raise OtherForm
        require(torch.is_grad_enabled() == formula.is_recorded)
        side, x = vector
        return cls.argument(formula, side, x.unsqueeze(1))


def as_formula(function: Callable[..., Any], inputs: Sequence[Any]) -> Formula | None:
    """Calls `function` at most once. If it has another form: None."""
    suits = all(
        type(x) in (Tensor, torch.nn.Parameter)
        and x.is_cpu
        and x.dtype in (torch.float32, torch.float64)
        for x in inputs
        if x is not None
    )
    if not suits or torch.is_autocast_enabled("cpu"):
        return None
    return attempt(torch.device("cpu"), partial(symbolic_call, function, inputs))


def symbolic_call(function: Callable[..., Any], inputs: Sequence[Any]) -> Formula:
    # No captured tensor is taken to have a row for each edge.
    formula = Formula(num_edges=-1)
    symbols = [x if x is None else Sizeless.argument(formula, i, x) for i, x in enumerate(inputs)]
    try:
        result = function(*symbols)
    except Exception as error:
        # If the fault is not the Symbols', it comes again with real tensors.
        raise OtherForm from error
    require(isinstance(result, Symbol))
    formula.end_at(result)
    # A function that keeps what it is given, or its result, must get real tensors.
    given = [weakref.ref(symbol) for symbol in (*symbols, result) if symbol is not None]
    del symbols, result
    require(all(symbol() is None for symbol in given))
    return formula
