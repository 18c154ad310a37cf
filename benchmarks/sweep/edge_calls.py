"""Makes each library's methods from a function of its graph and a case's operands."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from sweep.calls import Caller, through_numpy, through_torch
from sweep.feature import WIDTHS, Call, Case, Feature, Methods

# On the others, at the largest width, storing edges x features takes seconds for each case.
FEW_EDGES = ("tiny", "molecules")

Shape = tuple[int, ...]
# Takes a library's graph, and then the operands.
Forward = Callable[..., Any]


def may_store_messages(case: Case) -> bool:
    """Whether a method that stores edges x features is tried."""
    return case.width < max(WIDTHS) or case.graph in FEW_EDGES


class StoringFeature(Feature):
    """One for which every peer stores edges x features."""

    def cases(self, folder: str, graph: str, avx2: bool) -> Iterator[Case]:
        return filter(may_store_messages, super().cases(folder, graph, avx2))


def operands(case: Case, shapes: Sequence[Shape]) -> tuple[list[Any], Shape]:
    """The last shape is the result's."""
    return [case.inputs.values(i, *shape) for i, shape in enumerate(shapes[:-1])], shapes[-1]


def method(caller: Caller, make_graph: Callable[[], Any], forward: Forward) -> Callable[[], Call]:
    return lambda: caller(partial(forward, make_graph()))


def nearhop_methods(
    case: Case, shapes: Sequence[Shape], forward: Forward, on_torch: Forward | None = None
) -> Methods:
    import nearhop as nh

    src, dst = case.inputs.edge_index
    make_graph = partial(nh.Graph.from_edges, src, dst, case.inputs.num_nodes)
    given = operands(case, shapes)
    return {
        "NumPy": method(through_numpy(case, *given), make_graph, forward),
        "torch": method(through_torch(case, *given), make_graph, on_torch or forward),
    }


def torch_methods(
    case: Case, shapes: Sequence[Shape], ways: Mapping[str, Callable[[Any], Forward]]
) -> Methods:
    """Each way prepares from an `edge_index`, and returns a function of the operands."""
    import torch

    edge_index = torch.tensor(case.inputs.edge_index)
    caller = through_torch(case, *operands(case, shapes))

    def prepare(way: Callable[[Any], Forward]) -> Call:
        return caller(way(edge_index))

    return {name: partial(prepare, way) for name, way in ways.items()}


def dgl_methods(case: Case, shapes: Sequence[Shape], ways: Mapping[str, Forward]) -> Methods:
    import dgl
    import torch

    src, dst = torch.tensor(case.inputs.edge_index).int()
    size = case.inputs.num_nodes
    make_graph = partial(dgl.graph, (src, dst), num_nodes=size, row_sorted=True, col_sorted=True)
    caller = through_torch(case, *operands(case, shapes))
    return {name: method(caller, make_graph, forward) for name, forward in ways.items()}
