// Internal: the check that each reader makes of its floats.
#pragma once

#include <nearhop/engine/parallel.h>
#include <nearhop/engine/tensor.h>

#include <cmath>
#include <limits>

namespace nearhop {

/// The position of the first NaN or infinity in a contiguous float32 tensor.
inline std::optional<std::int64_t> find_not_finite(const Tensor& values) {
  const auto* const value = values.data<float>();
  const auto is_bad = [=](std::int64_t i) {
    return !(std::abs(value[i]) <= std::numeric_limits<float>::max());
  };
  // Counting has no branch, and so is done in vectors.
  const auto count_bad = [=](std::int64_t begin, std::int64_t end) -> std::int64_t {
    int count = 0;
    for (std::int64_t i = begin; i < end; ++i) count += is_bad(i) ? 1 : 0;
    return count;
  };
  if (parallel_reduce(values.numel(), grain_for(1), 0L, count_bad) == 0) return std::nullopt;
  return find_first(values.numel(), is_bad);
}

}  // namespace nearhop
