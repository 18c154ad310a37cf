#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/op.h>
#include <nearhop/graph/parts/halo.h>
#include <nearhop/ops/edges/check.h>
#include <nearhop/ops/softmax/kernels.h>
#include <nearhop/ops/softmax/softmax.h>

namespace nearhop {
namespace {

class EdgeSoftmaxGrad final : public PortableOp {
 public:
  enum : std::uint8_t { kWeights, kGrad };

  explicit EdgeSoftmaxGrad(Graph graph) : graph_(std::move(graph)) {}

  std::string_view name() const override { return "edge_softmax_grad"; }
  OpTraits traits() const override { return {.overwritable = {kWeights, kGrad}}; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {in[kGrad].spec()}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(edge_softmax_grad, context,
                {.dtype = out[0].dtype(),
                 .graph = &graph_,
                 .weights = rows_of(in[kWeights]),
                 .grad = rows_of(in[kGrad]),
                 .grad_scores = mutable_rows_of(out[0])});
  }

 private:
  Graph graph_;
};

class EdgeSoftmax final : public PortableOp {
 public:
  explicit EdgeSoftmax(Graph graph) : graph_(std::move(graph)) {}

  std::string_view name() const override { return "edge_softmax"; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    require_edge_rows(name(), "scores", in[0], graph_);
    return {in[0].spec()};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(edge_softmax, context,
                {.dtype = out[0].dtype(),
                 .graph = &graph_,
                 .scores = rows_of(in[0]),
                 .out = mutable_rows_of(out[0])});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override { return {.outputs = {0}}; }

  void backward(Backward& pass) const override {
    pass.add_grad(0, call(EdgeSoftmaxGrad(graph_), pass.take_output(), pass.take_grad()));
  }

 private:
  Graph graph_;
};

}  // namespace

Tensor edge_softmax(const Graph& graph, const Tensor& scores) {
  return call(EdgeSoftmax(local_rows("edge_softmax", graph)), scores);
}

}  // namespace nearhop
