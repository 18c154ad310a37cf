#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/op.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/validation.h>
#include <nearhop/ops/index/check.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/index/groups.h>
#include <nearhop/ops/matmul/kernels.h>
#include <nearhop/ops/matmul/narrow_relation.h>
#include <nearhop/ops/matmul/relation.h>
#include <nearhop/ops/rows/kernels.h>

namespace nearhop {
namespace {

// For each segment, with x and y its rows: x W, or x W^T, or x^T y.
enum class Product : std::uint8_t { kPlain, kTransposedWeight, kOuter };

class SegmentMatmul final : public PortableOp {
 public:
  SegmentMatmul(const Tensor& offsets, Product product, DType result)
      : offsets_(offsets.to(Device{})), product_(product), result_(result) {}

  std::string_view name() const override { return "segment_matmul"; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    const Shape shape =
        product_ == Product::kOuter
            ? Shape{offsets_.numel() - 1, in[0].cols(), in[1].cols()}
            : Shape{in[0].rows(), in[1].shape()[product_ == Product::kPlain ? 2 : 1]};
    return {{shape, result_}};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    const Rows a = rows_of(in[0]);
    const Tensor rounded = in[1].detach().to(in[0].dtype());
    const Rows b = rows_of(rounded);
    const MutableRows c = mutable_rows_of(out[0]);
    const DType dtype = in[0].dtype();
    const bool is_outer = product_ == Product::kOuter;
    const Shape& weights = (is_outer ? out[0] : in[1]).shape();
    const auto multiply = [&](std::int64_t segment) {
      const std::int64_t* const offset = offsets_.data<std::int64_t>() + segment;
      const std::int64_t rows = offset[1] - offset[0];
      const auto part = [&](const auto& whole, bool has_weights) {
        auto matrix = whole.from(has_weights ? segment : offset[0]).matrix;
        if (has_weights) matrix.ld = weights[2];
        return matrix;
      };
      NEARHOP_RUN(matmul, context,
                  {.dtype = dtype,
                   .m = is_outer ? a.cols : rows,
                   .n = is_outer ? b.cols : c.cols,
                   .k = is_outer ? rows : a.cols,
                   .a = part(a, false),
                   .trans_a = is_outer,
                   .b = part(b, !is_outer),
                   .trans_b = product_ == Product::kTransposedWeight,
                   .epilogue = {},
                   .out = part(c, is_outer),
                   .out_dtype = result_});
    };
    if (!context.device().is_cpu()) {
      for (std::int64_t segment = 0; segment < weights[0]; ++segment) multiply(segment);
      return;
    }
    // Large products also spread over the threads themselves.
    const std::int64_t work = (in[0].rows() / (weights[0] + 1) + 8) * weights.cols() / 16;
    parallel_each(weights[0], work, multiply);
  }

  Saved saved(Positions inputs_needing_grad) const override {
    Saved saved;
    if (inputs_needing_grad.contains(0)) saved.inputs.add(1);
    if (inputs_needing_grad.contains(1)) saved.inputs.add(0);
    return saved;
  }

  void backward(Backward& pass) const override {
    const Tensor grad = pass.take_grad();
    if (pass.needs_grad(1)) {
      const SegmentMatmul op(offsets_, Product::kOuter, pass.input_spec(1).dtype);
      pass.add_grad(1, call(op, pass.input(0), grad));
    }
    if (pass.needs_grad(0)) {
      const SegmentMatmul op(offsets_, Product::kTransposedWeight, result_);
      pass.add_grad(0, call(op, grad, pass.input(1)));
    }
  }

 private:
  Tensor offsets_;  // on the CPU, which starts a product for each segment
  Product product_;
  DType result_;
};

void require_operands(std::string_view op, const Tensor& x, const Tensor& weight) {
  require_real(op, "x", x);
  require_real(op, "weight", weight);
  require(x.rank() == 2 && weight.rank() == 3, op,
          "expected x of [rows, in] and weight of [relations, in, out], found {} and {}", x.shape(),
          weight.shape());
  const DType dtype = is_half(weight.dtype()) ? x.dtype() : accumulator_of(x.dtype());
  require_spec(op, "weight", weight, {weight.shape().with(1, x.cols()), dtype});
}

}  // namespace

Tensor segment_matmul(const Tensor& x, const Tensor& weight, const Tensor& offsets) {
  constexpr std::string_view kOp = "segment_matmul";
  require_operands(kOp, x, weight);
  const Tensor begins = checked_offsets(kOp, offsets, x.rows(), "rows of x");
  require(begins.numel() == weight.rows() + 1, kOp,
          "offsets must have one more entry than the {} relations, found {}", weight.rows(),
          begins.numel());
  if (is_narrow_product(x, weight)) return multiply_narrow(x, weight, begins.to(Device{}), true);
  return call(SegmentMatmul(begins, Product::kPlain, x.dtype()), x, weight);
}

Tensor relation_matmul(const Tensor& x, const Tensor& weight, const Tensor& relation) {
  constexpr std::string_view kOp = "relation_matmul";
  require_operands(kOp, x, weight);
  const Tensor index = index_vector(kOp, "relation", relation);
  require(index.numel() == x.rows(), kOp,
          "relation must have an entry for each of the {} rows of x, found {}", x.rows(),
          index.numel());
  require_same_device(kOp, "relation", index.device(), "x", x.device());
  check_node_counts(kOp, weight.rows());
  const Tensor checked = index_below(kOp, "relation", index, weight.rows(), "relation");
  if (is_narrow_product(x, weight)) return multiply_narrow(x, weight, checked, false);
  const Graph groups = groups_by_index(index, weight.rows());
  const SegmentMatmul op(groups.structure().offsets(), Product::kPlain, x.dtype());
  if (!groups.edge_order().defined()) return call(op, x, weight);
  return gather(call(op, gather(x, groups.edge_order()), weight), groups.edge_positions());
}

}  // namespace nearhop
