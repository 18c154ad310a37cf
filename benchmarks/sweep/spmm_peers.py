"""The other libraries' ways to aggregate over a graph that is given as a list of edges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from sweep.calls import Caller, through_torch
from sweep.feature import Call, Case, Methods

# With more values than this in its messages, a scatter is far behind a sparse product even at a
# first call, and so is SciPy's one thread.
MOST_SCATTERED = 1e7


def rounded_to_int8(x: Any) -> Any:
    step = np.abs(x).max(0) / np.float32(127)
    return np.rint(x / step).astype(np.int8) * step


@dataclass(frozen=True)
class Kind:
    reduce: str = "sum"
    weight: str = "none"  # or a "number" or a "vector" for each edge, given at the call
    dtype: str = "float32"

    def operands(self, case: Case) -> list[Any]:
        """No peer reads int8, so they are given what it stands for."""
        inputs = case.inputs
        x = inputs.values(0, inputs.num_nodes, case.width)
        if self.weight == "none":
            return [rounded_to_int8(x) if self.dtype == "int8" else x]
        return [x, inputs.values(1, inputs.num_edges, *[case.width] * (self.weight == "vector"))]

    def through_torch(self, case: Case, arrays: Sequence[Any] = ()) -> Caller:
        arrays = arrays or self.operands(case)
        return through_torch(case, arrays, arrays[0].shape, self.dtype == "bfloat16")


def is_small(case: Case) -> bool:
    return case.inputs.num_edges * case.width <= MOST_SCATTERED


def for_dgl(kind: Kind, case: Case) -> Methods:
    import dgl
    import torch

    src, dst = torch.tensor(case.inputs.edge_index).int()
    caller = kind.through_torch(case)
    # Held to AVX2, libxsmm fails to make these kernels.
    dgl.use_libxsmm(not case.avx2 or (kind.reduce in ("sum", "mean") and kind.dtype != "bfloat16"))
    message = "copy_u" if kind.weight == "none" else "u_mul_e"

    def prepare() -> Call:
        g = dgl.graph((src, dst), num_nodes=case.inputs.num_nodes)
        return caller(partial(getattr(dgl.ops, f"{message}_{kind.reduce}"), g))

    return {"DGL": prepare}


@cache
def product_with_kept_transpose() -> Any:
    """torch's own gradient would transpose the matrix at each call."""
    import torch

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Any, weight: Any, matrix: Any, multiply: Any) -> Any:
            ctx.save_for_backward(x, weight)
            ctx.matrix, ctx.multiply = matrix, multiply
            return multiply(matrix.by_dst(weight), x)

        @staticmethod
        def backward(ctx: Any, grad: Any) -> Any:
            x, weight = ctx.saved_tensors
            a = ctx.matrix.by_src(weight)
            of_weight = None
            if weight is not None:
                of_weight = torch.sparse.sampled_addmm(a, x, grad.T, beta=0).values()
            return ctx.multiply(a, grad), of_weight, None, None

    return Product.apply


class TorchMatrix:
    """The edges come sorted by source, so the transpose needs no sort."""

    def __init__(self, kind: Kind, src: Any, dst: Any, size: int, transposes: bool) -> None:
        import torch

        def csr(rows: Any, cols: Any, values: Any) -> Any:
            offsets = torch._convert_indices_from_coo_to_csr(rows, size, out_int32=True)
            return torch.sparse_csr_tensor(offsets, cols, values, (size, size))

        values = torch.ones(len(src), dtype=torch.bfloat16 if kind.dtype == "bfloat16" else None)
        if kind.reduce == "mean":
            values /= torch.bincount(dst)[dst]
        rows, self.order = dst.sort(stable=True)
        is_uniform = kind.reduce != "mean" and kind.weight == "none"
        self.a = csr(rows, src[self.order], values if is_uniform else values[self.order])
        self.transpose = csr(src, dst, values) if transposes else None

    def by_dst(self, weight: Any) -> Any:
        import torch

        if weight is not None:
            torch.index_select(weight, 0, self.order, out=self.a.values())
        return self.a

    def by_src(self, weight: Any) -> Any:
        assert self.transpose is not None
        if weight is not None:
            self.transpose.values().copy_(weight)
        return self.transpose


def messages_of(src: Any, x: Any, weight: Any) -> Any:
    rows = x.index_select(0, src)
    return rows if weight is None else rows * weight.view(len(src), -1)


def for_torch(kind: Kind, case: Case) -> Methods:
    import torch
    from torch_geometric.utils import scatter

    # Sorting the edges alone takes torch longer than DGL's first call.
    if case.graph == "large":
        return {}
    size, caller = case.inputs.num_nodes, kind.through_torch(case)
    src, dst = torch.tensor(case.inputs.edge_index)
    ends = src.int(), dst.int()
    is_extreme = kind.reduce in ("max", "min")

    def prepare(multiply: Callable[[Any, Any], Any]) -> Call:
        matrix = TorchMatrix(kind, *ends, size, case.backward and not is_extreme)
        if is_extreme or not case.backward:
            return caller(lambda x, weight=None: multiply(matrix.by_dst(weight), x))
        product = product_with_kept_transpose()
        return caller(lambda x, weight=None: product(x, weight, matrix, multiply))

    def by_scatter(x: Any, weight: Any = None) -> Any:
        return scatter(messages_of(src, x, weight), dst, 0, size, kind.reduce)

    methods: Methods = {}
    if kind.weight != "vector":
        reduce = f"a{kind.reduce}" if is_extreme else "sum"
        methods["torch reduce"] = partial(prepare, partial(torch.sparse.mm, reduce=reduce))
        if not is_extreme and kind.dtype != "bfloat16":
            methods["torch MKL"] = partial(prepare, torch.matmul)
    # A scatter of bfloat16 keeps its sums in that type, which is another result.
    if is_small(case) and kind.dtype != "bfloat16":
        methods["PyG scatter"] = lambda: caller(by_scatter)
    return methods


def for_pyg_lib(kind: Kind, case: Case) -> Methods:
    import torch
    import torch_scatter
    import torch_sparse

    if not is_small(case) or kind.dtype == "bfloat16":
        return {}
    size, caller = case.inputs.num_nodes, kind.through_torch(case)
    src, dst = torch.tensor(case.inputs.edge_index)

    def by_scatter(x: Any, weight: Any = None) -> Any:
        messages = messages_of(src, x, weight)
        return torch_scatter.scatter(messages, dst, 0, dim_size=size, reduce=kind.reduce)

    def prepare() -> Call:
        rows, order = dst.sort(stable=True)
        a = torch_sparse.SparseTensor(
            rows, None, src[order], None, (size, size), is_sorted=True, trust_data=True
        )

        def multiply(x: Any, weight: Any = None) -> Any:
            matrix = a if weight is None else a.set_value_(weight.index_select(0, order), "csr")
            return torch_sparse.matmul(matrix, x, kind.reduce)

        return caller(multiply)

    methods: Methods = {"torch_scatter": lambda: caller(by_scatter)}
    return methods if kind.weight == "vector" else methods | {"torch_sparse": prepare}


def for_scipy(kind: Kind, case: Case) -> Methods:
    import scipy.sparse

    is_product = kind.reduce in ("sum", "mean") and kind.weight != "vector"
    if case.backward or not is_product or kind.dtype == "bfloat16" or not is_small(case):
        return {}
    src, dst = case.inputs.edge_index.astype(np.int32)
    shape = (case.inputs.num_nodes,) * 2
    x, *weight = kind.operands(case)

    def prepare(layout: str) -> Call:
        values = weight[0] if weight else np.ones(len(src), np.float32)
        if kind.reduce == "mean":
            values = values / np.bincount(dst).astype(np.float32)[dst]
        a = scipy.sparse.coo_array((values, (dst, src)), shape).asformat(layout)
        return lambda: a @ x

    # The edges are in the order of CSC, so only CSR would have to rearrange weights at each call.
    layouts = ("coo", "csc") if weight else ("coo", "csr")
    return {f"SciPy {layout}": partial(prepare, layout) for layout in layouts}


METHODS = {"torch": for_torch, "pyg_lib": for_pyg_lib, "dgl": for_dgl, "scipy": for_scipy}
