#include <nearhop/engine/check.h>
#include <nearhop/engine/random.h>
#include <nearhop/models/linear.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/matmul/matmul.h>
#include <nearhop/ops/spmm/spmm.h>

#include <cmath>

namespace nearhop {

Linear::Linear(const LinearOptions& options) {
  require(options.in_channels > 0 && options.out_channels > 0, "Linear",
          "in_channels and out_channels must be positive, found {} and {}", options.in_channels,
          options.out_channels);
  const auto in = static_cast<double>(options.in_channels);
  const auto out = static_cast<double>(options.out_channels);
  const double kaiming = 1 / std::sqrt(in);
  const double bound =
      options.weight_initializer == Initializer::kGlorot ? std::sqrt(6 / (in + out)) : kaiming;
  weight_ = add_parameter(
      "weight", random_uniform({{options.out_channels, options.in_channels}}, -bound, bound));
  if (options.bias) {
    bias_ = add_parameter("bias", random_uniform({{options.out_channels}}, -kaiming, kaiming));
  }
}

Tensor Linear::operator()(const Features& x, Epilogue epilogue) const {
  return project(x, with_bias(std::move(epilogue), bias_));
}

Tensor Linear::project(const Features& x, Epilogue epilogue) const {
  if (!x.is_sparse()) return linear(x.values(), weight_, std::move(epilogue));
  require(x.cols() == in_channels() && x.dtype() == weight_.dtype(), "linear",
          "x must have {} columns of {}, found {} of {}", in_channels(), weight_.dtype(), x.cols(),
          x.dtype());
  return spmm(x.pattern(), transpose(weight_),
              {.weight = x.values(), .epilogue = std::move(epilogue)});
}

Epilogue with_bias(Epilogue epilogue, const Tensor& bias) {
  if (bias.defined()) epilogue.bias = epilogue.bias.defined() ? add(epilogue.bias, bias) : bias;
  return epilogue;
}

}  // namespace nearhop
