#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/ops/epilogue/epilogue.h>
#include <nearhop/ops/epilogue/fusion.h>

#include <array>

namespace nearhop {
namespace {

class ApplyEpilogue final : public EpilogueOp {
 public:
  static constexpr int kX = FusedEpilogue::kNumInputs;

  explicit ApplyEpilogue(const Epilogue& epilogue) : EpilogueOp("epilogue", epilogue) {}

  std::string_view name() const override { return "epilogue"; }
  OpTraits traits() const override {
    return {.by_rows = epilogue().splitting({kX}), .overwritable = epilogue().overwritable({kX})};
  }

  std::vector<TensorSpec> infer(Inputs in) const override {
    require_real(name(), "x", in[kX]);
    FusedEpilogue::check(name(), in, in[kX].spec());
    return {in[kX].spec()};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(apply_epilogue, context,
                {.dtype = in[kX].dtype(),
                 .rows = in[kX].rows(),
                 .cols = in[kX].cols(),
                 .x = in[kX].matrix(),
                 .epilogue = epilogue().args(in),
                 .out = out[0].mutable_matrix()});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override { return epilogue().saved(); }
  void backward(Backward& pass) const override { pass.add_grad(kX, epilogue().backward(pass)); }

  std::vector<OpCall> fuse(const OpCall& producer, const OpCall& call,
                           int position) const override {
    return merge_epilogue(producer, call, position, kX, epilogue());
  }

 private:
  std::shared_ptr<EpilogueOp> copy() const override {
    return std::make_shared<ApplyEpilogue>(*this);
  }
};

}  // namespace

Activation parse_activation(std::string_view name) {
  return parse_enum<Activation>("activation", kActivationNames, name);
}

Tensor apply_epilogue(Tensor x, Epilogue epilogue) {
  if (!epilogue.addend.defined() && !epilogue.bias.defined() &&
      epilogue.activation == Activation::kNone && epilogue.dropout == 0) {
    return x;
  }
  ApplyEpilogue op(epilogue);
  return call_with_epilogue(std::move(op), std::move(epilogue), std::move(x));
}

Tensor relu(Tensor x) { return apply_epilogue(std::move(x), {.activation = Activation::kRelu}); }

Tensor dropout(Tensor x, double probability) {
  return apply_epilogue(std::move(x), {.dropout = probability});
}

}  // namespace nearhop
