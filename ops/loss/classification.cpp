#include <nearhop/engine/check.h>
#include <nearhop/engine/op.h>
#include <nearhop/ops/loss/classification.h>
#include <nearhop/ops/loss/kernels.h>

namespace nearhop {
namespace {

enum : std::uint8_t { kLogits, kLabels, kMask, kGrad, kCount };

LabelledRows labelled_rows(Inputs in) {
  return {.dtype = in[kLogits].dtype(),
          .rows = in[kLogits].rows(),
          .classes = in[kLogits].cols(),
          .logits = in[kLogits].matrix(),
          .labels = in[kLabels].data<std::int64_t>(),
          .mask = in[kMask].data<bool>()};
}

class CrossEntropyGrad final : public Op {
 public:
  std::string_view name() const override { return "cross_entropy_grad"; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {in[kLogits].spec()}; }

  void run_cpu(const Context& context, Inputs in, Outputs out) const override {
    cpu::cross_entropy_grad(context, {.input = labelled_rows(in),
                                      .grad = in[kGrad].data<double>(),
                                      .count = in[kCount].data<std::int64_t>(),
                                      .grad_logits = out[0].mutable_matrix()});
  }
};

// Outputs the mean, as float64, and the number of rows in it.
class MeanScore final : public Op {
 public:
  explicit MeanScore(Score score) : score_(score) {}

  std::string_view name() const override {
    return score_ == Score::kAccuracy ? "accuracy" : "cross_entropy";
  }

  std::vector<TensorSpec> infer(Inputs in) const override {
    require_float(name(), "logits", in[kLogits]);
    require(in[kLogits].rank() == 2, name(), "logits must be [rows, classes], found shape {}",
            in[kLogits].shape());
    const Shape per_row{in[kLogits].rows()};
    require_spec(name(), "labels", in[kLabels], {per_row, DType::kInt64});
    if (in[kMask].defined()) require_spec(name(), "mask", in[kMask], {per_row, DType::kBool});
    return {{{}, DType::kFloat64}, {{}, DType::kInt64}};
  }

  void run_cpu(const Context& context, Inputs in, Outputs out) const override {
    cpu::mean_score(context, {.op = name(),
                              .score = score_,
                              .input = labelled_rows(in),
                              .mean = out[0].mutable_data<double>(),
                              .count = out[1].mutable_data<std::int64_t>()});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override {
    return {.inputs = {kLogits, kLabels, kMask}, .outputs = {1}};
  }

  void backward(Backward& pass) const override {
    pass.add_grad(kLogits, call(CrossEntropyGrad(), pass.input(kLogits), pass.input(kLabels),
                                pass.input(kMask), pass.take_grad(), pass.take_output(1)));
  }

 private:
  Score score_;
};

Tensor mean_score(Score score, const Tensor& logits, Tensor labels, Tensor mask) {
  if (labels.defined()) {
    labels = labels.dtype() == DType::kInt32 ? labels.to(DType::kInt64) : labels.contiguous();
  }
  if (mask.defined()) mask = mask.contiguous();
  return call(MeanScore(score), logits, std::move(labels), std::move(mask));
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& mask) {
  return mean_score(Score::kCrossEntropy, logits, labels, mask).to(logits.dtype());
}

double accuracy(const Tensor& logits, const Tensor& labels, const Tensor& mask) {
  const NoGrad no_grad;
  return mean_score(Score::kAccuracy, logits, labels, mask).item();
}

}  // namespace nearhop
