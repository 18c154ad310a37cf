// Features in 8 bits: a quarter of float32's memory, and of the bytes that SpMM reads for an edge.
#pragma once

#include <nearhop/ops/spmm/spmm.h>

#include <concepts>

namespace nearhop {

/// Stands for values * scale / 127.
struct Quantized {
  Tensor values;  // int8, [rows, ...]
  Tensor scale;   // float32, a vector with one number for each column
};

/// Rounds floats to the nearest of the 255 levels from -scale to scale, so that the error is at
/// most scale / 254. A column's scale is its largest magnitude: 0 for a column of zeros. With a
/// given `scale`, as for one block of a larger matrix, what lies beyond it is clamped.
///
/// NaN and infinity are refused, since one of them would cost its column every other value. Passes
/// no gradient.
Quantized quantize(const Tensor& x, const Tensor& scale = {});

/// As float32, float16 or bfloat16. For some of the rows, narrow() or gather() the values first.
Tensor dequantize(const Quantized& x, DType dtype = DType::kFloat32);

/// spmm() of what `x` stands for. The result is float32, unless `options.dtype` names a 16-bit
/// type. The values are read as they are, but dequantized first if the weight needs a gradient, or
/// if a message is not x times at most one number.
template <std::same_as<Quantized> Features>  // so that `{}` still means an undefined Tensor
Tensor spmm(const Graph& graph, const Features& x, SpmmOptions options = {});

}  // namespace nearhop
