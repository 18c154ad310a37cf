#include <nearhop/engine/dispatch.h>
#include <nearhop/graph/parts/halo.h>
#include <nearhop/ops/edges/check.h>
#include <nearhop/ops/epilogue/fused.h>
#include <nearhop/ops/gine/gine.h>
#include <nearhop/ops/gine/kernels.h>
#include <nearhop/ops/halo/halo.h>
#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {
namespace {

GineMessages messages_of(const Graph& graph, const Tensor& x, const Tensor& edge) {
  return {x.dtype(), &graph, rows_of(x), rows_of(edge)};
}

class GineGrad final : public PortableOp {
 public:
  enum : std::uint8_t { kX, kEdge, kGrad };

  explicit GineGrad(Graph graph) : graph_(std::move(graph)) {}

  std::string_view name() const override { return "gine_grad"; }
  std::vector<TensorSpec> infer(Inputs in) const override { return {in[kEdge].spec()}; }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(gine_grad, context,
                {.messages = messages_of(graph_, in[kX], in[kEdge]),
                 .grad = rows_of(in[kGrad]),
                 .grad_edge = mutable_rows_of(out[0])});
  }

 private:
  Graph graph_;
};

class Gine final : public PortableOp {
 public:
  static constexpr int kX = FusedEpilogue::kNumInputs;
  static constexpr int kEdge = kX + 1;

  Gine(Graph graph, const Epilogue& epilogue)
      : graph_(std::move(graph)), epilogue_(name(), epilogue) {}

  const FusedEpilogue& epilogue() const { return epilogue_; }
  std::string_view name() const override { return "gine_aggregate"; }
  OpTraits traits() const override {
    return {.by_columns = epilogue_.splitting({FusedEpilogue::kBias, kX, kEdge}),
            .overwritable = {FusedEpilogue::kAddend}};
  }

  std::vector<TensorSpec> infer(Inputs in) const override {
    const Tensor& x = in[kX];
    require_src_rows(name(), "x", x, graph_);
    require_spec(name(), "edge", in[kEdge], {x.shape().with(0, graph_.num_edges()), x.dtype()});
    const TensorSpec result{x.shape().with(0, graph_.num_dst()), x.dtype()};
    FusedEpilogue::check(name(), in, result);
    return {result};
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(gine, context,
                {.messages = messages_of(graph_, in[kX], in[kEdge]),
                 .epilogue = epilogue_.args(in),
                 .out = mutable_rows_of(out[0])});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override {
    Saved saved = epilogue_.saved();
    saved.inputs.add(kX);
    saved.inputs.add(kEdge);
    return saved;
  }

  void backward(Backward& pass) const override {
    const Tensor grad = epilogue_.backward(pass);
    if (!pass.needs_grad(kX) && !pass.needs_grad(kEdge)) return;
    Tensor of_edge = call(GineGrad(graph_), pass.input(kX), pass.input(kEdge), grad);
    if (pass.needs_grad(kX)) {
      pass.add_grad(kX, spmm(graph_.transposed(), {},
                             {.weight = of_edge,
                              .message = Message::kEdge,
                              .epilogue = {.addend = pass.take_partial_grad(kX)}}));
    }
    pass.add_grad(kEdge, std::move(of_edge));
  }

 private:
  Graph graph_;
  FusedEpilogue epilogue_;
};

}  // namespace

Tensor gine_aggregate(const Graph& graph, const Tensor& x, const Tensor& edge, Epilogue epilogue) {
  Gine op(local_rows("gine_aggregate", graph).unweighted(), epilogue);
  return call_with_epilogue(std::move(op), std::move(epilogue), with_ghosts(graph, x), edge);
}

}  // namespace nearhop
