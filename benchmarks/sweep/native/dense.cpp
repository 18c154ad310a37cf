#include "feature.h"

#include <cmath>

namespace sweep {
namespace {

constexpr int kDenseGradient = 9;

using Function = std::function<nh::Tensor(const Tensors&)>;
/// Turns the results into those whose samples are compared.
using Summary = Tensors (*)(Tensors);

/// x is operand 0, and the others have these shapes. The summary is made only of the first call,
/// which is the one that is checked and not timed.
Method on_rows(const Case& c, const std::vector<nh::Shape>& shapes, const nh::Shape& result_shape,
               Function function, Summary summary = nullptr) {
  Tensors operands{c.values(0, {c.num_nodes(), c.width})};
  for (const nh::Shape& shape : shapes)
    operands.push_back(c.values(static_cast<int>(operands.size()), shape));
  for (nh::Tensor& operand : operands) operand.set_requires_grad(c.backward);
  const nh::Tensor grad = c.backward ? c.values(kDenseGradient, result_shape) : nh::Tensor();
  return [=, function = std::move(function)]() -> Call {
    return [=, pending = summary]() mutable {
      const nh::Tensor out = function(operands);
      Tensors results = grad.defined() ? nh::gradients({&out, 1}, {grad}, operands) : Tensors();
      results.insert(results.begin(), out);
      return pending != nullptr ? std::exchange(pending, nullptr)(results) : results;
    };
  };
}

Tensors loss_summary(Tensors results) {
  results[0] = nh::Tensor::of(std::vector{results[0].item(), 1.0});
  return results;
}

Tensors norm_summary(Tensors results) {
  if (results.size() == 1 || results[0].cols() > 1) return results;
  return {results.front(), results.back()};
}

Tensors dropout_summary(Tensors results) {
  const std::int64_t count = std::min<std::int64_t>(results[0].numel(), 4096);
  const std::span out(results.front().data<float>(), count);
  const std::span grad(results.back().data<float>(), count);
  const auto is_kept = [](float value) { return value != 0; };
  const auto kept = static_cast<double>(std::ranges::count_if(out, is_kept));
  const auto size = static_cast<double>(count);
  const std::vector<bool> holds{std::abs(kept - size / 4) < 2.5 * std::sqrt(size),
                                std::ranges::min(out) >= 0,
                                std::ranges::equal(out, grad, {}, is_kept, is_kept)};
  return {nh::Tensor::of(std::vector<double>(holds.begin(), holds.end()))};
}

Method dense_linear(const Case& c) {
  const std::int64_t out = std::min<std::int64_t>(c.width, 256);
  return on_rows(c, {{out, c.width}, {out}}, {c.num_nodes(), out},
                 [](const Tensors& in) { return nh::linear(in[0], in[1], {.bias = in[2]}); });
}

Feature normalising(nh::Tensor (*norm)(nh::Tensor, nh::NormOptions), Summary summary = nullptr) {
  return [=](const Case& c) {
    return on_rows(
        c, {{c.width}, {c.width}}, {c.num_nodes(), c.width},
        [norm](const Tensors& in) { return norm(in[0], {in[1], in[2]}); }, summary);
  };
}

Feature activating(const nh::Epilogue& epilogue, Summary summary) {
  return [=](const Case& c) {
    return on_rows(
        c, {}, {c.num_nodes(), c.width},
        [=](const Tensors& in) { return nh::apply_epilogue(in[0], epilogue); }, summary);
  };
}

nh::Tensor class_labels(const Case& c) {
  std::vector<std::int64_t> labels(c.num_nodes());
  for (std::int64_t row = 0; row < c.num_nodes(); ++row) labels[row] = row % c.width;
  return nh::Tensor::of(labels);
}

nh::Tensor loss_targets(const Case& c) {
  nh::Tensor targets = c.values(1, {c.num_nodes(), c.width});
  for (float& value : std::span(targets.mutable_data<float>(), targets.numel()))
    value = std::abs(value);
  return targets;
}

Feature scoring(nh::Tensor (*loss)(const nh::Tensor&, const nh::Tensor&, const nh::Tensor&),
                nh::Tensor (*make_targets)(const Case&)) {
  return [=](const Case& c) {
    return on_rows(
        c, {}, {},
        [=, targets = make_targets(c)](const Tensors& in) { return loss(in[0], targets, {}); },
        loss_summary);
  };
}

Method adam_step(const Case& c) {
  const nh::Tensor parameter = c.values(0, {c.num_nodes(), c.width}).set_requires_grad();
  parameter.backward(c.values(kDenseGradient, parameter.shape()));
  const auto adam = std::make_shared<nh::Adam>(Tensors{parameter}, nh::AdamOptions{.lr = 0.1});
  return [=]() -> Call {
    return [=] {
      adam->step();
      return Tensors{parameter};
    };
  };
}

Features dense_features() {
  return {{"linear", dense_linear},
          {"batch_norm", normalising([](nh::Tensor x, nh::NormOptions options) {
             return nh::batch_norm(std::move(x), std::move(options));
           })},
          {"layer_norm", normalising(nh::layer_norm, norm_summary)},
          {"elu", activating({.activation = nh::Activation::kElu}, nullptr)},
          {"relu and dropout",
           activating({.activation = nh::Activation::kRelu, .dropout = 0.5}, dropout_summary)},
          {"cross_entropy", scoring(nh::cross_entropy, class_labels)},
          {"binary_cross_entropy_with_logits",
           scoring(nh::binary_cross_entropy_with_logits, loss_targets)},
          {"mse_loss", scoring(nh::mse_loss, loss_targets)},
          {"Adam", adam_step}};
}

const Enrol kDense(dense_features);

}  // namespace
}  // namespace sweep
