// The CPU usually works on the pairs as they come. On a GPU the gradients would need atomics, so
// there the pairs are sorted into a graph.
#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/op.h>
#include <nearhop/graph/validation.h>
#include <nearhop/ops/index/check.h>
#include <nearhop/ops/pairs/kernels.h>
#include <nearhop/ops/pairs/pairs.h>
#include <nearhop/ops/sddmm/sddmm.h>

namespace nearhop {
namespace {

constexpr std::string_view kName = "pair_dot";

template <class Void>
BasicRows<Void> picked(const BasicRows<Void>& rows, const Tensor& index) {
  return rows.listed(index.data<std::int64_t>());
}

// total[to[i]] += grad[i] * other[from[i]], in the order of i.
class PairGrad final : public Op {
 public:
  enum : std::uint8_t { kTotal, kTo, kOther, kFrom, kGrad };

  std::string_view name() const override { return "pair_dot_grad"; }
  OpTraits traits() const override { return {.overwritable = {kTotal}}; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {in[kTotal].spec()}; }

  void run_cpu(const Context& /*context*/, Inputs in, Outputs out) const override {
    if (out[0].matrix().data != in[kTotal].matrix().data) out[0].copy_from(in[kTotal]);
    cpu::add_scaled_rows({.dtype = out[0].dtype(),
                          .count = in[kGrad].rows(),
                          .total = picked(mutable_rows_of(out[0]), in[kTo]),
                          .x = picked(rows_of(in[kOther]), in[kFrom]),
                          .factors = in[kGrad].matrix().data});
  }
};

class PairDot final : public Op {
 public:
  enum : std::uint8_t { kXSrc, kXDst, kSrc, kDst };

  std::string_view name() const override { return kName; }
  std::vector<TensorSpec> infer(Inputs in) const override {
    return {{in[kSrc].shape(), in[kXSrc].dtype()}};
  }

  void run_cpu(const Context& context, Inputs in, Outputs out) const override {
    // Checked here, so that the pairs may be a step_input().
    index_below(kName, "src", in[kSrc], in[kXSrc].rows(), "row");
    index_below(kName, "dst", in[kDst], in[kXDst].rows(), "row");
    cpu::parallel_dots(context, {.dtype = out[0].dtype(),
                                 .count = out[0].rows(),
                                 .heads = 1,
                                 .out = out[0].mutable_matrix().data,
                                 .a = picked(rows_of(in[kXSrc]), in[kSrc]),
                                 .b = picked(rows_of(in[kXDst]), in[kDst])});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override {
    return {.inputs = Positions::all()};
  }

  void backward(Backward& pass) const override {
    const Tensor grad = pass.take_grad().contiguous();
    const auto send = [&](int x, int to, int other, int from) {
      if (!pass.needs_grad(x)) return;
      Tensor total = pass.take_partial_grad(x);
      if (!total.defined()) total = Tensor::zeros(pass.input_spec(x));
      pass.add_grad(x, call(PairGrad(), std::move(total), pass.input(to), pass.input(other),
                            pass.input(from), grad));
    };
    send(kXSrc, kSrc, kXDst, kDst);
    send(kXDst, kDst, kXSrc, kSrc);
  }
};

}  // namespace

Tensor pair_dot(const Tensor& x_src, const Tensor& x_dst, const Tensor& src, const Tensor& dst) {
  require_real(kName, "x_src", x_src);
  require_real(kName, "x_dst", x_dst);
  require(x_src.rank() == 2, kName, "x_src must be [rows, width], found shape {}", x_src.shape());
  require_spec(kName, "x_dst", x_dst, {{x_dst.rows(), x_src.cols()}, x_src.dtype()});
  const Tensor from = index_vector(kName, "src", src).to(DType::kInt64);
  const Tensor to = index_vector(kName, "dst", dst).to(DType::kInt64);
  require(from.numel() == to.numel(), kName, "src and dst must have one length, found {} and {}",
          from.numel(), to.numel());
  require_same_device(kName, "src", src.device(), "x_src", x_src.device());
  // Sorting pays where rows come from memory, and each is used several times.
  const bool sorts =
      !x_src.device().is_cpu() ||
      (cpu::outgrows_cache(x_dst.dtype(), x_dst.numel()) && to.numel() > 4 * x_dst.rows());
  if (!sorts) {
    // The gradients are added up in memory, pair by pair, which 16 bits would not survive.
    const Tensor wide = widened(x_src);
    return call(PairDot(), wide, &x_src == &x_dst ? wide : widened(x_dst), from, to)
        .to(x_src.dtype());
  }
  return sddmm(Graph::from_edges(from, to, NodeCounts(x_src.rows(), x_dst.rows())), x_src, x_dst);
}

}  // namespace nearhop
