"""Compares a layer on our MessagePassing with itself on PyG's, and notes the path it takes."""

import copy

import torch
from torch.nn import Linear
from torch_geometric import nn

from nearhop import _torch_formula
from nearhop.pyg import (
    MessagePassing,
    _message_blocks,
    _message_linear,
    _message_passing,
)

NODES, EDGES, WIDTH = 50, 700, 8


def noted_paths(monkeypatch):
    """Lets a small graph take our paths, in blocks of 256 edges, and lists those that are taken."""
    taken = []
    for name in ("FEWEST_FOR_SPMM", "FEWEST_FOR_LINEARS", "FEWEST_FOR_BLOCKS"):
        monkeypatch.setattr(_message_passing, name, 0)
    monkeypatch.setattr(_message_blocks, "BLOCK_ELEMENTS", 0)
    monkeypatch.setattr(_message_linear, "LEAST_WIDTH", WIDTH)
    for name, path in (("spmm", "spmm"), ("in_blocks", "blocks")):
        function = getattr(_message_passing, name)

        def noting(*arguments, path=path, function=function, **keywords):
            result = function(*arguments, **keywords)
            taken.append("linears" if path == "blocks" and arguments[2] else path)
            return result

        monkeypatch.setattr(_message_passing, name, noting)
    aggregate = _torch_formula.Formula.aggregate
    monkeypatch.setattr(
        _torch_formula.Formula,
        "aggregate",
        lambda *given: taken.append("formula") or aggregate(*given),
    )
    torch.manual_seed(0)
    return taken


def random_edges(num_src=NODES, num_dst=NODES):
    """A multigraph with loops, a hub of more than a block, and an isolated last node."""
    edges = torch.stack([torch.randint(n - 1, (EDGES,)) for n in (num_src, num_dst)])
    edges[1, torch.randperm(EDGES)[:300]] = 2
    return edges


def values(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


REBASED = {}


def rebased(layer):
    """A copy, as if its class had been written on our base class."""
    cls = type(layer)
    if cls not in REBASED:
        REBASED[cls] = type(f"Our{cls.__name__}", (MessagePassing, cls), {"__module__": __name__})
    twin = copy.deepcopy(layer)
    twin.__class__ = REBASED[cls]
    vars(twin).pop("propagate", None)
    twin._set_jittable_templates()
    return twin


def results(layer, arguments):
    torch.manual_seed(1)
    out = layer(*arguments)
    given = torch.utils._pytree.tree_leaves(arguments)
    leaves = [t for t in (*given, *layer.parameters()) if getattr(t, "requires_grad", False)]
    direction = torch.arange(out.numel()).view_as(out).cos().to(out.dtype)
    grads = torch.autograd.grad(out, leaves, direction, materialize_grads=True)
    return out, grads, list(layer.buffers())


def check(layer, arguments, expected, paths):
    """`expected` is our path, or some words of the reason for PyG's."""
    ours = rebased(layer.double())
    for _ in range(2):  # the second time with what it has learnt
        torch.testing.assert_close(results(ours, arguments), results(layer, arguments))
    if expected in ("spmm", "formula", "blocks", "linears"):
        assert (ours.fallback_reason, set(paths)) == (None, {expected})
    else:
        assert expected in (ours.fallback_reason or "")
        assert not paths
    return ours


class Anything(nn.MessagePassing):
    """Its message is a function of the layer and of all that a message can be given."""

    def __init__(self, function, **options):
        super().__init__(**options)
        self.function = function
        self.lin, self.table = Linear(WIDTH, WIDTH), torch.nn.Embedding(3, WIDTH)
        self.wide = Linear(2 * WIDTH + 3, WIDTH)
        self.gain = torch.nn.Parameter(torch.randn(WIDTH))
        self.register_buffer("seen", torch.zeros(()))
        self.step = 1

    def forward(self, x, edge_index, s, w):
        self.per_edge = w
        flag, kind = s > 0, (w * 100).long() % 3
        out = self.propagate(edge_index, x=x, s=s, flag=flag, w=w, kind=kind, all=x, power=2)
        del self.per_edge
        return out

    def message(self, x_j, x_i, s_j, s_i, flag_j, w, kind, all, power, index, size_i):
        return self.function(self, Arguments(locals()))

    def update(self, aggregated, s):
        return aggregated + s


class Arguments:
    def __init__(self, named):
        vars(self).update(named)


def plain():
    return values(NODES, WIDTH), random_edges()


def weighted():
    return *plain(), torch.rand(EDGES, dtype=torch.float64, requires_grad=True)


def anything():
    return *plain(), values(NODES, 1), weighted()[2]


def gate(layer, a):
    return torch.sigmoid(a.x_i + a.x_j) * a.x_j
