"""Turns a function of arrays into a case's call: forward alone, or with its gradients."""

from collections.abc import Callable, Sequence
from typing import Any

from sweep.feature import Call, Case

# The number of the operand that is the gradient of the result.
GRADIENT = 9

# Takes the function once the graph is prepared, so that no first call counts making the operands.
Caller = Callable[[Callable[..., Any]], Call]


def through_torch(
    case: Case, arrays: Sequence[Any], result_shape: Sequence[int], bfloat16: bool = False
) -> Caller:
    import torch

    dtype = torch.bfloat16 if bfloat16 else None
    leaves = [torch.tensor(array, dtype=dtype, requires_grad=case.backward) for array in arrays]
    if not case.backward:
        return lambda forward: lambda: forward(*leaves)
    grad = torch.tensor(case.inputs.values(GRADIENT, *result_shape), dtype=dtype)

    def step(forward: Callable[..., Any]) -> tuple[Any, ...]:
        out = forward(*leaves)
        return out.detach(), *torch.autograd.grad(out, leaves, grad.view(out.shape))

    return lambda forward: lambda: step(forward)


def through_numpy(case: Case, arrays: Sequence[Any], result_shape: Sequence[int]) -> Caller:
    """Python without torch, where gradients come from the engine's own tensors."""
    import nearhop as nh

    if not case.backward:
        return lambda forward: lambda: forward(*arrays)
    leaves = [nh.Tensor(array, requires_grad=True) for array in arrays]
    grad = nh.Tensor(case.inputs.values(GRADIENT, *result_shape))

    def step(forward: Callable[..., Any]) -> tuple[Any, ...]:
        for leaf in leaves:
            leaf.zero_grad()
        out = forward(*leaves)
        out.backward(grad)
        return out.detach(), *(leaf.grad for leaf in leaves)

    return lambda forward: lambda: step(forward)
