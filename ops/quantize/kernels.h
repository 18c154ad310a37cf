#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/ops/rows/kernels.h>

namespace nearhop {

/// The int8 value that stands for a column's whole scale.
inline constexpr float kQuantizedRange = 127;

/// out[j] = the largest magnitude in column j: 0 if there are no rows, and NaN or infinity if the
/// column holds either.
struct ColumnRangeArgs {
  std::int64_t rows;
  Rows x;  // float32, float16 or bfloat16
  float* out;
};

/// quantize: out = x / scale * 127 in float32, clamped to [-127, 127] and rounded to the nearest,
/// ties to even; 0 where the scale is 0. `x` is finite float32, float16 or bfloat16; `out` is int8.
///
/// dequantize: out = x * (scale / 127). `x` is int8; `out` is float32, float16 or bfloat16.
struct QuantizeArgs {
  std::int64_t rows;
  Rows x;
  const float* scale;
  MutableRows out;
};

namespace cpu {
void column_range(const Context& context, const ColumnRangeArgs& args);
void quantize(const Context& context, const QuantizeArgs& args);
void dequantize(const Context& context, const QuantizeArgs& args);
/// What an int8 value of 1 stands for in each column.
Buffer<float> steps_of(const Context& context, const float* scale, std::int64_t cols);
}  // namespace cpu

namespace gpu {
void column_range(const Context& context, const ColumnRangeArgs& args);
void quantize(const Context& context, const QuantizeArgs& args);
void dequantize(const Context& context, const QuantizeArgs& args);
}  // namespace gpu

}  // namespace nearhop
