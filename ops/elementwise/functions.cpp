#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/op.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/elementwise/functions.h>
#include <nearhop/ops/elementwise/map.h>
#include <nearhop/ops/epilogue/kernels.h>

namespace nearhop {
namespace {

// The second input may be left out.
class ScaledSum final : public PortableOp {
 public:
  ScaledSum(double a, double b) : a_(a), b_(b) {}

  std::string_view name() const override { return "scaled_sum"; }
  OpTraits traits() const override {
    return {.by_rows = {0, 1}, .by_columns = {0, 1}, .overwritable = {0, 1}};
  }
  std::vector<TensorSpec> infer(Inputs in) const override { return {in[0].spec()}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(
        apply_epilogue, context,
        {.dtype = in[0].dtype(),
         .rows = in[0].rows(),
         .cols = in[0].cols(),
         .x = in[0].matrix(),
         .epilogue = {.alpha = a_, .beta = in[1].defined() ? b_ : 0, .addend = in[1].matrix()},
         .out = out[0].mutable_matrix()});
  }

  void backward(Backward& pass) const override {
    Tensor grad = pass.take_grad();
    if (pass.needs_grad(1))
      pass.add_grad(1, call(ScaledSum(b_, 1), grad, pass.take_partial_grad(1)));
    if (!pass.needs_grad(0)) return;
    pass.add_grad(0, call(ScaledSum(a_, 1), std::move(grad), pass.take_partial_grad(0)));
  }

 private:
  double a_;
  double b_;
};

class Map final : public PortableOp {
 public:
  Map(std::string_view name, Function function, double low = 0, double high = 0)
      : name_(name), function_(function), low_(low), high_(high) {}

  std::string_view name() const override { return name_; }
  OpTraits traits() const override {
    return {.by_rows = {0, 1, 2}, .by_columns = {0, 1, 2}, .overwritable = {0, 1, 2}};
  }

  std::vector<TensorSpec> infer(Inputs in) const override { return {in[0].spec()}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    const auto operand = [&](std::size_t i) { return in[i < in.size() ? i : 0].matrix(); };
    NEARHOP_RUN(map, context,
                {.dtype = in[0].dtype(),
                 .function = function_,
                 .rows = in[0].rows(),
                 .cols = in[0].cols(),
                 .a = operand(0),
                 .b = operand(1),
                 .c = operand(2),
                 .low = low_,
                 .high = high_,
                 .out = out[0].mutable_matrix()});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override {
    return {.inputs = selects() ? Positions{0} : Positions{}, .outputs = {0}};
  }

  void backward(Backward& pass) const override {
    Tensor grad = pass.take_grad();
    const Tensor out = pass.take_output();
    if (function_ == Function::kExp) return pass.add_grad(0, mul(std::move(grad), out));
    if (!selects()) return pass.add_grad(0, div(mul(std::move(grad), 0.5), out));
    if (function_ == Function::kMaximum && pass.needs_grad(1)) {
      pass.add_grad(1, call(Map("where", Function::kWhereUnequal), grad, pass.input(0), out));
    }
    if (!pass.needs_grad(0)) return;
    pass.add_grad(0,
                  call(Map("where", Function::kWhereEqual), std::move(grad), pass.input(0), out));
  }

 private:
  // Whether the result is either the first input or something else.
  bool selects() const { return function_ == Function::kMaximum || function_ == Function::kClamp; }

  std::string_view name_;
  Function function_;
  double low_;
  double high_;
};

Tensor mapped(Map op, Tensor x) {
  require_real(op.name(), "x", x);
  const DType dtype = x.dtype();
  return call(std::move(op), widened(std::move(x))).to(dtype);
}

}  // namespace

Tensor scaled_sum(double a, Tensor x, double b, Tensor y) {
  require_real("scaled_sum", "x", x);
  require_spec("scaled_sum", "y", y, x.spec());
  return call(ScaledSum(a, b), std::move(x), std::move(y));
}

Tensor maximum(Tensor a, Tensor b) {
  require_real("maximum", "a", a);
  require_spec("maximum", "b", b, a.spec());
  const DType dtype = a.dtype();
  return call(Map("maximum", Function::kMaximum), widened(std::move(a)), widened(std::move(b)))
      .to(dtype);
}

Tensor clamp(Tensor x, double low, double high) {
  require(low <= high, "clamp", "low must be at most high, found {} and {}", low, high);
  return mapped(Map("clamp", Function::kClamp, low, high), std::move(x));
}

Tensor exp(Tensor x) { return mapped(Map("exp", Function::kExp), std::move(x)); }
Tensor sqrt(Tensor x) { return mapped(Map("sqrt", Function::kSqrt), std::move(x)); }

Tensor mean(const Tensor& x) {
  require_real("mean", "x", x);
  const Tensor total = sum(widened(x));
  return div(total, Tensor::full(total.spec(), static_cast<double>(x.numel()), x.device()))
      .to(x.dtype());
}

}  // namespace nearhop
