"""Groups a traced chain into blocks: a layer, and then ``dropout(act(norm(result) + input))``."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch_geometric.nn as gnn

from ._trace import ACTIVATIONS, LINEAR, NORMS, Step, Trace, refuse

KINDS = {
    gnn.GCNConv: "gcn",
    gnn.SAGEConv: "sage",
    gnn.GATConv: "gat",
    gnn.GATv2Conv: "gatv2",
    gnn.GINConv: "gin",
    gnn.GINEConv: "gine",
    gnn.GraphConv: "graphconv",
    gnn.RGCNConv: "rgcn",
    gnn.FastRGCNConv: "rgcn",
    gnn.SGConv: "sgc",
    gnn.APPNP: "appnp",
    **dict.fromkeys(LINEAR, "mlp"),
}
# The only values of these options that a model file can hold.
FIXED: dict[str, dict[str, object]] = {
    "gcn": {"improved": False, "normalize": True, "add_self_loops": True},
    "sage": {"normalize": False, "project": False},
    "gat": {"negative_slope": 0.2, "add_self_loops": True, "residual": False},
    "rgcn": {"num_blocks": None},
    "sgc": {"add_self_loops": True},
    "appnp": {"normalize": True, "add_self_loops": True},
}
FIXED["gatv2"] = FIXED["gat"]
AGGREGATING = ("sage", "graphconv", "rgcn")
SLOPES = {"leaky_relu": ("negative_slope", 0.01), "elu": ("alpha", 1.0)}


@dataclass
class Block:
    step: Step
    kind: str
    module: Any
    # The first linear layer of GIN's MLP, and its second.
    inner: Block | None = None
    second: Any = None
    norm: Any = None
    residual: bool = False
    act: str = "none"
    dropout: float = 0.0
    result: Step | None = None

    @property
    def name(self) -> str:
        return self.step.name

    @property
    def width(self) -> int:
        return self.step.value.shape[-1]

    def is_plain(self) -> bool:
        return self.norm is None and self.act == "none" and not self.residual


@dataclass
class Blocks:
    """`layers`, any jumping knowledge, `tail`, any pooling, and `head`, in that order."""

    layers: list[Block] = field(default_factory=list)
    jk: str | None = None
    tail: list[Block] = field(default_factory=list)
    pooling: str | None = None
    head: list[Block] = field(default_factory=list)
    input_dropout: float = 0.0

    def all(self) -> list[Block]:
        return self.layers + self.tail + self.head


def original_class(module: object) -> type:
    """PyG's own, for a layer that accelerate() has swapped."""
    return next(kind for kind in type(module).__mro__ if not kind.__module__.startswith("nearhop."))


def aggr_of(conv: Any) -> str:
    return "sum" if conv.aggr == "add" else str(conv.aggr)


def check_options(name: str, kind: str, conv: Any) -> None:
    for option, value in (FIXED.get(kind, {}) | {"flow": "source_to_target"}).items():
        if getattr(conv, option) != value:
            found = getattr(conv, option)
            refuse(f"{name} has {option}={found!r}, and a model file holds only {value!r}")
    choices = ("sum", "mean", "max", "min") if kind in AGGREGATING else ("sum",)
    if aggr_of(conv) not in choices:
        refuse(f"{name} has aggr={conv.aggr!r}, and a model file holds only {', '.join(choices)}")
    if kind == "gat" and conv.lin is None:
        refuse(f"{name} has a pair as in_channels, and so other weights for destinations")


def open_block(step: Step) -> tuple[Block, list[Step]]:
    """Also returns the steps that follow the last linear layer of GIN's MLP."""
    module = step.module
    kind = KINDS.get(original_class(module))
    if kind is None:
        names = ", ".join(dict.fromkeys(layer.__name__ for layer in KINDS))
        refuse(f"a model file has no place for {step.name}; its layers are {names}")
    block = Block(step, kind, module)
    if kind != "mlp":
        check_options(step.name, kind, module)
    if kind not in ("gin", "gine"):
        return block, []
    x = step.inputs[0].value[:2].clone()
    steps = Trace(module.nn, x, lambda: module.nn(x)).chain()
    linear = [i for i, inner in enumerate(steps) if isinstance(inner.module, LINEAR)]
    if len(linear) != 2 or linear[0] != 0:
        refuse(f"the nn of {step.name} must be an MLP of two linear layers, found {len(linear)}")
    for inner in steps:
        inner.name = f"{inner.name} within {step.name}"
    block.inner = group(steps[: linear[1]]).layers[0]
    block.second = steps[linear[1]].module
    return block, steps[linear[1] + 1 :]


def activation_of(step: Step) -> str:
    option, usual = SLOPES.get(step.op, ("", None))
    value = step.arguments.get(option, step.arguments.get("1", usual))
    if option and value != usual:
        refuse(f"{step.name} has {option}={value}, and a model file holds only {usual}")
    return step.op


def dropout_of(step: Step) -> float:
    given = step.arguments
    probability = float(given.get("p", given.get("1", 0.5)))
    if probability > 0 and given.get("training", given.get("train", given.get("2", True))):
        refuse("dropout stays on in evaluation; give it training=self.training")
    return probability


def before_dropout(step: Step) -> Step:
    return before_dropout(step.inputs[0]) if step.op == "dropout" else step


def extend(block: Block, step: Step) -> None:
    """Adds what follows a layer, in the one order that a model file has."""
    if isinstance(step.module, NORMS) and block.is_plain():
        block.norm = step.module
    elif step.op == "add" and block.act == "none" and not block.residual:
        source = before_dropout(block.step.inputs[0])
        if len(step.arguments) != 2 or source not in map(before_dropout, step.inputs):
            refuse(f"what is added to the result of {block.name} is not that layer's input")
        block.residual = True
    elif step.op in ACTIVATIONS and (block.act == "none" or block.act == step.op == "relu"):
        block.act = activation_of(step)
    elif step.op == "dropout":
        block.dropout = dropout_of(step)
        return
    elif isinstance(step.module, NORMS) or step.op in ("add", *ACTIVATIONS):
        refuse(
            f"{step.name} comes too late after {block.name}: a model file has a norm, then the "
            "residual, and then one activation"
        )
    else:
        refuse(f"a model file has no place for {step.name}, which follows {block.name}")
    block.result = step


def jumping_mode(step: Step, layers: list[Block]) -> str:
    mode = "cat" if step.op == "cat" else str(step.module.mode)
    if mode not in ("cat", "max"):
        refuse(f"{step.name} has mode={mode!r}, and a model file holds only 'cat' and 'max'")
    if [before_dropout(part) for part in step.inputs] != [block.result for block in layers]:
        refuse(f"{step.name} must join the results of all layers, in order, and nothing else")
    return mode


def group(chain: list[Step]) -> Blocks:
    found = Blocks()
    block = None
    for step in chain:
        if step.op == "cat" or isinstance(step.module, gnn.JumpingKnowledge):
            found.jk, block = jumping_mode(step, found.layers), None
        elif step.op == "pool":
            found.pooling, block = step.arguments["reduce"], None
        elif step.module is not None and not isinstance(step.module, NORMS):
            block, rest = open_block(step)
            place(found, block)
            for later in rest:
                extend(block, later)
            block.result = step
        elif block is not None:
            extend(block, step)
        elif step.op == "dropout":
            probability = dropout_of(step)
            found.input_dropout = found.input_dropout if found.layers else probability
        else:
            where = "the pooling or the joining of results" if found.layers else "x"
            refuse(f"a model file has no place for {step.name}, which follows {where}")
    if not found.layers:
        refuse("the model has no layer before its output or its pooling")
    return found


def place(found: Blocks, block: Block) -> None:
    last = found.all()[-1] if found.layers else block
    if block.kind == "mlp" and found.pooling:
        found.head.append(block)
    elif block.kind == "mlp" and (found.jk or found.tail or last.kind != "mlp"):
        found.tail.append(block)
    elif not (found.jk or found.tail or found.pooling) and (
        block.kind == last.kind or (last.kind, block.kind) == ("mlp", "appnp")
    ):
        found.layers.append(block)
    else:
        refuse(f"a model file stacks layers of one kind, and {block.name} follows {last.name}")
