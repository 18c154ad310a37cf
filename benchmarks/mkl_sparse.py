"""The MKL routines behind torch's sparse products, called directly from torch's own copy of MKL.

That is MKL at its best. torch copies a sparse product twice, has no way to sort it, and never frees
MKL's own copy, so each of its calls pays for fresh pages.
"""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

ZERO_BASED = 0
NOT_TRANSPOSED, TRANSPOSED = 10, 11
ROW_MAJOR, COLUMN_MAJOR = 101, 102
ROUTINES = ("spmm", "order", "destroy", "s_create_csr", "s_export_csr")


@cache
def library() -> ctypes.CDLL:
    import torch

    return ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"))


def is_available() -> bool:
    return all(hasattr(library(), f"mkl_sparse_{name}") for name in ROUTINES)


def call(routine: str, *arguments: Any) -> None:
    if status := getattr(library(), f"mkl_sparse_{routine}")(*arguments):
        raise RuntimeError(f"mkl_sparse_{routine} failed with status {status}")


class Description(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("mode", ctypes.c_int), ("diagonal", ctypes.c_int))


GENERAL = Description(20, 0, 0)


class Matrix:
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.letter = "s" if dtype == np.float32 else "d"
        self.handle = ctypes.c_void_p()
        self.arrays: tuple[Any, ...] = ()

    def __del__(self) -> None:
        call("destroy", self.handle)

    @staticmethod
    def from_scipy(a: Any) -> "Matrix":
        """Reads a CSR matrix with 32-bit indices in place."""
        matrix = Matrix(a.dtype)
        matrix.arrays = a.indptr, a.indptr[1:], a.indices, a.data
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in matrix.arrays)
        handle = ctypes.byref(matrix.handle)
        call(f"{matrix.letter}_create_csr", handle, ZERO_BASED, *a.shape, *pointers)
        return matrix

    def multiply(self, other: "Matrix", ordered: bool) -> "Matrix":
        product = Matrix(self.dtype)
        call("spmm", NOT_TRANSPOSED, self.handle, other.handle, ctypes.byref(product.handle))
        if ordered:
            call("order", product.handle)
        return product

    def optimize(self, transposed: bool, by_columns: bool, width: int) -> "Matrix":
        """Prepares for many calls of `update`."""
        operation = TRANSPOSED if transposed else NOT_TRANSPOSED
        layout = COLUMN_MAJOR if by_columns else ROW_MAJOR
        call("set_mm_hint", self.handle, operation, GENERAL, layout, width, 10_000)
        call("optimize", self.handle)
        return self

    def update(self, transposed: bool, alpha: float, b: Any, beta: float, c: Any) -> Any:
        """c = alpha op(self) b + beta c, for torch tensors that have one order of memory."""
        number = ctypes.c_float if self.letter == "s" else ctypes.c_double
        call(
            f"{self.letter}_mm",
            TRANSPOSED if transposed else NOT_TRANSPOSED,
            number(alpha),
            self.handle,
            GENERAL,
            ROW_MAJOR if b.is_contiguous() else COLUMN_MAJOR,
            ctypes.c_void_p(b.data_ptr()),
            b.shape[1],
            max(b.stride()),
            number(beta),
            ctypes.c_void_p(c.data_ptr()),
            max(c.stride()),
        )
        return c

    def view_in_scipy(self) -> Any:
        base, rows, cols = (ctypes.c_int() for _ in range(3))
        begin, end, src = (ctypes.POINTER(ctypes.c_int)() for _ in range(3))
        values = ctypes.POINTER(ctypes.c_float if self.letter == "s" else ctypes.c_double)()
        outputs = map(ctypes.byref, (base, rows, cols, begin, end, src, values))
        call(f"{self.letter}_export_csr", self.handle, *outputs)
        view = np.ctypeslib.as_array
        offsets = np.append(view(begin, [rows.value]), np.int32(end[rows.value - 1]))
        size = [int(offsets[-1])]
        parts = view(values, size), view(src, size), offsets
        return scipy.sparse.csr_array(parts, (rows.value, cols.value))
