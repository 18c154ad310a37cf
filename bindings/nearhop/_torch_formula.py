"""Writes down a message that is a formula of each element, which the engine runs in one kernel.

The message is given Symbols, which note what is done to them. Other tensors become operands where
they meet a Symbol.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from . import _torch
from ._torch_hollow import Hollow, require, version_of, watchable

SIDES = "src", "dst", "edge"
SRC, DST, EDGE = range(3)


class Formula:
    """Its methods return the number of a step; see ops/formula/formula.h."""

    def __init__(self, num_edges: int) -> None:
        self.num_edges, self.is_recorded = num_edges, torch.is_grad_enabled()
        self.operands: list[tuple[int, Tensor]] = []
        self.versions: list[int] = []
        self.steps: list[tuple[str, int, int, float]] = []
        self.widths: list[int] = []

    @property
    def like(self) -> Tensor:
        """The first operand that is not a single column, or else the first."""
        return min((matrix for _, matrix in self.operands), key=lambda m: m.shape[1] == 1)

    def end_at(self, result: "Symbol") -> None:
        del self.steps[self.of(result) + 1 :]
        require(self.versions == [version_of(matrix) for _, matrix in self.operands])
        # The kernel's result is as wide as any operand, even one that the message has dropped.
        require(self.widths[len(self.steps) - 1] == self.like.shape[1] > 0)

    def step(self, name: str, a: int = 0, b: int | None = None, number: float = 0.0) -> int:
        if name == "operand":
            width = self.operands[a][1].shape[1]
        else:
            width = 1 if name == "number" else max(self.widths[i] for i in (a, b) if i is not None)
        self.widths.append(width)
        self.steps.append((name, a, b or 0, float(number)))
        return len(self.steps) - 1

    def read(self, side: int, matrix: Tensor) -> int:
        self.operands.append((side, matrix))
        self.versions.append(version_of(matrix))
        return self.step("operand", len(self.operands) - 1)

    def read_argument(self, side: int, matrix: Tensor) -> int:
        require(matrix.ndim == 2 and matrix.is_floating_point())
        step = self.read(side, matrix)
        require(matrix.shape[1] in (1, self.like.shape[1]))
        require(matrix.dtype == self.operands[0][1].dtype)
        return step

    def of(self, value: Any) -> int:
        if isinstance(value, Symbol):
            require(value.formula is self)
            return value.step()
        if isinstance(value, (int, float)):
            return self.step("number", number=value)
        require(type(value) in (Tensor, torch.nn.Parameter) and value.layout == torch.strided)
        require(value.is_cpu and value.ndim <= 2)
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
            matrix.to(dtype).expand(edges._sizes[1] if side == DST else -1, -1)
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

    @classmethod
    def of(cls, formula: Formula, shape: Any, like: Tensor, step: Callable[[], int]) -> "Symbol":
        needs_grad = formula.is_recorded and like.is_floating_point()
        symbol = cls.of_shape(shape, like, needs_grad)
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
        with torch._C.DisableTorchFunctionSubclass():
            shape = symbols[0].shape
        return cls.of(formula, shape, formula.like, lambda: step)
