#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/op.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/elementwise/functions.h>
#include <nearhop/ops/loss/pointwise.h>
#include <nearhop/ops/loss/pointwise_kernels.h>
#include <nearhop/ops/loss/targets.h>

#include <cmath>

namespace nearhop {
namespace {

enum : std::uint8_t { kPredictions, kTargets, kUpstream, kShare };

PointwiseInput input_of(PointwiseLoss loss, Inputs in) {
  return {.dtype = in[kPredictions].dtype(),
          .loss = loss,
          .count = in[kPredictions].numel(),
          .predictions = in[kPredictions].matrix().data,
          .targets = in[kTargets].matrix().data};
}

class PointwiseGrad final : public PortableOp {
 public:
  explicit PointwiseGrad(PointwiseLoss loss) : loss_(loss) {}

  std::string_view name() const override { return "pointwise_loss_grad"; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {in[kPredictions].spec()}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(pointwise_grad, context,
                {.input = input_of(loss_, in),
                 .grad = in[kUpstream].matrix().data,
                 .share = in[kShare].data<double>(),
                 .grad_predictions = out[0].mutable_matrix().data});
  }

 private:
  PointwiseLoss loss_;
};

// Outputs the mean, and each labelled entry's share in it.
class MeanLoss final : public PortableOp {
 public:
  MeanLoss(std::string_view name, PointwiseLoss loss) : name_(name), loss_(loss) {}

  std::string_view name() const override { return name_; }
  std::vector<TensorSpec> infer(Inputs in) const override {
    return {{{}, in[kPredictions].dtype()}, {{}, DType::kFloat64}};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(pointwise_loss, context,
                {.input = input_of(loss_, in),
                 .mean = out[0].mutable_matrix().data,
                 .share = out[1].mutable_data<double>()});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override {
    return {.inputs = {kPredictions, kTargets}, .outputs = {1}};
  }

  void backward(Backward& pass) const override {
    pass.add_grad(kPredictions, call(PointwiseGrad(loss_), pass.input(kPredictions),
                                     pass.input(kTargets), pass.take_grad(), pass.take_output(1)));
  }

 private:
  std::string_view name_;
  PointwiseLoss loss_;
};

Tensor mean_loss(std::string_view op, PointwiseLoss loss, const Tensor& predictions,
                 const Tensor& targets, const Tensor& mask) {
  require_real(op, "the predictions", predictions);
  Tensor labelled =
      masked_targets(op, predictions, targets, mask, accumulator_of(predictions.dtype()));
  require(!labelled.requires_grad(), op,
          "targets are constants, but these need a gradient; detach() them first");
  return call(MeanLoss(op, loss), widened(predictions).contiguous(), std::move(labelled));
}

}  // namespace

Tensor masked_targets(std::string_view op, const Tensor& predictions, const Tensor& targets,
                      const Tensor& mask, DType dtype) {
  require_real(op, "the predictions", predictions);
  require(predictions.rank() == 1 || predictions.rank() == 2, op,
          "the predictions must be [rows] or [rows, columns], found shape {}", predictions.shape());
  require(targets.defined(), op, "targets is missing (undefined, or None)");
  require(targets.rank() > 0 && targets.rows() == predictions.rows() &&
              targets.cols() == predictions.cols(),
          op, "targets must have the predictions' shape {}, found {}", predictions.shape(),
          targets.shape());
  if (!mask.defined()) return targets.to(dtype).contiguous();
  require_spec(op, "mask", mask, {{targets.rows()}, DType::kBool});
  require_same_device(op, "mask", mask.device(), "targets", targets.device());
  // Each row is multiplied by 1 / 1 or by 0 / 0.
  const Tensor kept = mask.to(dtype);
  return mul(targets.to(dtype), div(kept, kept));
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        const Tensor& mask) {
  return mean_loss("binary_cross_entropy_with_logits", PointwiseLoss::kBinaryCrossEntropy, logits,
                   targets, mask);
}

Tensor mse_loss(const Tensor& predictions, const Tensor& targets, const Tensor& mask) {
  return mean_loss("mse_loss", PointwiseLoss::kSquaredError, predictions, targets, mask);
}

Tensor bpr_loss(const Tensor& positive, const Tensor& negative, const Tensor& parameters,
                double lambda_reg) {
  constexpr std::string_view kName = "bpr_loss";
  require_real(kName, "positive", positive);
  require_spec(kName, "negative", negative, positive.spec());
  require(lambda_reg >= 0 && std::isfinite(lambda_reg), kName,
          "lambda_reg must be finite and not negative, found {}", lambda_reg);
  Tensor loss = mean_loss(kName, PointwiseLoss::kBinaryCrossEntropy,
                          sub(widened(positive), widened(negative)),
                          Tensor::full(positive.spec(), 1, positive.device()), {});
  if (lambda_reg == 0 || positive.rows() == 0) return loss;
  require_real(kName, "parameters", parameters);
  const Tensor penalised = widened(parameters);
  return scaled_sum(1, std::move(loss), lambda_reg / static_cast<double>(positive.rows()),
                    sum(mul(penalised, penalised)).to(accumulator_of(positive.dtype())));
}

}  // namespace nearhop
