#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/op.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/loops.h>
#include <nearhop/graph/validation.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/normalize/gcn_weights.h>
#include <nearhop/ops/sddmm/sddmm.h>
#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {
namespace {

constexpr std::string_view kOp = "gcn_weights";

class InverseRoot final : public PortableOp {
 public:
  std::string_view name() const override { return "inverse_root"; }
  OpTraits traits() const override { return {.by_rows = {0}}; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {in[0].spec()}; }

  void run(const Context& /*context*/, Inputs in, Outputs out) const override {
    Tensor degrees = Tensor::empty({in[0].shape(), DType::kFloat64}, in[0].device());
    degrees.copy_from(in[0]);
    invert_roots_of_degrees(kOp, degrees);
    out[0].copy_from(degrees);
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override { return {.outputs = {0}}; }

  void backward(Backward& pass) const override {
    const Tensor y = pass.take_output();
    pass.add_grad(0, mul(mul(mul(mul(pass.take_grad(), y), y), y), -0.5));
  }
};

// Multiplies each edge's weight by the scales at both its ends, for a whole graph on the CPU. It
// goes through the edges in their own order, so nothing is permuted and no row ends.
class ScaleByEnds final : public Op {
 public:
  enum : std::uint8_t { kWeight, kScale };

  explicit ScaleByEnds(Graph graph) : graph_(std::move(graph)) {}

  std::string_view name() const override { return "scale_by_ends"; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {in[kWeight].spec()}; }

  void run_cpu(const Context& /*context*/, Inputs in, Outputs out) const override {
    const EdgeList& ends = graph_.order_memo().get("edge_ends", [&] { return graph_.edges(); });
    const auto* const src = ends.src.data<NodeId>();
    const auto* const dst = ends.dst.data<NodeId>();
    const MatrixRef weight = in[kWeight].matrix();
    const MatrixRef scale = in[kScale].matrix();
    const MutableMatrixRef scaled = out[0].mutable_matrix();
    dispatch_float(out[0].dtype(), [&]<class T>() {
      parallel_each(graph_.num_edges(), 3, [=](std::int64_t e) {
        *scaled.row<T>(e) = *weight.row<T>(e) * (*scale.row<T>(src[e]) * *scale.row<T>(dst[e]));
      });
    });
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override {
    return {.inputs = {kWeight, kScale}};
  }

  void backward(Backward& pass) const override {
    const Tensor grad = pass.take_grad();
    const Tensor scale = pass.input(kScale);
    if (pass.needs_grad(kWeight)) pass.add_grad(kWeight, call(ScaleByEnds(graph_), grad, scale));
    if (!pass.needs_grad(kScale)) return;
    const Tensor per_edge = mul(grad, pass.input(kWeight));
    pass.add_grad(kScale, add(spmm(graph_, scale, {.weight = per_edge}),
                              spmm(graph_.transposed(), scale, {.weight = per_edge})));
  }

 private:
  Graph graph_;
};

WeightedEdges with_loops(const Graph& graph, const Tensor& weight, double new_loop_weight) {
  const LoopedGraph looped = replace_self_loops(graph);
  const auto followed_by_loops = [&](std::int64_t count) {
    return concat(
        {weight, Tensor::full({{count}, weight.dtype()}, new_loop_weight, weight.device())}, 0);
  };
  const bool had_loops = looped.kept.numel() < graph.num_edges();
  if (!had_loops) return {looped.graph, followed_by_loops(looped.replaced.numel())};
  return {looped.graph, gather(followed_by_loops(1), concat({looped.kept, looped.replaced}, 0))};
}

}  // namespace

WeightedEdges gcn_weights(const Graph& graph, const Tensor& weight, const GcnOptions& options) {
  if (!graph.is_part()) check_square(kOp, graph.structure());
  require_real(kOp, "weight", weight);
  if (is_half(weight.dtype())) return gcn_weights(graph, widened(weight), options);
  require_spec(kOp, "weight", weight, {{graph.num_edges()}, weight.dtype()});
  require_same_device(kOp, "weight", weight.device(), "the graph", graph.device());
  WeightedEdges edges = options.add_self_loops ? with_loops(graph, weight, options.improved ? 2 : 1)
                                               : WeightedEdges{graph.unweighted(), weight};
  const Tensor scale = call(
      InverseRoot(), spmm(edges.graph, {}, {.weight = edges.weight, .message = Message::kEdge}));
  edges.weight = graph.device().is_cpu() && !graph.is_part()
                     ? call(ScaleByEnds(edges.graph), edges.weight, scale)
                     : mul(edges.weight, sddmm(edges.graph, scale, scale, EdgeOp::kMul));
  return edges;
}

}  // namespace nearhop
