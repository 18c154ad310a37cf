"""The calls on torch's tensors."""

import pytest

import nearhop as nh
from nearhop import blas

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]
close = torch.testing.assert_close


def operands(dtype=torch.float64):
    torch.manual_seed(0)
    return torch.randn(5, 5, dtype=dtype) * (torch.rand(5, 5) < 0.5), torch.randn(5, 5, dtype=dtype)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex64, torch.bfloat16], ids=str)
def test_each_call_returns_the_kind_that_it_was_given(layout, dtype):
    dense, b = operands(dtype)
    a = dense.to_sparse(layout=layout)
    close(blas.spmm(a, b.mH, trans_a="C"), dense.mH @ b.mH)
    close(blas.spmm_coo(a, b.T), dense @ b.T)
    square = blas.spgemm(a, a)
    assert square.layout == layout
    close(square.to_dense(), dense @ dense)
    assert blas.sddmm(b, b, a) is a
    close(a.to_dense(), (b @ b) * (dense != 0))


def test_unmerged_entries_multiply_as_in_torch():
    a = torch.sparse_coo_tensor([[1, 0, 1, 1], [0, 1, 0, 1]], [1.0, 2, 3, 4], check_invariants=True)
    found = blas.spgemm(a, a)
    assert found.is_coalesced()
    close(found, torch.sparse.mm(a, a).coalesce())


def test_16_bit_operands_may_give_float32():
    dense, b = operands(torch.bfloat16)
    close(blas.spmm(dense.to_sparse_csr(), b, dtype=torch.float32), dense.float() @ b.float())


def test_scalars_may_be_tensors_and_results_any_view():
    dense, b = operands(torch.complex128)
    for c in (b.clone(), b.clone().T, b.clone().conj(), b.repeat(1, 2)[:, ::2]):
        expected, version = 2j * dense @ b + 3 * c, c._version
        assert blas.spmm(dense.to_sparse_csr(), b, c, torch.tensor(2j), torch.tensor([3])) is c
        assert c._version > version
        close(c, expected)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_backward_pass_notices_that_a_result_was_written(layout):
    dense, b = operands()
    a, weight = dense.to_sparse(layout=layout), b.clone().requires_grad_()
    for saved, write in ((b, lambda: blas.spmm(a, dense, b)), (a, lambda: blas.sddmm(b, b, a))):
        loss = (saved @ weight).sum()
        write()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_tensor_that_needs_a_gradient_is_refused_unless_none_is_recorded(layout):
    dense, b = operands()
    given = {"a": dense.to_sparse(layout=layout), "b": b, "c": b.clone(), "alpha": torch.ones(())}
    for name, tensor in given.items():
        arguments = given | {name: tensor.detach().requires_grad_()}
        with pytest.raises(ValueError, match=f"{name} would get no gradient"):
            blas.spmm(**arguments)
        with torch.no_grad():
            close(blas.spmm(**arguments), dense @ b)


def test_a_compiled_function_may_make_a_call_and_a_traced_one_may_not():
    dense, b = operands()
    g = nh.Graph.from_torch_sparse(dense.to_sparse())

    def function(x):
        return blas.spmm(g, x + 1, x * 2, beta=1).sin()

    close(torch.compile(function, backend="eager")(b), (dense @ (b + 1) + 2 * b).sin())
    with pytest.raises(RuntimeError, match="cannot be traced"):
        torch.jit.trace(function, b)
