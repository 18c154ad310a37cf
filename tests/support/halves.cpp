#include "support/halves.h"

#include <cmath>

namespace nearhop::test {
namespace {

// The result and the gradients, for values that `half` holds. With `exactly`, all is in float64.
std::vector<Tensor> run_rounded(const HalfCase& op, DType half, bool exactly, bool pads) {
  const auto draw = [&](const Shape& shape, std::uint64_t seed, DType dtype) {
    const Tensor x = random_input(shape, seed, dtype).to(exactly ? DType::kFloat64 : dtype);
    return pads ? padded(x) : x;
  };
  std::vector<Tensor> inputs;
  inputs.reserve(op.shapes.size());
  for (const Shape& shape : op.shapes) {
    const DType dtype = inputs.size() < op.first_float32 ? half : DType::kFloat32;
    inputs.push_back(leaf(draw(shape, inputs.size(), dtype)));
  }
  const DType result = op.has_float32_result ? DType::kFloat32 : half;
  const bool asks = !exactly && result != inputs[0].dtype();
  manual_seed(0);
  std::vector<Tensor> results{op.run(inputs, asks ? std::optional(result) : std::nullopt)};
  EXPECT_EQ(results[0].dtype(), exactly ? DType::kFloat64 : result);
  results[0].backward(draw(results[0].shape(), 1000, result));
  for (const Tensor& input : inputs) results.push_back(input.grad());
  return results;
}

}  // namespace

::testing::AssertionResult rounds_to(const Tensor& actual, const Values& exact,
                                     int more_roundings) {
  const Values found = values(actual);
  if (found.size() != exact.size()) return close(found, exact);
  double unit = actual.dtype() == DType::kFloat16 ? 0x1p-11 : 0x1p-8;
  double largest = 1;
  for (const double value : exact) largest = std::max(largest, std::abs(value));
  const double slack = largest * (0x1p-16 + more_roundings * unit);
  if (!is_half(actual.dtype())) unit = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    if (std::abs(found[i] - exact[i]) <= unit * std::abs(exact[i]) + slack) continue;
    return ::testing::AssertionFailure()
           << "element " << i << " is " << found[i] << ", and not " << exact[i];
  }
  return ::testing::AssertionSuccess();
}

void check_halves(const HalfCase& op) {
  for (const DType half : kHalfTypes) {
    SCOPED_TRACE(to_string(half));
    const std::vector<Tensor> exact = run_rounded(op, half, true, false);
    for_each_target([&] {
      const auto on_threads = [&](int count, bool pads) {
        const Threads threads(count);
        return run_rounded(op, half, false, pads);
      };
      const std::vector<Tensor> results = on_threads(2, false);
      const std::vector<Tensor> varied = on_threads(half == DType::kFloat16 ? 7 : 1, true);
      for (std::size_t i = 0; i < results.size(); ++i) {
        SCOPED_TRACE(i == 0 ? "the result" : "gradient of input " + std::to_string(i - 1));
        const int roundings = i == 0 ? 0 : op.grad_roundings;
        EXPECT_TRUE(rounds_to(results[i], values(exact[i]), roundings));
        EXPECT_TRUE(on_gpu() ? rounds_to(varied[i], values(exact[i]), roundings)
                             : same_bits(varied[i], results[i]));
      }
    });
  }
}

}  // namespace nearhop::test
