#include "feature.h"

namespace sweep {
namespace {

constexpr std::int64_t kPoolStride = 7919;
constexpr int kGradient = 9;

}  // namespace

nh::Tensor Case::values(int number, const nh::Shape& shape) const {
  nh::Tensor result = nh::Tensor::empty({shape});
  const auto* const from = pool.data<float>();
  auto* to = result.mutable_data<float>();
  std::int64_t start = number * kPoolStride;
  for (std::int64_t left = result.numel(); left > 0; start = 0) {
    const std::int64_t count = std::min(left, pool.rows() - start);
    to = std::copy_n(from + start, count, to);
    left -= count;
  }
  return result;
}

Method on_graph(const Case& c, Tensors operands, const nh::Shape& result_shape, Forward forward) {
  for (nh::Tensor& operand : operands) operand.set_requires_grad(c.backward);
  nh::Tensor grad = c.backward ? c.values(kGradient, result_shape) : nh::Tensor();
  if (c.backward && !operands.empty()) grad = grad.to(operands[0].dtype());
  return [c, operands = std::move(operands), grad, forward = std::move(forward)]() -> Call {
    return [operands, grad, forward, graph = c.make_graph()] {
      const nh::Tensor out = forward(graph, operands);
      Tensors results;
      if (grad.defined()) results = nh::gradients({&out, 1}, {grad.view(out.shape())}, operands);
      results.insert(results.begin(), out);
      return results;
    };
  };
}

}  // namespace sweep
