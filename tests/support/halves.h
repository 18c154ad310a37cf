// The harness for operators on float16 and bfloat16. Its oracle is the same operator in float64,
// which check_op() compares with the reference kernels.
#pragma once

#include <array>

#include "support/harness.h"

namespace nearhop::test {

inline constexpr std::array kHalfTypes{DType::kFloat16, DType::kBFloat16};

/// The bound on a sum in float32 that was rounded once, to the type of `actual`: half a unit in the
/// last place of each value (2^-11 of it in float16, and 2^-8 in bfloat16), plus 2^-16 of the
/// largest. Each of `more_roundings` on the way allows half a unit of the largest value too.
::testing::AssertionResult rounds_to(const Tensor& actual, const Values& exact,
                                     int more_roundings = 0);

struct HalfCase {
  /// Of the inputs, which the harness draws. All are differentiated.
  std::vector<Shape> shapes;
  /// `dtype` is to be the result's type, for an operator that has that option.
  std::function<Tensor(const std::vector<Tensor>&, std::optional<DType> dtype)> run;
  /// The inputs from this one on are float32.
  std::size_t first_float32 = shapes.size();
  bool has_float32_result = false;
  /// How often the gradients pass through 16 bits before their own rounding.
  int grad_roundings = 0;
};

/// In both types, on the GPU or on every SIMD target, checks that the result and the gradients have
/// the right types and are within the bound of rounds_to(), and on the CPU that neither changes by
/// a bit with other threads, or with rows that are misaligned and have gaps.
void check_halves(const HalfCase& op);

}  // namespace nearhop::test
