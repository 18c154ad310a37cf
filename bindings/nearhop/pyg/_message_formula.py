"""Finds the messages that are a formula of each element, which the engine runs in one kernel.

Each wide argument is a Symbol, which writes down what is done to it. The others are the tensors
that PyG would pass, and become operands where they meet a Symbol.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .. import _torch
from ._message_call import DST, EDGE, MessageCall, Operand, has_changed, snapshot
from ._message_hollow import Hollow, attempt, require, version_of, watchable
from ._operands import editable, is_dense

SIDES = "src", "dst", "edge"


class Formula:
    """Its methods return the number of a step; see ops/formula/formula.h."""

    def __init__(self, num_edges: int) -> None:
        self.num_edges, self.is_recorded = num_edges, torch.is_grad_enabled()
        self.operands: list[tuple[int, Tensor]] = []
        self.versions: list[int] = []
        self.steps: list[tuple[str, int, int, float]] = []

    @property
    def like(self) -> Tensor:
        """The first operand, which is a wide one."""
        return self.operands[0][1]

    def step(self, name: str, a: int = 0, b: int = 0, number: float = 0.0) -> int:
        self.steps.append((name, a, b, float(number)))
        return len(self.steps) - 1

    def read(self, side: int, matrix: Tensor) -> int:
        self.operands.append((side, matrix))
        self.versions.append(version_of(matrix))
        return self.step("operand", len(self.operands) - 1)

    def read_wide(self, operand: Operand) -> int:
        matrix = operand.tensor
        require(matrix.ndim == 2 and operand.axis == 0 and matrix.is_floating_point())
        step = self.read(operand.side, matrix)
        require((matrix.shape[1], matrix.dtype) == (self.like.shape[1], self.like.dtype))
        return step

    def of(self, value: Any) -> int:
        if isinstance(value, Symbol):
            require(value.formula is self)
            return value.step()
        if isinstance(value, (int, float)):
            return self.step("number", number=value)
        require(is_dense(value) and value.is_cpu and value.ndim <= 2)
        require(torch.result_type(value, self.like) == self.like.dtype)
        if value.shape == (self.num_edges, 1):
            return self.read(EDGE, watchable(value))
        require(value.shape[:-1] in ((), (1,)) and value.numel() in (1, self.like.shape[1]))
        return self.read(DST, watchable(value).reshape(1, -1))

    def arithmetic(self, a: Any, b: Any, *, name: str, is_reflected: bool = False) -> int:
        first, second = (b, a) if is_reflected else (a, b)
        return self.step(name, self.of(first), self.of(second))

    def function(self, x: Any, *, name: str) -> int:
        return self.step(name, self.of(x))

    def negative(self, x: Any) -> int:
        return self.arithmetic(x, -1, name="mul")

    def power(self, x: Any, exponent: Any = 2) -> int:
        require(isinstance(exponent, (int, float)) and exponent == 2)
        return self.arithmetic(x, x, name="mul")

    def relu(self, x: Any, inplace: bool = False) -> int:
        require(not inplace)
        return self.arithmetic(x, x, name="gate")

    def leaky_relu(self, x: Any, negative_slope: Any = 0.01, inplace: bool = False) -> int:
        require(not inplace and isinstance(negative_slope, (int, float)))
        return self.step("leaky_gate", self.of(x), self.of(x), negative_slope)

    def silu(self, x: Any, inplace: bool = False) -> int:
        require(not inplace)
        return self.step("mul", self.of(x), self.function(x, name="sigmoid"))

    def aggregate(self, edges: Any, reduce: str) -> Tensor:
        """16-bit operands are widened, and so only the result is rounded."""
        dtype = torch.promote_types(self.like.dtype, torch.float32)
        inputs = [
            (matrix if side == EDGE else editable(matrix))
            .to(dtype)
            .expand(edges._sizes[1] if side == DST else -1, -1)
            for side, matrix in self.operands
        ]
        options = [SIDES[side] for side, _ in self.operands], self.steps, reduce
        return _torch.run("formula", [edges], options, inputs)[0].to(self.like.dtype)


def arithmetic(name: str, is_reflected: bool = False) -> Callable[..., int]:
    return partial(Formula.arithmetic, name=name, is_reflected=is_reflected)


# How to write a function down, and torch's spellings of it.
SPELLINGS: list[tuple[Callable[..., int], tuple[Any, ...]]] = [
    (arithmetic("add"), (torch.add, Tensor.add, Tensor.__add__, Tensor.__radd__)),
    (arithmetic("sub"), (torch.sub, Tensor.sub, Tensor.__sub__)),
    (arithmetic("mul"), (torch.mul, Tensor.mul, Tensor.__mul__, Tensor.__rmul__)),
    (arithmetic("div"), (torch.div, Tensor.div, Tensor.__truediv__)),
    (arithmetic("sub", is_reflected=True), (Tensor.__rsub__,)),
    (arithmetic("div", is_reflected=True), (Tensor.__rtruediv__,)),
    (partial(Formula.function, name="sigmoid"), (torch.sigmoid, Tensor.sigmoid)),
    (partial(Formula.function, name="tanh"), (torch.tanh, Tensor.tanh)),
    (Formula.negative, (torch.neg, Tensor.neg, Tensor.__neg__)),
    (Formula.power, (torch.pow, Tensor.pow, Tensor.__pow__, torch.square, Tensor.square)),
    (Formula.relu, (torch.relu, Tensor.relu, functional.relu)),
    (Formula.leaky_relu, (functional.leaky_relu,)),
    (Formula.silu, (functional.silu,)),
]
WRITERS = {spelling: write for write, spellings in SPELLINGS for spelling in spellings}


class Symbol(Hollow):
    formula: Formula
    #: An argument becomes an operand only when it is used.
    step: Callable[[], int]

    @staticmethod
    def of(formula: Formula, shape: Any, like: Tensor, step: Callable[[], int]) -> "Symbol":
        needs_grad = formula.is_recorded and like.is_floating_point()
        symbol = Symbol.of_shape(shape, like, needs_grad)
        symbol.formula, symbol.step = formula, step
        return symbol

    @classmethod
    def answer(cls, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        symbols = [value for value in args if isinstance(value, Symbol)]
        require(func in WRITERS and bool(symbols) and len(args) <= 2)
        require(kwargs.keys() <= {"inplace", "negative_slope"})
        formula = symbols[0].formula
        require(torch.is_grad_enabled() == formula.is_recorded)
        symbols[0].step()
        step = WRITERS[func](formula, *args, **kwargs)
        return Symbol.of(formula, symbols[0].shape, formula.like, lambda: step)


def as_formula(layer: Any, call: MessageCall) -> Formula | None:
    """Calls the message of a snapshot once. If it has another form: None."""
    return attempt(call.device, partial(symbolic_call, layer, call))


def symbolic_call(layer: Any, call: MessageCall) -> Formula:
    formula, twin = Formula(call.num_edges), snapshot(layer)
    arguments = dict(call.constants)
    for name, o in call.operands.items():
        if o.width == 1:
            arguments[name] = call.gathered(o)
        else:
            shape = (*o.tensor.shape[: o.axis], call.num_edges, *o.tensor.shape[o.axis + 1 :])
            step = cache(partial(formula.read_wide, o))
            arguments[name] = Symbol.of(formula, shape, o.tensor, step)
    result = twin.message(**arguments)
    require(isinstance(result, Symbol) and not has_changed(twin, layer))
    del formula.steps[formula.of(result) + 1 :]
    require(formula.versions == [version_of(matrix) for _, matrix in formula.operands])
    require(call.node_dim in (0, -2) and formula.like.shape[1] > 0)
    return formula
