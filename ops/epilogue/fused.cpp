#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/random.h>
#include <nearhop/engine/step_input.h>
#include <nearhop/ops/epilogue/dropout_hash.h>
#include <nearhop/ops/epilogue/fusion.h>
#include <nearhop/ops/share/share.h>

namespace nearhop {
namespace {

// Its outputs are the gradient of the result, unless that is the incoming one unchanged, and then
// that of the bias, if it is wanted.
class EpilogueGrad final : public PortableOp {
 public:
  enum : std::uint8_t { kGrad, kOut, kDropoutKey };

  EpilogueGrad(Activation activation, double dropout, bool for_bias)
      : activation_(activation), dropout_(dropout), for_bias_(for_bias) {}

  bool changes_grad() const { return activation_ != Activation::kNone || dropout_ > 0; }

  std::string_view name() const override { return changes_grad() ? "epilogue_grad" : "bias_grad"; }
  OpTraits traits() const override {
    return {.overwritable = changes_grad() ? Positions{kGrad} : Positions{}};
  }

  std::vector<TensorSpec> infer(Inputs in) const override {
    std::vector<TensorSpec> specs;
    if (changes_grad()) specs.push_back(in[kGrad].spec());
    if (for_bias_) specs.push_back({{in[kGrad].cols()}, accumulator_of(in[kGrad].dtype())});
    return specs;
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(epilogue_grad, context,
                {.dtype = in[kGrad].dtype(),
                 .rows = in[kGrad].rows(),
                 .cols = in[kGrad].cols(),
                 .grad = in[kGrad].matrix(),
                 .out = in[kOut].matrix(),
                 .epilogue = {.activation = activation_,
                              .dropout = dropout_,
                              .dropout_key = in[kDropoutKey].data<std::int64_t>()},
                 .grad_result = changes_grad() ? out.front().mutable_matrix() : MutableMatrixRef{},
                 .grad_bias = for_bias_ ? out.back().mutable_matrix().data : nullptr});
  }

  std::vector<OpCall> fuse(const OpCall& producer, const OpCall& call,
                           int position) const override {
    if (position != kGrad || activation_ != Activation::kRelu) return {};
    const Tensor& result = call.outputs.front();
    std::vector<OpCall> calls = merge_relu_grad(producer, call.inputs[kOut], dropout_, result);
    if (!calls.empty() && for_bias_) {
      calls.push_back({std::make_shared<const EpilogueGrad>(Activation::kNone, 0, true),
                       {result, {}, {}},
                       {call.outputs.back()}});
    }
    return calls;
  }

 private:
  Activation activation_;
  double dropout_;
  bool for_bias_;
};

void require_numbers(std::string_view op, const Tensor& key, std::int64_t rows) {
  const std::int64_t count = key.defined() ? key.numel() - dropout_hash::kFirstNumber : 0;
  require(count == 0 || count >= rows, op, "the share must number all {} rows, found {} numbers",
          rows, count);
}

}  // namespace

FusedEpilogue::FusedEpilogue(std::string_view op, const Epilogue& epilogue)
    : activation_(epilogue.activation), dropout_(epilogue.dropout) {
  require(dropout_ >= 0 && dropout_ <= 1, op, "dropout must be from 0 to 1, found {}", dropout_);
}

void FusedEpilogue::check(std::string_view op, Inputs inputs, const TensorSpec& result) {
  require_numbers(op, inputs[kDropoutKey], result.shape.rows());
  if (inputs[kAddend].defined()) require_spec(op, "addend", inputs[kAddend], result);
  if (inputs[kBias].defined()) {
    require_spec(op, "bias", inputs[kBias], {{result.shape.cols()}, accumulator_of(result.dtype)});
  }
}

EpilogueArgs FusedEpilogue::args(Inputs inputs) const {
  return {.beta = inputs[kAddend].defined() ? 1.0 : 0.0,
          .addend = inputs[kAddend].matrix(),
          .bias = inputs[kBias].matrix().data,
          .activation = activation_,
          .dropout = dropout_,
          .dropout_key = inputs[kDropoutKey].data<std::int64_t>(),
          .gate = has_gate() ? inputs[gate_].matrix() : MatrixRef{},
          .gate_scale = gate_scale_};
}

Positions FusedEpilogue::splitting(Positions operands) const {
  operands.add(kAddend);
  return dropout_ == 0 && !has_gate() ? operands : Positions{};
}

Positions FusedEpilogue::overwritable(Positions operands) const {
  operands.add(kAddend);
  if (has_gate()) operands.add(gate_);
  return operands;
}

FusedEpilogue FusedEpilogue::followed_by(const FusedEpilogue& next) const {
  FusedEpilogue both = next;
  if (next.activation_ == Activation::kNone) both.activation_ = activation_;
  return both;
}

FusedEpilogue FusedEpilogue::gated_by(int position, double dropout) const {
  FusedEpilogue gated = *this;
  gated.gate_ = position;
  gated.gate_scale_ = dropout_hash::scale(dropout);
  return gated;
}

std::shared_ptr<const Op> EpilogueOp::with_epilogue(const FusedEpilogue& epilogue) const {
  std::shared_ptr<EpilogueOp> op = copy();
  op->epilogue_ = epilogue;
  return op;
}

Saved FusedEpilogue::saved() const {
  Saved saved{.inputs = {kDropoutKey}};
  if (activation_ != Activation::kNone) saved.outputs.add(0);
  return saved;
}

Tensor FusedEpilogue::backward(Backward& pass) const {
  const EpilogueGrad op(activation_, dropout_, pass.needs_grad(kBias));
  Tensor grad = pass.take_grad();
  if (op.changes_grad() || pass.needs_grad(kBias)) {
    const auto grads = call_all(op, op.changes_grad() ? std::exchange(grad, {}) : grad,
                                pass.take_output(), pass.input(kDropoutKey));
    if (op.changes_grad()) grad = grads.front();
    pass.add_grad(kBias, grads.back());
  }
  pass.add_grad(kAddend, grad);
  return grad;
}

Tensor bias_for_kernels(const Tensor& bias) {
  return bias.defined() ? widened(bias).contiguous() : bias;
}

Tensor draw_dropout_key(double probability, Device device) {
  if (probability == 0) return {};
  const Tensor numbers = current_share().rows;
  const std::int64_t count = numbers.defined() ? numbers.numel() : 0;
  const TensorSpec spec{{dropout_hash::kFirstNumber + count}, DType::kInt64};
  return step_input(spec, device, [numbers, count](Tensor& tensor) {
    auto* const key = tensor.mutable_data<std::int64_t>();
    key[0] = static_cast<std::int64_t>(next_random_key().bits(0));
    key[dropout_hash::kNumbered] = count;
    std::copy_n(numbers.data<std::int64_t>(), count, key + dropout_hash::kFirstNumber);
  });
}

Tensor draw_edge_dropout_key(double probability, const Graph& graph) {
  if (probability == 0) return {};
  const auto& numbers = current_share().edges;
  const ShareScope scope({.rows = numbers ? numbers(graph) : Tensor()});
  Tensor key = draw_dropout_key(probability, graph.device());
  require_numbers("dropout", key, graph.num_edges());
  return key;
}

}  // namespace nearhop
