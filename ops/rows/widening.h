// Internal: lets a float32 kernel on rows take 16-bit and 8-bit ones, a few rows at a time.
#pragma once

#include <nearhop/ops/rows/kernels.h>

#include <functional>

namespace nearhop::cpu {

constexpr bool is_low_precision(DType dtype) { return is_half(dtype) || dtype == DType::kInt8; }

/// Dot products read a 16-bit `b` as it is if a head fills a vector on every target.
inline constexpr std::int64_t kLeastHalfCols = 16;

/// out[i] = x[i], where one is float32 and the other has fewer bits, or both have the same few.
void convert(std::int64_t count, const MutableRows& out, const Rows& x);

struct RowOperands {
  std::int64_t count;
  MutableRows out;
  Rows a;
  Rows b;
};

/// Calls `kernel` on one chunk of the rows after another, with float32 copies in L1 in place of
/// those that have fewer bits. With `reads_any_b`, `b` is passed as it is.
void in_float32(const RowOperands& rows, bool reads_any_b,
                const std::function<void(const RowOperands&)>& kernel);

}  // namespace nearhop::cpu
