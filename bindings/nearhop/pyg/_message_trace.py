"""Follows a few edges through the torch operators of ``message()``, to see that none mixes them.

The number of edges is a prime that divides no other size, so a tensor's shape shows which of its
axes runs over them. An operator that is not known to keep them apart is taken to mix them.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# Operators by name, less any final underscore. These keep the order of the elements.
RESHAPES = {"view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze"}
# Every element of the result is made in the same way, whatever its size.
FILLS = {
    *("empty", "zeros", "ones", "full", "rand", "randn"),
    *("new_empty", "new_zeros", "new_ones", "new_full"),
}
# These, and those with torch's pointwise tag, keep the edges apart if their axis survives.
AXIS_KEEPING = {
    *(
        "detach",
        "alias",
        "_to_copy",
        "copy",
        "fill",
        "zero",
        "masked_fill",
        "where",
        "floor_divide",
    ),
    *("empty_like", "zeros_like", "ones_like", "full_like", "rand_like", "randn_like"),
    *("bernoulli", "uniform", "normal", "native_dropout", "_prelu_kernel", "log_sigmoid_forward"),
    *("gelu", "elu", "celu", "leaky_relu", "softplus", "mish", "silu", "hardtanh", "hardswish"),
    *("hardsigmoid", "threshold", "t", "transpose", "permute", "expand", "repeat", "stack"),
    *("mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "embedding", "index"),
    *("native_layer_norm", "native_batch_norm", "_native_batch_norm_legit_no_training"),
}
# These work along `dim`, which must be another axis.
ALONG_DIM = {
    *("cat", "slice", "select", "split", "split_with_sizes", "unbind", "index_select", "gather"),
    *("sum", "mean", "prod", "amax", "amin", "max", "min", "argmax", "argmin", "any", "all"),
    *("var", "std", "linalg_vector_norm", "logsumexp", "linalg_cross", "cumsum", "glu"),
    *("_softmax", "_log_softmax", "sort", "topk"),
}


class HasEffects(BaseException):
    """Stops an operator that would change something that is not the trial's own."""


def argument(func: Any, args: Any, kwargs: Any, name: str) -> Any:
    for position, declared in enumerate(func._schema.arguments):
        if declared.name == name:
            given = args[position] if position < len(args) else declared.default_value
            return kwargs.get(name, given)
    return None


def memory_of(tensor: Tensor) -> Any:
    """Equal for all views of one memory, which it does not keep alive."""
    return StorageWeakRef(tensor.untyped_storage())  # type: ignore[no-untyped-call]


def tensors_in(*values: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class EdgeTrace(TorchDispatchMode):
    def __init__(self, num_edges: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.num_edges = num_edges
        #: The first operator that may mix edges.
        self.mixer: str | None = None
        #: The numbers that went into the arithmetic. They must not depend on the number of edges.
        self.numbers: list[str] = []
        #: The most elements that any result had for each edge.
        self.width = 0
        #: Whether a slice of columns would not do for an argument: something is edited or reshaped.
        self.needs_copies = False
        # By id: a tensor, and how many consecutive entries of its edge axis belong to one edge.
        self.followed: dict[int, tuple[Tensor, int]] = {}
        self.own: set[Any] = set()

    def follow(self, tensor: Tensor, is_own: bool) -> None:
        self.followed[id(tensor)] = tensor, 1
        if is_own:
            self.own.add(memory_of(tensor))

    def axes_of(self, tensor: Tensor) -> list[int]:
        return [i for i, size in enumerate(tensor.shape) if size and size % self.num_edges == 0]

    def is_kept(self) -> bool:
        """Forgets the tensors, and says whether anyone else still holds one with rows of edges."""
        memory = {memory_of(t) for t, _ in self.followed.values()}
        self.followed.clear()
        return not all(reference.expired() for reference in memory & self.own)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__.removesuffix("_")
        self.refuse_effects(name, func, args, kwargs)
        self.needs_copies |= name == "view" or func._schema.is_mutable
        result = func(*args, **kwargs)
        inputs, outputs = tensors_in(args, kwargs), tensors_in(result)
        if not any(returned.alias_info for returned in func._schema.returns):
            self.own.update(memory_of(output) for output in outputs)
        if name == "lift_fresh":
            self.numbers.append(repr(result.tolist()))
        elif name not in RESHAPES:
            self.numbers += [repr(v) for v in (*args, *kwargs.values()) if type(v) in (int, float)]
        if self.mixer is None and not self.keeps_apart(name, func, args, kwargs, inputs, outputs):
            self.mixer = name
        return result

    def refuse_effects(self, name: str, func: Any, args: Any, kwargs: Any) -> None:
        if "batch_norm" in name and argument(func, args, kwargs, "training"):
            raise HasEffects("message() normalises over the edges")
        if kwargs.get("generator") is not None:
            raise HasEffects("message() has a random generator of its own")
        for declared in func._schema.arguments:
            if declared.alias_info is not None and declared.alias_info.is_write:
                for tensor in tensors_in(argument(func, args, kwargs, declared.name)):
                    if memory_of(tensor) not in self.own:
                        raise HasEffects("message() changes a tensor in place, as batch norm does")

    def keeps_apart(
        self,
        name: str,
        func: Any,
        args: Any,
        kwargs: Any,
        inputs: list[Tensor],
        outputs: list[Tensor],
    ) -> bool:
        followed = [tensor for tensor in inputs if id(tensor) in self.followed]
        if any(self.axes_of(tensor) for tensor in inputs if id(tensor) not in self.followed):
            return False
        runs = {self.followed[id(tensor)][1] for tensor in followed}
        length = self.num_edges
        if name in FILLS or (name in ("expand", "repeat") and not followed):
            if not self.axes_of(outputs[0]):
                return True
            runs = {1}
        elif not followed:
            return not any(map(self.axes_of, outputs))
        elif not self.is_known(name, func, args, kwargs, followed):
            return False
        else:
            length = followed[0].shape[self.axes_of(followed[0])[0]]
        outputs = [output for output in outputs if output.numel() > 0]
        if len(runs) != 1 or not outputs or any(len(self.axes_of(t)) != 1 for t in outputs):
            return False
        (run,) = runs
        for output in outputs:
            (axis,) = self.axes_of(output)
            if name in RESHAPES:
                (before,) = self.axes_of(followed[0])
                together = run * math.prod(followed[0].shape[before + 1 :])
                run, rest = divmod(together, math.prod(output.shape[axis + 1 :]))
                if rest != 0 or output.shape[axis] % (run * self.num_edges) != 0:
                    return False
            elif output.shape[axis] != length:
                return False
            self.followed[id(output)] = output, run
            self.width = max(self.width, output.numel() // self.num_edges)
        return True

    def is_known(
        self, name: str, func: Any, args: Any, kwargs: Any, followed: list[Tensor]
    ) -> bool:
        first = tensors_in(args)[0]
        axes = self.axes_of(first)
        if name == "index":
            # A mask selects edges, and so does an index along their axis.
            is_mask = any(t.dtype in (torch.bool, torch.uint8) for t in tensors_in(args[1]))
            indexed = [axis for axis, index in enumerate(args[1]) if index is not None]
            return not is_mask and not set(axes) & set(indexed)
        if name == "embedding":
            # It scales by frequencies in the block, or gives a sparse gradient.
            return not axes and not any(args[3:])
        if name in RESHAPES or name in AXIS_KEEPING or torch.Tag.pointwise in func.tags:
            return True
        if name not in ALONG_DIM or (name == "gather" and not axes):
            return False
        dims = tree_leaves(argument(func, args, kwargs, "dim"))
        if name == "slice" and (argument(func, args, kwargs, "end") or 0) > 2**62:
            return True  # As x[:]. Any other start or step loses the axis.
        along = followed if name == "cat" else [first]
        return None not in dims and not any(
            dim % tensor.ndim in self.axes_of(tensor) for tensor in along for dim in dims
        )
