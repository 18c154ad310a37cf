#include <nearhop/engine/check.h>
#include <nearhop/models/given_parameters.h>
#include <nearhop/models/linear.h>
#include <nearhop/models/precision.h>
#include <nearhop/ops/elementwise/elementwise.h>

#include <cmath>

namespace nearhop {

Linear::Linear(const LinearOptions& options) {
  require(options.in_channels > 0 && options.out_channels > 0, "Linear",
          "in_channels and out_channels must be positive, found {} and {}", options.in_channels,
          options.out_channels);
  const Shape shape{options.out_channels, options.in_channels};
  const double kaiming = 1 / std::sqrt(static_cast<double>(options.in_channels));
  weight_ = add_parameter("weight", options.weight_initializer == Initializer::kGlorot
                                        ? glorot(shape)
                                        : initial_values(shape, kaiming));
  if (options.bias) {
    bias_ = add_parameter("bias", initial_values({options.out_channels}, kaiming));
  }
}

Tensor Linear::operator()(const Features& x, Epilogue epilogue) const {
  return project(x, with_bias(std::move(epilogue), bias_));
}

Tensor Linear::project(const Features& x, Epilogue epilogue) const {
  return project_features(x, weight_, std::move(epilogue));
}

bool Linear::goes_last(const Graph& graph, const Features& x) const {
  // A dense product does about this many multiplications while an SpMM gathers one value.
  constexpr double kProductsPerValue = 12;
  const auto in = static_cast<double>(in_channels());
  const auto out = static_cast<double>(out_channels());
  // All ranks must choose alike, however many edges each has.
  if (graph.is_part()) return !x.is_sparse() && in < out;
  // A sampled block has far fewer destinations than sources.
  const auto rows_saved = static_cast<double>(graph.num_src() - graph.num_dst());
  return !x.is_sparse() && static_cast<double>(graph.num_edges()) * (in - out) <
                               rows_saved * in * out / kProductsPerValue;
}

Tensor Linear::aggregated(const Graph& graph, const Features& x, SpmmOptions options) const {
  // Only sums and means commute with the product.
  if (goes_last(graph, x) || options.reduce == Reduce::kMax || options.reduce == Reduce::kMin) {
    Epilogue epilogue = std::exchange(options.epilogue, {});
    return (*this)(aggregate_features(graph, x, std::move(options)), std::move(epilogue));
  }
  options.epilogue = with_bias(std::move(options.epilogue), bias_);
  return aggregate_features(graph, project(x), std::move(options));
}

Tensor glorot(const Shape& shape) {
  const auto fans = static_cast<double>(shape[shape.rank() - 2] + shape[shape.rank() - 1]);
  return initial_values(shape, std::sqrt(6 / fans));
}

Epilogue with_bias(Epilogue epilogue, const Tensor& bias) {
  if (bias.defined())
    epilogue.bias = epilogue.bias.defined() ? add(widened(epilogue.bias), widened(bias)) : bias;
  return epilogue;
}

}  // namespace nearhop
