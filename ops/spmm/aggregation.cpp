#include <nearhop/engine/autocast.h>
#include <nearhop/engine/copy.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/op.h>
#include <nearhop/graph/normalize.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/matmul/matmul.h>
#include <nearhop/ops/sddmm/sddmm.h>
#include <nearhop/ops/spmm/aggregation.h>
#include <nearhop/ops/spmm/kernels.h>

namespace nearhop {
namespace {

class WinnerGrad final : public PortableOp {
 public:
  enum : std::uint8_t { kGrad, kWinner, kFactor };
  enum class Of : std::uint8_t { kX, kWeight };

  WinnerGrad(Graph graph, Of of, const Shape& shape)
      : graph_(std::move(graph)), of_(of), shape_(shape) {}

  std::string_view name() const override { return "winner_grad"; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {{shape_, in[kGrad].dtype()}}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    const WinnerGradArgs args{.dtype = in[kGrad].dtype(),
                              .graph = &graph_,
                              .grad = rows_of(in[kGrad]),
                              .winner = in[kWinner].matrix(),
                              .factor = rows_of(in[kFactor]),
                              .out = mutable_rows_of(out[0])};
    if (of_ == Of::kX) return NEARHOP_RUN(winner_grad_of_x, context, args);
    NEARHOP_RUN(winner_grad_of_weight, context, args);
  }

 private:
  Graph graph_;
  Of of_;
  Shape shape_;
};

// The gradient of the sum that a mean divides. No edge reads the row of a node with degree 0.
Tensor before_mean(const Aggregation& how, const Tensor& grad) {
  if (how.reduce != Reduce::kMean) return grad;
  return div(widened(grad), how.graph.in_degrees().to(accumulator_of(grad.dtype())));
}

// [rows, heads, width] to [rows, heads].
Tensor sum_each_head(const Tensor& x) {
  const std::int64_t width = x.shape()[2];
  const Shape result{x.rows(), x.shape()[1]};
  if (width == 1) return x.view(result);
  const Tensor ones = Tensor::full({{width, 1}, accumulator_of(x.dtype())}, 1, x.device());
  return matmul(widened(x).contiguous().view({result.numel(), width}), ones).view(result);
}

}  // namespace

Graph Aggregation::matrix(const Tensor& weight, DType dtype) const {
  if (message != Message::kMul) return graph.sorted().unweighted();
  if (!weight.defined()) return graph.sorted().to(accumulator_of(dtype));
  return Graph(graph.shared_structure(),
               permute(weight.detach().view({weight.rows()}), graph.edge_order()));
}

Tensor Aggregation::grad_of_x(const Tensor& grad, const Tensor& weight, const Tensor& winner,
                              Tensor addend, DType dtype) const {
  // Weights that came with the call stay operands, since a plan has no values to build a graph of.
  const Graph edges = weight.defined() ? graph.unweighted() : matrix({}, grad.dtype());
  if (winner.defined()) {
    const WinnerGrad op(edges, WinnerGrad::Of::kX, grad.shape().with(0, graph.num_src()));
    const Tensor factor = weight.defined() ? widened(weight) : edges.csr_weight();
    return accumulate(std::move(addend), call(op, widened(grad), winner, factor).to(dtype));
  }
  if (weight.defined()) {
    return spmm(edges.transposed(), before_mean(*this, grad),
                {.weight = weight,
                 .epilogue = {.addend = std::move(addend)},
                 .tuning = tuning,
                 .dtype = dtype});
  }
  return spmm((reduce == Reduce::kMean ? mean_normalize(edges, grad.dtype()) : edges).transposed(),
              grad, {.epilogue = {.addend = std::move(addend)}, .tuning = tuning, .dtype = dtype});
}

Tensor Aggregation::grad_of_weight(const Tensor& grad, const Tensor& x, const Tensor& winner,
                                   const TensorSpec& spec) const {
  if (grad.cols() == 0) return Tensor::zeros(spec, grad.device());
  if (winner.defined()) {
    return call(WinnerGrad(graph, WinnerGrad::Of::kWeight, spec.shape), widened(grad), winner,
                widened(x))
        .to(spec.dtype);
  }
  const std::int64_t heads = spec.shape.cols();
  const auto by_head = [&](const Tensor& rows) {
    return rows.view({rows.rows(), heads, rows.cols() / heads});
  };
  const Tensor at_dst = by_head(before_mean(*this, grad));
  if (message != Message::kMul) {
    return sddmm(graph, {}, sum_each_head(at_dst), EdgeOp::kDst, spec.dtype).view(spec.shape);
  }
  const DType common = x.dtype() == at_dst.dtype() ? x.dtype() : DType::kFloat32;
  const EdgeOp op = heads == grad.cols() && heads > 1 ? EdgeOp::kMul : EdgeOp::kDot;
  return sddmm(graph, by_head(x).to(common), at_dst.to(common), op, spec.dtype).view(spec.shape);
}

}  // namespace nearhop
