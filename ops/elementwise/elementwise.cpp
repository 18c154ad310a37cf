#include <nearhop/engine/check.h>
#include <nearhop/engine/op.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/elementwise/kernels.h>
#include <nearhop/ops/epilogue/epilogue.h>

namespace nearhop {
namespace {

class Mul final : public Op {
 public:
  std::string_view name() const override { return "mul"; }
  OpTraits traits() const override { return {.row_wise = true, .overwritable = {0, 1}}; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    require_float(name(), "a", in[0]);
    require_float(name(), "b", in[1]);
    require_spec(name(), "b", in[1], {in[1].rank() == 0 ? Shape() : in[0].shape(), in[0].dtype()});
    return {in[0].spec()};
  }

  void run_cpu(const Context& context, Inputs in, Outputs out) const override {
    cpu::mul(context, {.dtype = in[0].dtype(),
                       .rows = in[0].rows(),
                       .cols = in[0].cols(),
                       .a = in[0].matrix(),
                       .b = in[1].matrix(),
                       .b_is_scalar = in[1].rank() == 0,
                       .out = out[0].mutable_matrix()});
  }

  Saved saved(Positions inputs_needing_grad) const override {
    Saved saved;
    if (inputs_needing_grad.contains(0)) saved.inputs.add(1);
    if (inputs_needing_grad.contains(1)) saved.inputs.add(0);
    return saved;
  }

  void backward(Backward& pass) const override {
    Tensor grad = pass.take_grad();
    if (pass.needs_grad(1)) {
      const Tensor product = mul(grad, pass.input(0));
      pass.add_grad(1, pass.input_spec(1).shape.rank() == 0 ? sum(product) : product);
    }
    if (pass.needs_grad(0)) pass.add_grad(0, mul(std::move(grad), pass.input(1)));
  }
};

class Sum final : public Op {
 public:
  std::string_view name() const override { return "sum"; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {{{}, in[0].dtype()}}; }

  void run_cpu(const Context& context, Inputs in, Outputs out) const override {
    cpu::sum(context, {.dtype = in[0].dtype(),
                       .count = in[0].numel(),
                       .x = in[0].matrix().data,
                       .out = out[0].mutable_matrix().data});
  }

  void backward(Backward& pass) const override {
    const Tensor grad = pass.take_grad();
    pass.add_grad(0, mul(Tensor::full(pass.input_spec(0), 1, grad.device()), grad));
  }
};

}  // namespace

Tensor add(Tensor a, Tensor b) {
  require_float("add", "a", a);
  require_spec("add", "b", b, a.spec());
  return apply_epilogue(std::move(a), {.addend = std::move(b)});
}

Tensor mul(Tensor a, Tensor b) { return call(Mul(), std::move(a), std::move(b)); }

Tensor mul(Tensor a, double b) {
  require_float("mul", "a", a);
  Tensor factor = Tensor::full({{}, a.dtype()}, b, a.device());
  return mul(std::move(a), std::move(factor));
}

Tensor sum(const Tensor& x) {
  require_float("sum", "x", x);
  return call(Sum(), x.contiguous());
}

}  // namespace nearhop
