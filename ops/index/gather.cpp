#include <nearhop/engine/check.h>
#include <nearhop/engine/op.h>
#include <nearhop/graph/validation.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/index/kernels.h>

namespace nearhop {
namespace {

Tensor checked_index(std::string_view op, const Tensor& index, const Tensor& indexed) {
  require(indexed.rank() > 0, op, "a scalar has no rows");
  const Tensor vector = index_vector(op, "index", index);
  check_nodes(op, "index", vector, indexed.rows(), "row");
  return vector.to(DType::kInt64);
}

template <class Void>
BasicRows<Void> picked(const BasicRows<Void>& rows, const Tensor& index) {
  return {rows.matrix, rows.cols, index.data<std::int64_t>(), true};
}

class Gather final : public Op {
 public:
  enum : std::uint8_t { kX, kIndex };

  std::string_view name() const override { return "gather"; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    return {{in[kX].shape().with(0, in[kIndex].numel()), in[kX].dtype()}};
  }

  void run_cpu(const Context& /*context*/, Inputs in, Outputs out) const override {
    cpu::parallel_combine({.dtype = out[0].dtype(),
                           .op = Combine::kCopy,
                           .count = out[0].rows(),
                           .out = mutable_rows_of(out[0]),
                           .a = picked(rows_of(in[kX]), in[kIndex]),
                           .bypasses_cache = cpu::outgrows_cache(out[0].dtype(), out[0].numel())});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override { return {.inputs = {kIndex}}; }

  void backward(Backward& pass) const override {
    if (!pass.needs_grad(kX)) return;
    const Tensor grad = pass.take_grad();
    Tensor total = pass.take_partial_grad(kX);
    if (!total.defined()) total = Tensor::zeros(pass.input_spec(kX), grad.device());
    pass.add_grad(kX, scatter_add(std::move(total), pass.input(kIndex), grad));
  }
};

class ScatterAdd final : public Op {
 public:
  enum : std::uint8_t { kTotal, kIndex, kX };

  std::string_view name() const override { return "scatter_add"; }
  OpTraits traits() const override { return {.overwritable = {kTotal}}; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    const Tensor& total = in[kTotal];
    require_spec(name(), "x", in[kX], {total.shape().with(0, in[kIndex].numel()), total.dtype()});
    return {total.spec()};
  }

  void run_cpu(const Context& context, Inputs in, Outputs out) const override {
    if (!out[0].is_view_of(in[kTotal])) out[0].copy_from(in[kTotal]);
    cpu::scatter_add(context, {.dtype = out[0].dtype(),
                               .count = in[kX].rows(),
                               .x = rows_of(in[kX]),
                               .total = picked(mutable_rows_of(out[0]), in[kIndex])});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override { return {.inputs = {kIndex}}; }

  void backward(Backward& pass) const override {
    Tensor grad = pass.take_grad();
    if (pass.needs_grad(kX)) pass.add_grad(kX, gather(grad, pass.input(kIndex)));
    pass.add_grad(kTotal, std::move(grad));
  }
};

}  // namespace

Tensor gather(const Tensor& x, const Tensor& index) {
  require_float("gather", "x", x);
  return call(Gather(), x, checked_index("gather", index, x));
}

Tensor scatter_add(Tensor total, const Tensor& index, const Tensor& x) {
  require_float("scatter_add", "total", total);
  Tensor rows = checked_index("scatter_add", index, total);
  return call(ScatterAdd(), std::move(total), std::move(rows), x);
}

}  // namespace nearhop
