#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/op.h>
#include <nearhop/ops/loss/classification.h>
#include <nearhop/ops/loss/kernels.h>

namespace nearhop {
namespace {

enum : std::uint8_t { kLabels, kMask, kCount, kLogits, kGrad };

std::string_view name_of(Measure measure) {
  return measure == Measure::kAccuracy ? "accuracy" : "cross_entropy";
}

Labels labels_of(Inputs in, std::int64_t classes) {
  return {in[kLabels].rows(), classes, in[kLabels].data<std::int64_t>(), in[kMask].data<bool>()};
}

LabelledRows labelled_rows(Inputs in) {
  return {labels_of(in, in[kLogits].cols()), in[kLogits].dtype(), in[kLogits].matrix(),
          in[kCount].data<std::int64_t>()};
}

// This alone waits for a GPU. It does not depend on the logits, so a plan does it once.
class CountLabels final : public PortableOp {
 public:
  CountLabels(std::string_view caller, std::int64_t classes) : caller_(caller), classes_(classes) {}

  std::string_view name() const override { return "count_labels"; }
  std::vector<TensorSpec> infer(Inputs /*in*/) const override { return {{{}, DType::kInt64}}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    const LabelTally tally = NEARHOP_RUN(tally_labels, context, labels_of(in, classes_));
    if (tally.bad_row != LabelTally::kNoRow) {
      fail(caller_, "labels[{}] is {}; expected a class below {}, or -1 for no label",
           tally.bad_row, in[kLabels].narrow(0, tally.bad_row, 1).to_vector<std::int64_t>()[0],
           classes_);
    }
    require(tally.count > 0, caller_, "none of the {} rows is both in the mask and labelled",
            in[kLabels].rows());
    out[0].copy_from(Tensor::of<std::int64_t>({tally.count}, {}));
  }

 private:
  std::string_view caller_;
  std::int64_t classes_;
};

class CrossEntropyGrad final : public PortableOp {
 public:
  std::string_view name() const override { return "cross_entropy_grad"; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {in[kLogits].spec()}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(cross_entropy_grad, context,
                {.input = labelled_rows(in),
                 .grad = in[kGrad].data<double>(),
                 .grad_logits = out[0].mutable_matrix()});
  }
};

class MeanScore final : public PortableOp {
 public:
  explicit MeanScore(Measure measure) : measure_(measure) {}

  std::string_view name() const override { return name_of(measure_); }
  std::vector<TensorSpec> infer(Inputs /*in*/) const override { return {{{}, DType::kFloat64}}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(
        mean_score, context,
        {.measure = measure_, .input = labelled_rows(in), .mean = out[0].mutable_data<double>()});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override {
    return {.inputs = Positions::all()};
  }

  void backward(Backward& pass) const override {
    pass.add_grad(kLogits, call(CrossEntropyGrad(), pass.input(kLabels), pass.input(kMask),
                                pass.input(kCount), pass.input(kLogits), pass.take_grad()));
  }

 private:
  Measure measure_;
};

// As float64.
Tensor mean_score(Measure measure, const Tensor& logits, Tensor labels, Tensor mask) {
  const std::string_view op = name_of(measure);
  require_real(op, "logits", logits);
  require(logits.rank() == 2, op, "logits must be [rows, classes], found shape {}", logits.shape());
  if (labels.defined()) {
    labels = labels.dtype() == DType::kInt32 ? labels.to(DType::kInt64) : labels.contiguous();
  }
  require_spec(op, "labels", labels, {{logits.rows()}, DType::kInt64});
  if (mask.defined()) {
    require_spec(op, "mask", mask, {{logits.rows()}, DType::kBool});
    require_same_device(op, "mask", mask.device(), "labels", labels.device());
    mask = mask.contiguous();
  }
  Tensor count = call(CountLabels(op, logits.cols()), labels, mask);
  return call(MeanScore(measure), std::move(labels), std::move(mask), std::move(count),
              widened(logits));
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& mask) {
  const Tensor loss = mean_score(Measure::kCrossEntropy, logits, labels, mask);
  return loss.to(accumulator_of(logits.dtype()));
}

double accuracy(const Tensor& logits, const Tensor& labels, const Tensor& mask) {
  const NoGrad no_grad;
  return mean_score(Measure::kAccuracy, logits, labels, mask).item();
}

}  // namespace nearhop
