"""Finds the messages of a layer that are a formula of each element.

Each wide argument is a Symbol. The others are the tensors that PyG would pass.
"""

from functools import cache, partial
from typing import Any

from .._torch_formula import EDGE, Formula, Symbol
from .._torch_hollow import attempt, require
from ._message_call import MessageCall, Operand, has_changed, snapshot
from ._operands import editable


def as_formula(layer: Any, call: MessageCall) -> Formula | None:
    """Calls the message of a snapshot once. If it has another form: None."""
    return attempt(call.device, partial(symbolic_call, layer, call))


def read_wide(formula: Formula, operand: Operand) -> int:
    require(operand.axis == 0)
    return formula.read_argument(operand.side, operand.tensor)


def symbolic_call(layer: Any, call: MessageCall) -> Formula:
    formula, twin = Formula(call.num_edges), snapshot(layer)
    arguments = dict(call.constants)
    for name, o in call.operands.items():
        if o.width == 1:
            arguments[name] = call.gathered(o)
        else:
            shape = (*o.tensor.shape[: o.axis], call.num_edges, *o.tensor.shape[o.axis + 1 :])
            step = cache(partial(read_wide, formula, o))
            arguments[name] = Symbol.of(formula, shape, o.tensor, step)
    result = twin.message(**arguments)
    require(isinstance(result, Symbol) and not has_changed(twin, layer))
    formula.end_at(result)
    require(call.node_dim in (0, -2))
    formula.operands = [(side, x if side == EDGE else editable(x)) for side, x in formula.operands]
    return formula
