"""An accelerated model's own large dropouts and ReLUs."""

import pytest
import torch
import torch_geometric.nn as theirs
from accelerate_support import twins
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch_geometric.data import Data

from nearhop.pyg import _between_layers, accelerate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


class Dropping(torch.nn.Module):
    def __init__(self, run=lambda function, x: function(x)):
        super().__init__()
        self.conv, self.drop, self.run = theirs.LGConv(), torch.nn.Dropout(0.25), run

    def forward(self, data):
        return self.run(self.drop, data.x)


def large_data():
    return Data(x=torch.ones(_between_layers.MIN_ELEMENTS // 8, 8, requires_grad=True))


def seeded(model, data):
    torch.manual_seed(0)
    return model(data)


def test_a_large_dropout_runs_in_the_engine_and_is_its_own_gradient():
    (reference, model), data = twins(Dropping()), large_data()
    out = seeded(model, data)
    assert torch.equal(out, seeded(model, data))
    assert not torch.equal(out, seeded(reference, data))
    assert not torch.equal(out, model(data))
    assert out.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (out == 0).float().mean() == pytest.approx(0.25, abs=0.005)
    (grad,) = torch.autograd.grad(out.square().sum() / 2, data.x, create_graph=True)
    torch.testing.assert_close((grad, *torch.autograd.grad(grad.sum(), data.x)), (out * out,) * 2)
    assert model.eval()(data) is data.x


@pytest.mark.parametrize("relu", [functional.relu, torch.relu, torch.Tensor.relu, torch.nn.ReLU()])
def test_a_large_relu_is_torchs_in_the_engines_memory(relu):
    x = torch.randn_like(large_data().x)
    x[0, :3] = torch.tensor([0, torch.nan, -torch.inf])
    x.requires_grad_()

    def results(model):
        out = model(Data(x=x))
        (first,) = torch.autograd.grad(out, x, x.detach().cos(), retain_graph=True)
        (grad,) = torch.autograd.grad(out.pow(3).sum(), x, create_graph=True)
        return out, first, grad, *torch.autograd.grad(grad.sum(), x)

    expected, found = map(results, twins(Dropping(lambda _, x: relu(x))))
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
    assert not any(tensor.untyped_storage().resizable() for tensor in found[:2])


def test_small_dropouts_and_those_turned_off_keep_torchs_masks():
    (reference, model), small, large = twins(Dropping()), Data(x=torch.ones(9000, 2)), large_data()
    assert torch.equal(seeded(model, small), seeded(reference, small))
    assert torch.equal(seeded(accelerate(model, dropout=False), large), seeded(reference, large))


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize("part", ["inside", "whole", "both"])
def test_a_checkpointed_dropout_has_one_mask_in_both_passes(part, use_reentrant):
    def checkpointed(function, x):
        return checkpoint(function, x, use_reentrant=use_reentrant)

    model, x = accelerate(Dropping() if part == "whole" else Dropping(checkpointed)), large_data().x
    out = model(Data(x=x)) if part == "inside" else checkpointed(lambda x: model(Data(x=x)), x)
    out.sum().backward()
    assert torch.equal(x.grad, out)


def test_an_interrupted_model_leaves_torch_as_it_was():
    def interrupt(*_):
        raise KeyboardInterrupt

    data = large_data()
    expected = seeded(functional.dropout, data.x)
    with pytest.raises(KeyboardInterrupt):
        accelerate(Dropping(interrupt))(data)
    assert torch.equal(seeded(functional.dropout, data.x), expected)
    assert not torch.overrides.has_torch_function((data.x,))
