#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/op.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/elementwise/kernels.h>
#include <nearhop/ops/elementwise/row_dots.h>
#include <nearhop/ops/epilogue/epilogue.h>
#include <nearhop/ops/rows/kernels.h>

namespace nearhop {
namespace {

// Each element of the result is the dot product of the inputs over an equal run of a row.
class RunProducts final : public PortableOp {
 public:
  explicit RunProducts(const Shape& shape) : shape_(shape) {}

  std::string_view name() const override { return "run_products"; }
  std::vector<TensorSpec> infer(Inputs in) const override {
    return {{shape_, accumulator_of(in[0].dtype())}};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(parallel_dots, context,
                {.dtype = out[0].dtype(),
                 .count = shape_.rows(),
                 .heads = shape_.cols(),
                 .out = out[0].mutable_matrix().data,
                 .a = rows_of(in[0]),
                 .b = rows_of(in[1])});
  }

 private:
  Shape shape_;
};

// The product of two tensors of one shape, summed over all that `result` would be broadcast to.
Tensor summed_product(const Tensor& a, const Tensor& b, const TensorSpec& result) {
  if (result == a.spec()) return mul(a, b);
  if (result.shape == a.shape()) return mul(widened(a), widened(b));
  if (result.shape.rank() > 0) return call(RunProducts(result.shape), a, b).to(result.dtype);
  if (!is_half(a.dtype())) return sum(mul(a, b));
  return sum(call(RunProducts({a.rows()}), a, b)).to(result.dtype);
}

class Arithmetic final : public PortableOp {
 public:
  Arithmetic(std::string_view name, Combine op) : name_(name), op_(op) {}

  std::string_view name() const override { return name_; }
  OpTraits traits() const override { return {.by_rows = {0, 1}, .overwritable = {0, 1}}; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    const Tensor& a = in[0];
    const Tensor& b = in[1];
    require_real(name(), "a", a);
    require_real(name(), "b", b);
    if (op_ == Combine::kSub) require_spec(name(), "b", b, a.spec());
    require(b.rank() == 0 || (a.rank() > 0 && b.rows() == a.rows()), name(),
            "b must be a scalar or have the rows of a {}, found shape {}", a.shape(), b.shape());
    require_broadcast(name(), "b", b, "a", a);
    return {a.spec()};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    Rows b = rows_of(in[1]);
    if (in[1].rank() == 0) b.matrix.ld = 0;
    NEARHOP_RUN(parallel_combine, context,
                {in[0].dtype(), op_, in[0].rows(), mutable_rows_of(out[0]), rows_of(in[0]), b});
  }

  Saved saved(Positions inputs_needing_grad) const override {
    Saved saved;
    if (op_ == Combine::kSub) return saved;
    if (inputs_needing_grad.contains(0) || op_ == Combine::kDiv) saved.inputs.add(1);
    if (inputs_needing_grad.contains(1)) saved.inputs.add(0);
    return saved;
  }

  void backward(Backward& pass) const override {
    Tensor grad = pass.take_grad();
    const Tensor& b = pass.input(1);
    if (op_ == Combine::kDiv) grad = div(std::exchange(grad, {}), b);
    if (pass.needs_grad(1)) {
      Tensor of_b =
          op_ == Combine::kSub ? grad : summed_product(grad, pass.input(0), pass.input_spec(1));
      if (op_ == Combine::kDiv) of_b = div(std::exchange(of_b, {}), b);
      pass.add_grad(1, op_ == Combine::kMul ? std::move(of_b) : mul(std::move(of_b), -1));
    }
    if (!pass.needs_grad(0)) return;
    pass.add_grad(0, op_ == Combine::kMul ? mul(std::move(grad), b) : std::move(grad));
  }

 private:
  std::string_view name_;
  Combine op_;
};

class Sum final : public PortableOp {
 public:
  std::string_view name() const override { return "sum"; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {{{}, in[0].dtype()}}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(sum, context,
                {.dtype = in[0].dtype(),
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
  require_real("add", "a", a);
  require_spec("add", "b", b, a.spec());
  return apply_epilogue(std::move(a), {.addend = std::move(b)});
}

Tensor sub(Tensor a, Tensor b) {
  return call(Arithmetic("sub", Combine::kSub), std::move(a), std::move(b));
}

Tensor mul(Tensor a, Tensor b) {
  return call(Arithmetic("mul", Combine::kMul), std::move(a), std::move(b));
}

Tensor div(Tensor a, Tensor b) {
  return call(Arithmetic("div", Combine::kDiv), std::move(a), std::move(b));
}

Tensor mul(Tensor a, double b) {
  require_real("mul", "a", a);
  Tensor factor = Tensor::full({{}, accumulator_of(a.dtype())}, b, a.device());
  return mul(std::move(a), std::move(factor));
}

Tensor row_dots(const Tensor& a, const Tensor& b) {
  require_float("row_dots", "a", a);
  require_spec("row_dots", "b", b, a.spec());
  return call(RunProducts({a.rows(), 1}), a, b);
}

Tensor sum(const Tensor& x) {
  require_real("sum", "x", x);
  return call(Sum(), widened(x).contiguous()).to(x.dtype());
}

}  // namespace nearhop
