"""The types of a layer's call under torch's autocast.

PyG's result is float32 wherever a float32 tensor joins in after the last product, as a bias does.
Programs rely on that, so ours has the same type.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch

from .._kinds import name_of_type
from ._edges import Edges


def has_product(name: str, inputs: Sequence[Any]) -> bool:
    """Autocast leaves a layer without one in the types of its arguments."""
    return inputs[4] is not None if name == "gin_sum" else name not in ("appnp", "lg_conv")


def joining_types(
    name: str, edges: Edges, options: Sequence[Any], inputs: Sequence[Any]
) -> list[Any]:
    """Those that PyG's code for a layer promotes its result with. None stands for none."""
    x, x_dst, _, *parameters = inputs
    if name in ("gcn_conv", "appnp", "lg_conv"):
        # The scaling has the type of the given weights, or else that of x.
        weight = edges.weight_type or (x.dtype if options[0] else None)
        return [weight, *[bias.dtype for bias in parameters[1:] if bias is not None]]
    if name == "gin_sum" and not has_product(name, inputs):
        has_own_term = x_dst is not None or not options[0]
        return [edges.weight_type, parameters[0].dtype if has_own_term else None]
    if name == "rgcn_conv":
        return [torch.get_default_dtype()]
    # On a GPU, autocast takes the sums of the scores in float32.
    of_scores = None if x.is_cpu else torch.float32
    if name in ("gat_conv", "gatv2_conv"):
        return [of_scores, parameters[0].dtype]
    return [of_scores] if name == "transformer_conv" else []


def precision_of(
    name: str, edges: Edges, options: Sequence[Any], inputs: Sequence[Any], autocast: str
) -> tuple[str, str]:
    """The type that the engine's layer works in, and that of its results."""
    working = getattr(torch, autocast)
    if not has_product(name, inputs):
        features = inputs[: 3 if name == "gin_sum" and options[1] else 2]
        working = reduce(torch.promote_types, [x.dtype for x in features if x is not None])
    joining = [dtype for dtype in joining_types(name, edges, options, inputs) if dtype is not None]
    return name_of_type(working), name_of_type(reduce(torch.promote_types, joining, working))
