#include "support/harness.h"

#include <nearhop/engine/dispatch.h>

#include <cmath>
#include <numeric>

#include "gpu/probes.h"

namespace nearhop::test {
namespace {

constexpr std::uint64_t kProbeSeed = 1000;
// The most that rounding can cost the longest run of additions in a kernel: 2048 terms.
constexpr double kFloatTolerance = 2048 * 0x1p-24;

// Fills memory with a pattern that is NaN in every floating type, and no valid index as an integer.
class NanAllocator final : public Allocator {
 public:
  void* allocate(std::int64_t bytes) override {
    void* const pointer = real_.allocate(bytes);
    constexpr std::uint32_t kPattern = 0x7FF7FFFF;
    if constexpr (kHasGpu) {
      if (on_gpu()) fill_words(Context::current(device()), pointer, bytes / 4, kPattern);
    }
    if (!on_gpu()) std::fill_n(static_cast<std::uint32_t*>(pointer), bytes / 4, kPattern);
    return pointer;
  }
  void deallocate(void* pointer, std::int64_t bytes) noexcept override {
    real_.deallocate(pointer, bytes);
  }

 private:
  Allocator& real_ = default_allocator(device());
};

// The result, and then the gradient of each input of its dot product with a random probe.
std::vector<Tensor> evaluate(const OpCase& op, DType dtype, bool pads) {
  const auto draw = [&](const Shape& shape, std::uint64_t seed) {
    return pads ? padded(random_input(shape, seed, dtype)) : random_input(shape, seed, dtype);
  };
  std::vector<Tensor> inputs;
  inputs.reserve(op.shapes.size());
  for (const Shape& shape : op.shapes) inputs.push_back(leaf(draw(shape, inputs.size())));
  manual_seed(0);
  std::vector<Tensor> results{op.run(inputs)};
  const Tensor before = results[0].detach().clone();
  results[0].backward(draw(results[0].shape(), kProbeSeed));
  EXPECT_TRUE(same_bits(results[0], before)) << "the backward pass changed the result";
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    results.push_back(inputs[i].grad());
    EXPECT_TRUE(same_bits(inputs[i], random_input(op.shapes[i], i, dtype)))
        << "input " << i << " changed";
  }
  const NoGrad no_grad;
  manual_seed(0);
  EXPECT_TRUE(same_bits(op.run(inputs), results[0])) << "without autograd";
  return results;
}

Values reference_at(const OpCase& op, const std::vector<Values>& inputs) {
  manual_seed(0);
  return op.reference(inputs);
}

// Along random directions: any wrong element of a gradient shows in them.
void check_finite_differences(const OpCase& op, const std::vector<Values>& inputs,
                              const std::vector<Tensor>& results) {
  constexpr double kStep = 1e-7;
  const Values probe = values(random_input(results[0].shape(), kProbeSeed));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Values direction = values(random_input(op.shapes[i], 2000 + i));
    const auto moved = [&](double step) {
      std::vector<Values> point = inputs;
      for (std::size_t j = 0; j < direction.size(); ++j) point[i][j] += step * direction[j];
      return reference_at(op, point);
    };
    const Values ahead = moved(kStep);
    const Values behind = moved(-kStep);
    double numeric = 0;
    for (std::size_t j = 0; j < probe.size(); ++j)
      numeric += probe[j] * (ahead[j] - behind[j]) / (2 * kStep);
    const Values grad = values(results[i + 1]);
    const double analytic = std::inner_product(grad.begin(), grad.end(), direction.begin(), 0.0);
    const double norm = std::sqrt(std::inner_product(grad.begin(), grad.end(), grad.begin(), 0.0));
    EXPECT_NEAR(analytic, numeric, 1e-6 * std::max(norm, 1.0)) << "gradient of input " << i;
  }
}

}  // namespace

Tensor random_input(const Shape& shape, std::uint64_t seed, DType dtype) {
  return random_normal({shape}, RandomKey(seed)).to(dtype).to(device());
}

Tensor padded(const Tensor& x) {
  if (x.rank() == 0) return x;
  Tensor rows = empty({{x.rows(), x.cols() + 3}, x.dtype()}).narrow(1, 1, x.cols()).view(x.shape());
  rows.copy_from(x);
  return rows;
}

void for_each_target(const std::function<void()>& body) {
  static NanAllocator allocator;
  const ContextScope scope({Context::current(device()).stream(), allocator});
  if (on_gpu()) return body();
  for (const std::string& target : simd_targets()) {
    SCOPED_TRACE(target);
    set_simd_target(target);
    body();
  }
  set_simd_target(simd_targets().front());
}

void check_op(const OpCase& op) {
  std::vector<Values> inputs;
  inputs.reserve(op.shapes.size());
  for (const Shape& shape : op.shapes) inputs.push_back(values(random_input(shape, inputs.size())));
  const std::vector<Tensor> exact = evaluate(op, DType::kFloat64, false);
  ASSERT_TRUE(close(values(exact[0]), reference_at(op, inputs), 1e-12));
  check_finite_differences(op, inputs, exact);

  for_each_target([&] {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      SCOPED_TRACE(to_string(dtype));
      const double tolerance = dtype == DType::kFloat32 ? kFloatTolerance : 1e-12;
      const auto on_threads = [&](int count, bool pads) {
        const Threads threads(count);
        return evaluate(op, dtype, pads);
      };
      const std::vector<Tensor> results = on_threads(2, false);
      // Between them, the two types cover the other thread counts.
      const std::vector<Tensor> varied = on_threads(dtype == DType::kFloat32 ? 7 : 1, true);
      for (std::size_t i = 0; i < results.size(); ++i) {
        SCOPED_TRACE(i == 0 ? "the result" : "gradient of input " + std::to_string(i - 1));
        EXPECT_TRUE(close(values(results[i]), values(exact[i]), tolerance));
        // A GPU reads misaligned rows with other lanes, and so may add in another order.
        EXPECT_TRUE(on_gpu() ? close(values(varied[i]), values(exact[i]), tolerance)
                             : same_bits(varied[i], results[i]));
        if (on_gpu() && dtype == DType::kFloat64) {
          EXPECT_TRUE(same_bits(results[i], exact[i]));
        }
      }
    }
  });
}

}  // namespace nearhop::test
