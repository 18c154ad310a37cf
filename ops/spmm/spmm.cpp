#include <nearhop/engine/check.h>
#include <nearhop/graph/normalize.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/ops/epilogue/fused.h>
#include <nearhop/ops/spmm/kernels.h>
#include <nearhop/ops/spmm/spmm.h>

#include <array>

namespace nearhop {
namespace {

class WinnerGrad final : public Op {
 public:
  enum : std::uint8_t { kGrad, kWinner };

  explicit WinnerGrad(Graph graph) : graph_(std::move(graph)) {}

  std::string_view name() const override { return "winner_grad"; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    return {{in[kGrad].shape().with(0, graph_.num_src()), in[kGrad].dtype()}};
  }

  void run_cpu(const Context& context, Inputs in, Outputs out) const override {
    cpu::winner_grad(context, {.dtype = in[kGrad].dtype(),
                               .structure = &graph_.structure(),
                               .weight = graph_.csr_weight().matrix().data,
                               .width = in[kGrad].cols(),
                               .grad = in[kGrad].matrix(),
                               .winner = in[kWinner].matrix(),
                               .grad_x = out[0].mutable_matrix()});
  }

 private:
  Graph graph_;
};

// Max and min have a second output, the winning edges, when x needs a gradient.
class Spmm final : public Op {
 public:
  static constexpr int kX = FusedEpilogue::kNumInputs;
  static constexpr int kWeight = kX + 1;

  Spmm(Graph graph, const SpmmOptions& options, bool x_needs_grad)
      : graph_(std::move(graph)),
        reduce_(options.reduce),
        tuning_(options.tuning),
        epilogue_(name(), options.epilogue),
        keeps_winners_(x_needs_grad && (reduce_ == Reduce::kMax || reduce_ == Reduce::kMin)) {}

  const FusedEpilogue& epilogue() const { return epilogue_; }
  std::string_view name() const override { return "spmm"; }
  OpTraits traits() const override { return {.overwritable = {FusedEpilogue::kAddend}}; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    const Tensor& x = in[kX];
    require_float(name(), "x", x);
    require(x.rank() > 0 && x.rows() == graph_.num_src(), name(),
            "x must have a row for each of the graph's {} sources, found shape {}",
            graph_.num_src(), x.shape());
    if (in[kWeight].defined()) {
      require_spec(name(), "weight", in[kWeight], {{graph_.num_edges()}, x.dtype()});
      require(!(in[kWeight].requires_grad() && is_grad_enabled()), name(),
              "there is no gradient for weight; detach() it first");
    }
    for (const auto& [option, size] : {std::pair("feature_tile", tuning_.feature_tile),
                                       std::pair("source_block", tuning_.source_block)}) {
      require(size.value_or(1) > 0, name(), "{} must be positive, found {}", option,
              size.value_or(1));
    }
    std::vector<TensorSpec> specs{{x.shape().with(0, graph_.num_dst()), x.dtype()}};
    FusedEpilogue::check(name(), in, specs[0]);
    if (keeps_winners_) specs.push_back({specs[0].shape, DType::kInt32});
    return specs;
  }

  void run_cpu(const Context& context, Inputs in, Outputs out) const override {
    const Tensor weight = csr_weight(in[kWeight], in[kX].dtype());
    cpu::spmm(context, {.dtype = in[kX].dtype(),
                        .structure = &graph_.structure(),
                        .weight = weight.matrix().data,
                        .reduce = reduce_,
                        .width = in[kX].cols(),
                        .x = in[kX].matrix(),
                        .epilogue = epilogue_.args(in),
                        .out = out[0].mutable_matrix(),
                        .winner = keeps_winners_ ? out[1].mutable_matrix() : MutableMatrixRef{},
                        .tuning = tuning_});
  }

  Saved saved(Positions inputs_needing_grad) const override {
    Saved saved = epilogue_.saved();
    if (inputs_needing_grad.contains(kX)) saved.inputs.add(kWeight);
    if (keeps_winners_) saved.outputs.add(1);
    return saved;
  }

  void backward(Backward& pass) const override {
    const Tensor grad = epilogue_.backward(pass);
    if (!pass.needs_grad(kX)) return;
    Graph graph =
        pass.input(kWeight).defined()
            ? Graph(graph_.shared_structure(), csr_weight(pass.input(kWeight), grad.dtype()))
            : graph_.sorted().to(grad.dtype());
    if (keeps_winners_) {
      pass.add_grad(kX, call(WinnerGrad(graph), grad, pass.take_output(1)));
      return;
    }
    if (reduce_ == Reduce::kMean) graph = mean_normalize(graph, grad.dtype());
    pass.add_grad(kX,
                  spmm(graph.transposed(), grad,
                       {.epilogue = {.addend = pass.take_partial_grad(kX)}, .tuning = tuning_}));
  }

 private:
  Tensor csr_weight(const Tensor& given, DType dtype) const {
    if (!given.defined()) return graph_.to(dtype).csr_weight();
    return permute(given.detach(), graph_.edge_order());
  }

  Graph graph_;
  Reduce reduce_;
  SpmmTuning tuning_;
  FusedEpilogue epilogue_;
  bool keeps_winners_;
};

}  // namespace

Reduce parse_reduce(std::string_view name) {
  static constexpr std::array<std::string_view, 4> kNames{"sum", "mean", "max", "min"};
  return parse_enum<Reduce>("reduce", kNames, name);
}

Tensor spmm(const Graph& graph, const Tensor& x, SpmmOptions options) {
  Spmm op(graph, options, x.requires_grad() && is_grad_enabled());
  return call_with_epilogue(std::move(op), std::move(options.epilogue), x, options.weight);
}

}  // namespace nearhop
