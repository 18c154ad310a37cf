"""Features in 8 bits: a quarter of float32's memory, and of the bytes that SpMM reads."""

from typing import Any

from ._arrays import Quantized, as_array, require_constant
from ._dispatch import feature, run, run_one, weights
from ._kinds import is_foreign, is_torch, type_name
from ._precision import real_type


def quantize(x: Any, scale: Any = None) -> Quantized:
    """Rounds each value to one of 255 levels, within ``scale / 254`` of it.

    A column's scale is its largest magnitude. If ``scale`` is given, as for one block of a larger
    matrix, what lies beyond it is clamped. NaN and infinity are refused, and no gradient passes.
    """
    where = "quantize"
    require_constant(where, "x", x)
    require_constant(where, "scale", scale)
    inputs = feature(where, "x", x), weights(where, scale, "float32")
    return Quantized(*run(where, [], [], inputs))


def dequantize(x: Quantized, out_dtype: Any = "float32") -> Any:
    """``x.values * x.scale / 127``, as float32, float16 or bfloat16."""
    where = "dequantize"
    dtype = real_type(where, "out_dtype", out_dtype) or "float32"
    return run_one(where, [], [dtype], *parts_of(where, x))


def parts_of(where: str, x: Quantized) -> tuple[Any, Any]:
    """The values and the scale, as the engine takes them."""
    if not isinstance(x, Quantized):
        raise TypeError(f"{where}: x must be a nearhop.Quantized, found {type(x).__name__}")
    values, scale = x
    require_constant(where, "x.scale", scale)
    if not (is_torch(values) or is_foreign(values)):
        values = as_array(where, "x.values", values)
    if type_name(values) != "int8":
        raise TypeError(f"{where}: x.values must be int8, found {type_name(values)}")
    return values, weights(where, scale, "float32")
