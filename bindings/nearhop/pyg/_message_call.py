"""One call of a layer's ``message()``: its arguments, before any is gathered for each edge."""

import copy
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex

from .._torch import autocast_type
from .._torch_formula import DST, EDGE, SRC
from ._edges import Edges
from ._operands import INDEX_TYPES, can_use, is_dense, is_flipped
from ._paths import NotAccelerated

SIDES = {"_j": SRC, "_i": DST}


@dataclass(frozen=True)
class Operand:
    """A tensor with an entry along `axis` for each source, each destination or each edge."""

    tensor: Tensor
    side: int
    axis: int

    @property
    def width(self) -> int:
        return self.tensor.numel() // max(self.tensor.shape[self.axis], 1)


@dataclass(frozen=True)
class MessageCall:
    operands: dict[str, Operand]
    constants: dict[str, Any]
    src: Tensor
    dst: Tensor
    node_dim: int

    @property
    def num_edges(self) -> int:
        return self.src.numel()

    @property
    def device(self) -> torch.device:
        return self.src.device

    @property
    def width(self) -> int:
        return max((operand.width for operand in self.operands.values()), default=0)

    def outline(self) -> list[Any]:
        """What stays the same from one graph to the next."""
        operands = [(name, o.side, o.width, o.tensor.dtype) for name, o in self.operands.items()]
        absent = [name for name, value in self.constants.items() if value is None]
        return [operands, absent, self.device, autocast_type(self.src)]

    def gathered(self, operand: Operand) -> Tensor:
        """What PyG gives to ``message()``."""
        if operand.side == EDGE:
            return operand.tensor
        return operand.tensor.index_select(operand.axis, (self.src, self.dst)[operand.side])

    def on_some_edges(self, count: int) -> "MessageCall":
        """For `count` edges from all over the graph, with copies of their rows and no history."""
        each = torch.arange(count, device=self.device)
        edges = each * self.num_edges // count
        rows = self.src[edges], self.dst[edges], edges
        operands = {
            name: Operand(o.tensor.detach().index_select(o.axis, rows[o.side]), o.side, o.axis)
            for name, o in self.operands.items()
        }
        return MessageCall(operands, self.constants, each, each, self.node_dim)


def node_arguments(
    layer: Any, names: list[str], given: dict[str, Any], size: list[int | None]
) -> dict[str, Any]:
    """For each ``_i`` or ``_j`` name, an Operand or whatever else was given. Fills in `size`."""
    arguments = {}
    for name in (name for name in names if name[:-2] in given):
        side, value = SIDES[name[-2:]], given[name[:-2]]
        end = side ^ is_flipped(layer)
        if isinstance(value, (tuple, list)):
            # PyG's generated propagate() and its general one take such a pair in opposite orders.
            if len(value) != 2 or (is_flipped(layer) and value[0] is not value[1]):
                raise NotAccelerated("a pair of inputs flows from target to source")
            if isinstance(value[1 - end], Tensor):
                layer._set_size(size, 1 - end, value[1 - end])
            value = value[end]
        if isinstance(value, Tensor):
            layer._set_size(size, end, value)
            value = Operand(value, side, layer.node_dim % value.ndim)
        elif value is not None:
            raise NotAccelerated(f"{name} is not a tensor")
        arguments[name] = value
    return arguments


def as_argument(value: Any, num_edges: int, node_dim: int) -> Any:
    """An Operand if it looks as if it has an entry for each edge, which the trial then checks."""
    if isinstance(value, Tensor):
        axes = [axis for axis, size in enumerate(value.shape) if size == num_edges]
        if axes:
            usual = node_dim % value.ndim
            return Operand(value, EDGE, usual if usual in axes else axes[0])
    return value


def collect(
    layer: Any, edge_index: Tensor, given: dict[str, Any]
) -> tuple[MessageCall, Edges, dict[str, Any]]:
    """As PyG's, but gathers nothing. Also returns the graph and update()'s arguments."""
    size = layer._check_input(edge_index, given.get("size"))
    if isinstance(edge_index, EdgeIndex):
        if edge_index.is_sorted and (
            layer.fuse or "ptr" in layer.inspector.get_param_names("message")
        ):
            raise NotAccelerated("the layer has its own use for a sorted EdgeIndex")
        edge_index = edge_index.as_tensor()
    if edge_index.dtype not in INDEX_TYPES:
        raise NotAccelerated("edge_index is not int32 or int64")
    if not edge_index.is_cpu and not can_use(edge_index.device):
        raise NotAccelerated("this build of nearhop cannot use the device of edge_index")
    lifted = [name for name in layer._user_args if name[-2:] in SIDES]
    of_nodes = node_arguments(layer, lifted, given, size)
    plain = [name for name in layer._user_args if name not in lifted]
    values = layer._collect(plain, edge_index, size, given) | of_nodes
    if values["dim_size"] is None:
        raise NotAccelerated("the number of nodes is not given")
    for_update = layer.inspector.collect_param_data("update", values)
    if any(isinstance(value, Operand) for value in for_update.values()):
        raise NotAccelerated("update() takes an _i or _j argument")

    operands: dict[str, Operand] = {}
    constants: dict[str, Any] = {}
    for name, value in layer.inspector.collect_param_data("message", values).items():
        argument = as_argument(value, edge_index.shape[1], layer.node_dim)
        (operands if isinstance(argument, Operand) else constants)[name] = argument
    for name, operand in operands.items():
        if not is_dense(operand.tensor) or operand.tensor.device != edge_index.device:
            raise NotAccelerated(f"{name} is not a plain, dense tensor on the device of edge_index")
    ends = values["edge_index_j"], values["edge_index_i"]
    call = MessageCall(operands, constants, *ends, layer.node_dim)
    edges = Edges(edge_index, values["size_j"], values["size_i"], is_flipped(layer))
    return call, edges, for_update


def snapshot(module: torch.nn.Module) -> Any:
    """A module with the same tensors, whose attributes no longer follow the original's."""
    twin = object.__new__(type(module))
    for name, value in vars(module).items():
        is_container = type(value) in (dict, OrderedDict, list, set)
        vars(twin)[name] = copy.copy(value) if is_container else value
    for name, child in module._modules.items():
        if child is not None:
            twin._modules[name] = snapshot(child)
    return twin


def roll_back(module: torch.nn.Module, earlier: torch.nn.Module) -> None:
    """Gives a module the attributes of its snapshot again."""
    for name, value in vars(earlier).items():
        if name != "_modules" and has_changed(vars(module).get(name), value):
            vars(module)[name] = value


def has_changed(twin: Any, original: Any) -> bool:
    """Whether anything has been assigned to a snapshot, or added to one of its containers."""
    if twin is original:
        return False
    if type(twin) is not type(original):
        return True
    if isinstance(twin, torch.nn.Module):
        return has_changed(vars(twin), vars(original))
    if isinstance(twin, dict):
        return twin.keys() != original.keys() or any(
            has_changed(twin[k], original[k]) for k in twin
        )
    if isinstance(twin, list):
        return len(twin) != len(original) or any(map(has_changed, twin, original))
    return not isinstance(twin, set) or twin != original
