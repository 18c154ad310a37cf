#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/op.h>
#include <nearhop/ops/edges/check.h>
#include <nearhop/ops/index/check.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/index/groups.h>
#include <nearhop/ops/index/kernels.h>
#include <nearhop/ops/index/loops.h>
#include <nearhop/ops/index/reduction.h>

namespace nearhop {
namespace {

Tensor checked_index(std::string_view op, const Tensor& index, const Tensor& indexed) {
  require(indexed.rank() > 0, op, "a scalar has no rows");
  Tensor rows = index_below(op, "index", index, indexed.rows(), "row");
  require_same_device(op, "index", index.device(), "what it indexes", indexed.device());
  return rows;
}

class Gather final : public PortableOp {
 public:
  enum : std::uint8_t { kX, kIndex };

  std::string_view name() const override { return "gather"; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    return {{in[kX].shape().with(0, in[kIndex].numel()), in[kX].dtype()}};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    // A copy keeps every bit, so integers can pass as floats.
    DType dtype = out[0].dtype();
    if (size_of(dtype) >= 4) dtype = size_of(dtype) == 4 ? DType::kFloat32 : DType::kFloat64;
    const std::int64_t cols = out[0].cols();
    NEARHOP_RUN(gather, context,
                {.count = out[0].rows(),
                 .size = in[kX].rows(),
                 .x = Rows{in[kX].matrix(), cols, dtype}.listed(in[kIndex].data<std::int64_t>()),
                 .out = {out[0].mutable_matrix(), cols, dtype}});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override { return {.inputs = {kIndex}}; }

  void backward(Backward& pass) const override {
    if (!pass.needs_grad(kX)) return;
    const Tensor grad = pass.take_grad();
    Tensor total = pass.take_partial_grad(kX);
    const TensorSpec spec = pass.input_spec(kX);
    if (!total.defined() && reduces_directly(grad)) {
      const Tensor index =
          index_below(name(), "index", pass.input(kIndex), spec.shape.rows(), "row");
      return pass.add_grad(kX, scatter_directly(grad, index, spec.shape.rows(), Reduce::kSum));
    }
    if (!total.defined()) {
      total = Tensor::zeros({spec.shape, accumulator_of(spec.dtype)}, grad.device());
    }
    pass.add_grad(kX, scatter_add(std::move(total), pass.input(kIndex), grad).to(spec.dtype));
  }
};

class ScatterAdd final : public PortableOp {
 public:
  enum : std::uint8_t { kTotal, kIndex, kX };

  std::string_view name() const override { return "scatter_add"; }
  OpTraits traits() const override { return {.overwritable = {kTotal}}; }

  std::vector<TensorSpec> infer(Inputs in) const override { return {in[kTotal].spec()}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    if (!out[0].is_view_of(in[kTotal])) out[0].copy_from(in[kTotal]);
    NEARHOP_RUN(scatter_add, context,
                {.dtype = out[0].dtype(),
                 .count = in[kX].rows(),
                 .size = out[0].rows(),
                 .x = rows_of(in[kX]),
                 .total = mutable_rows_of(out[0]).listed(in[kIndex].data<std::int64_t>())});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override { return {.inputs = {kIndex}}; }

  void backward(Backward& pass) const override {
    Tensor grad = pass.take_grad();
    if (pass.needs_grad(kX)) {
      pass.add_grad(kX, gather(grad.to(pass.input_spec(kX).dtype), pass.input(kIndex)));
    }
    pass.add_grad(kTotal, std::move(grad));
  }
};

}  // namespace

Tensor gather(const Tensor& x, const Tensor& index) {
  require_gatherable("gather", "x", x);
  return call(Gather(), x, checked_index("gather", index, x));
}

Tensor scatter_add(Tensor total, const Tensor& index, const Tensor& x) {
  require_real("scatter_add", "total", total);
  const DType dtype = total.dtype();
  Tensor rows = checked_index("scatter_add", index, total);
  const bool has_narrower_x = dtype == DType::kFloat32 && x.defined() && is_half(x.dtype());
  require_spec_or_float32(
      "scatter_add", "x", x,
      {total.shape().with(0, rows.numel()), has_narrower_x ? x.dtype() : dtype});
  Tensor sums = widened(std::move(total));
  if (rows.device().is_cpu()) {
    const Tensor terms = x.cols() < cpu::kNarrowCols ? x.contiguous() : x;
    return call(ScatterAdd(), std::move(sums), std::move(rows), terms).to(dtype);
  }
  // A GPU's lanes could add to one row only atomically, so there each row's terms are summed first.
  const NamedGroups groups(rows, sums.rows());
  Tensor terms = reduce_groups(groups.graph, x, Reduce::kSum, sums.dtype());
  return call(ScatterAdd(), std::move(sums), groups.numbers, std::move(terms)).to(dtype);
}

}  // namespace nearhop
