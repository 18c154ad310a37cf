"""The sweep's graph layers, set up alike in each library. native/layers.cpp has them in C++."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

MAX_OUT_CHANNELS = 64
HEADS = 4
HOPS = 2
ALPHA = 0.1
THETA = 0.5
EDGE_DIM = 8
RELATIONS = 4


def result_width(name: str, width: int) -> int:
    if name in ("APPNP", "GCN2Conv", "LGConv"):
        return width
    out = min(width, MAX_OUT_CHANNELS)
    return -(-out // HEADS) * HEADS if name.startswith(("GAT", "Transformer")) else out


def arguments(name: str, width: int) -> tuple[Any, ...]:
    """Those that PyG and the engine both take first."""
    out = result_width(name, width)
    if name.startswith(("GAT", "Transformer")):
        return width, out // HEADS, HEADS
    return {
        "APPNP": (HOPS, ALPHA),
        "GCN2Conv": (width, ALPHA, THETA, 1),
        "LGConv": (),
        "RGCNConv": (width, out, RELATIONS),
        "SGConv": (width, out, HOPS),
    }.get(name, (width, out))


def torch_mlp(width: int, out: int) -> Any:
    from torch import nn

    return nn.Sequential(nn.Linear(width, out), nn.ReLU(), nn.Linear(out, out))


def engine_layer(name: str, width: int) -> Any:
    import nearhop as nh

    out = result_width(name, width)
    if name == "GINConv":
        return nh.GINConv([width, out, out], norm=None)
    if name == "GINEConv":
        return nh.GINEConv([width, out, out], edge_dim=EDGE_DIM, norm=None)
    return getattr(nh, name)(*arguments(name, width))


def pyg_layer(module: Any, name: str, width: int, prepared: bool) -> Any:
    """If `prepared`, it takes edges that have their loops and scaling already."""
    if name.startswith("GIN"):
        options = {"edge_dim": EDGE_DIM} if name == "GINEConv" else {}
        return getattr(module, name)(torch_mlp(*arguments(name, width)), **options)
    options = {}
    if prepared and name in ("GCNConv", "APPNP", "GCN2Conv", "LGConv"):
        options["normalize"] = False
    if prepared and name.startswith("GAT"):
        options["add_self_loops"] = False
    return getattr(module, name)(*arguments(name, width), **options)


def dgl_layer(name: str, width: int) -> tuple[Callable[..., Any], list[Any]]:
    """A function of the graph and the inputs, and its parameters in PyG's order and layout."""
    import torch
    from dgl import nn

    given, out = arguments(name, width), result_width(name, width)

    def having(layer: Any, *names: str) -> tuple[Any, list[Any]]:
        return layer, [attrgetter(path)(layer) for path in names]

    mlp = [f"apply_func.{number}.{kind}" for number in (0, 2) for kind in ("bias", "weight")]
    if name == "GCNConv":
        return having(nn.GraphConv(*given, allow_zero_in_degree=True), "bias", "weight.T")
    if name == "LGConv":
        return having(nn.GraphConv(0, 0, weight=False, bias=False, allow_zero_in_degree=True))
    if name == "APPNP":
        return having(nn.APPNPConv(*given))
    if name == "GCN2Conv":
        layer = nn.GCN2Conv(width, 1, ALPHA, THETA, allow_zero_in_degree=True, bias=False)
        return having(layer, "weight1")
    if name == "SGConv":
        return having(nn.SGConv(*given, allow_zero_in_degree=True), "fc.bias", "fc.weight")
    if name == "SAGEConv":
        layer = nn.SAGEConv(*given, "mean")
        return having(layer, "fc_self.bias", "fc_neigh.weight", "fc_self.weight")
    if name == "RGCNConv":
        return having(nn.RelGraphConv(*given), "h_bias", "loop_weight", "linear_r.W")
    if name == "GINConv":
        return having(nn.GINConv(torch_mlp(*given)), *mlp)
    if name == "GINEConv":
        lin = torch.nn.Linear(EDGE_DIM, width)
        layer, rest = having(nn.GINEConv(torch_mlp(*given)), *mlp)
        return lambda g, x, rows: layer(g, x, lin(rows)), [lin.bias, lin.weight, *rest]
    if name == "GATConv":
        layer = nn.GATConv(*given, allow_zero_in_degree=True)
        parameters = [layer.attn_r, layer.attn_l, layer.bias, layer.fc.weight]
        return lambda g, x: layer(g, x).flatten(1), parameters
    bias = torch.nn.Parameter(torch.empty(out))
    linears = [f"fc_{side}.{kind}" for side in ("src", "dst") for kind in ("bias", "weight")]
    layer, rest = having(nn.GATv2Conv(*given, allow_zero_in_degree=True), *linears)
    return lambda g, x: layer(g, x).flatten(1) + bias, [layer.attn, bias, *rest]
