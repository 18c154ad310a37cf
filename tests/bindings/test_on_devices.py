"""The package of a build with a GPU back end, which NEARHOP_DEVICE names."""

import os
import pickle

import numpy as np
import pytest

import nearhop as nh
from nearhop import _core
from nearhop._foreign import lend

DEVICE = f"{os.environ.get('NEARHOP_DEVICE')}:0"
pytestmark = pytest.mark.skipif(DEVICE not in nh.devices(), reason="this build has no GPU to use")

RNG = np.random.default_rng(0)
SRC, DST = RNG.integers(9, size=(2, 30))
X, WEIGHT = RNG.normal(size=(9, 4)), RNG.uniform(1, 2, 30)


class Foreign:
    """Another library's array on the device, with only what the array API standard asks."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __array_namespace__(self):
        return self

    def from_dlpack(self, array):
        return Foreign(nh.Tensor(array))


def there(array):
    return Foreign(nh.Tensor(array).to(DEVICE))


def test_graphs_and_operators_stay_on_the_device_of_a_dlpack_array():
    g, on_cpu = (nh.Graph.from_edges(*map(move, (SRC, DST)), 9) for move in (there, np.array))
    out = nh.spmm(g, there(X), there(WEIGHT)).tensor
    assert {g.device, pickle.loads(pickle.dumps(g)).device, out.device} == {DEVICE}
    np.testing.assert_allclose(out.numpy(), nh.spmm(on_cpu, X, WEIGHT))
    with pytest.raises(ValueError, match=DEVICE):
        nh.spmm(on_cpu, there(X))


@pytest.mark.parametrize(
    ("name", "options", "inputs"),
    [
        ("gcn_conv", (True, True, False), (X, None, WEIGHT, X[:3], X[0, :3])),
        ("gcn2_conv", (True, True, 0.1, 0.5), (X, X, None, X[:4], None)),
        ("gin_sum", (False, False), (X, None, None, X[0, :1], X[:3], X[0, :3])),
    ],
)
def test_a_layer_runs_on_parameters_that_are_on_the_device(name, options, inputs):
    def results(device, move):
        graph = nh.Graph.from_edges(SRC, DST, 9).to(device)._handle
        host = None, 0, _core.Context(device, 0, None)
        arrays = [None if array is None else move(array) for array in inputs]
        call = getattr(_core, name)(graph, *options)
        tape, (out,), saved = call.record(
            list(map(lend, arrays)), [a is not None for a in arrays], host
        )
        out = _core.to_numpy(out)
        given = [lend(arrays[item]) if isinstance(item, int) else item for item in saved]
        grads = tape.backward(given, [lend(move(np.cos(out)))], host)
        return out, *[_core.to_numpy(grad) for grad in grads if grad is not None]

    for found, expected in zip(results(DEVICE, there), results("cpu", np.array), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_blas_writes_in_place_with_scalars_and_arrays_on_the_device():
    def move(array):
        return nh.Tensor(array).to(DEVICE)

    a, c = nh.blas.Sparse.coo((9, 9), *map(move, (DST + 1, SRC + 1, WEIGHT)), base=1), move(X)
    product = nh.spmm(nh.Graph.from_edges(SRC, DST, 9, WEIGHT), X)
    assert nh.blas.spmm(nh.blas.prepare(a), c, c, move(np.array(2.0)), -1) is c
    np.testing.assert_allclose(c.numpy(), 2 * product - X)
    np.testing.assert_allclose(nh.blas.spmm(a, there(X)).tensor.numpy(), product)
    nh.blas.sddmm(move(X), move(X), a, trans_b=True)
    np.testing.assert_allclose(a.values.numpy(), (X[DST] * X[SRC]).sum(1))
    assert nh.blas.spgemm(a, a).values.device == DEVICE
    with pytest.raises(ValueError, match=f"b is on cpu, but a is on {DEVICE}"):
        nh.blas.spmm(a, X)


@pytest.fixture(scope="module")
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("torch has no GPU")
    return torch


def test_inputs_written_on_a_side_stream_need_no_synchronisation(torch):
    edge_index = torch.tensor(np.stack([SRC, DST]), device="cuda")
    g, x = nh.Graph.from_edge_index(edge_index, 9), torch.tensor(X, device="cuda")
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        out = nh.spmm(g, late.copy_(x)).cpu()
    np.testing.assert_allclose(out, nh.spmm(g.to("cpu"), X))


@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv", "GATConv", "GATv2Conv", "TransformerConv"])
def test_pygs_layers_run_in_torchs_memory(torch, name):
    layer = getattr(pytest.importorskip("nearhop.pyg"), name)(4, 3).double()

    def results(device):
        x = torch.tensor(X, device=device, requires_grad=True)
        out = layer.to(device)(x, torch.tensor(np.stack([SRC, DST]), device=device))
        assert layer.fallback_reason is None
        return out, torch.autograd.grad(out.sin().sum(), [x, *layer.parameters()])

    found = results("cuda")
    assert found[0].untyped_storage().resizable()
    torch.testing.assert_close(found, results("cpu"), check_device=False)
