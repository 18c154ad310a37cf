#include <nearhop/engine/autocast.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/graph/parts/halo.h>
#include <nearhop/ops/attention/attention.h>
#include <nearhop/ops/attention/kernels.h>
#include <nearhop/ops/edges/check.h>
#include <nearhop/ops/epilogue/fused.h>
#include <nearhop/ops/halo/halo.h>

#include <array>
#include <cmath>

namespace nearhop {
namespace {

// The inputs of both ops. For the gradient, the epilogue's places hold the incoming gradients.
enum Input : std::uint8_t { kQ = FusedEpilogue::kNumInputs, kK, kV, kEdge, kAtt, kDropoutKey };
constexpr std::array kDifferentiable{kQ, kK, kV, kEdge, kAtt};

AttentionInputs inputs_of(const Graph& graph, AttentionSettings settings, Inputs in) {
  if (in[kV].rank() == 3) settings.heads = in[kV].shape()[1];  // the executor may give only some
  Rows att = rows_of(in[kAtt]);
  att.matrix.ld = 0;
  return {in[kV].dtype(),
          &graph,
          settings,
          {rows_of(in[kQ]), rows_of(in[kK]), rows_of(in[kV]), rows_of(in[kEdge]), att},
          in[kDropoutKey].data<std::int64_t>()};
}

// Its outputs are the gradients that are wanted, in the order of the inputs.
class AttentionGrad final : public PortableOp {
 public:
  enum : std::uint8_t { kGrad, kGradWeights };

  AttentionGrad(Graph graph, const AttentionSettings& settings, std::vector<Input> wanted)
      : graph_(std::move(graph)), settings_(settings), wanted_(std::move(wanted)) {}

  std::string_view name() const override { return "attention_grad"; }

  std::vector<TensorSpec> infer(Inputs in) const override {
    std::vector<TensorSpec> specs(wanted_.size());
    std::ranges::transform(wanted_, specs.begin(), [&](Input input) { return in[input].spec(); });
    return specs;
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    const auto grad_of = [&](Input input) {
      const auto found = std::ranges::find(wanted_, input);
      return found != wanted_.end() ? mutable_rows_of(out[found - wanted_.begin()]) : MutableRows{};
    };
    NEARHOP_RUN(attention_grad, context,
                {.in = inputs_of(graph_, settings_, in),
                 .grad = rows_of(in[kGrad]),
                 .grad_weights = rows_of(in[kGradWeights]),
                 .grads = {grad_of(kQ), grad_of(kK), grad_of(kV), grad_of(kEdge), grad_of(kAtt)}});
  }

 private:
  Graph graph_;
  AttentionSettings settings_;
  std::vector<Input> wanted_;
};

// The public functions have checked the operands. A second output holds the weights, if asked for.
class Attention final : public EpilogueOp {
 public:
  Attention(std::string_view name, Graph graph, const AttentionSettings& settings,
            const AttentionOptions& options)
      : EpilogueOp(name, options.epilogue),
        name_(name),
        graph_(std::move(graph)),
        settings_(settings),
        dtype_(options.dtype),
        returns_weights_(options.weights != nullptr) {}

  std::string_view name() const override { return name_; }
  OpTraits traits() const override {
    const bool splits_heads = settings_.heads > 1 && settings_.dropout == 0;
    const Positions per_head{FusedEpilogue::kBias, kQ, kK, kV, kEdge, kAtt};
    return {.by_columns = splits_heads ? epilogue().splitting(per_head) : Positions{},
            .overwritable = epilogue().overwritable()};
  }

  std::vector<TensorSpec> infer(Inputs in) const override {
    const Tensor& v = in[kV];
    const DType dtype = result_type(name(), v.dtype(), dtype_);
    std::vector<TensorSpec> specs{{v.shape().with(0, graph_.num_dst()), dtype}};
    FusedEpilogue::check(name(), in, specs[0]);
    if (returns_weights_) specs.push_back({per_head(v, graph_.num_edges()), dtype});
    return specs;
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    NEARHOP_RUN(attention, context,
                {.in = inputs_of(graph_, settings_, in),
                 .epilogue = epilogue().args(in),
                 .out = mutable_rows_of(out[0]),
                 .weights = returns_weights_ ? mutable_rows_of(out[1]) : MutableRows{}});
  }

  Saved saved(Positions /*inputs_needing_grad*/) const override {
    Saved saved = epilogue().saved();
    for (const Input input : kDifferentiable) saved.inputs.add(input);
    saved.inputs.add(kDropoutKey);
    return saved;
  }

  void backward(Backward& pass) const override {
    const Tensor grad = epilogue().backward(pass);
    std::vector<Input> wanted;
    std::ranges::copy_if(kDifferentiable, std::back_inserter(wanted),
                         [&](Input input) { return pass.needs_grad(input); });
    if (wanted.empty()) return;
    std::vector<Tensor> grads =
        call_all(AttentionGrad(graph_, settings_, wanted), grad,
                 returns_weights_ && pass.has_grad(1) ? pass.take_grad(1) : Tensor(), Tensor(),
                 pass.input(kQ), pass.input(kK), pass.input(kV), pass.input(kEdge),
                 pass.input(kAtt), pass.input(kDropoutKey));
    for (std::size_t i = 0; i < wanted.size(); ++i) pass.add_grad(wanted[i], std::move(grads[i]));
  }

  // One value for each head of `features`.
  static Shape per_head(const Tensor& features, std::int64_t rows) {
    return features.rank() == 3 ? Shape{rows, features.shape()[1]} : Shape{rows};
  }

 private:
  std::shared_ptr<EpilogueOp> copy() const override { return std::make_shared<Attention>(*this); }

  std::string_view name_;
  Graph graph_;
  AttentionSettings settings_;
  std::optional<DType> dtype_;
  bool returns_weights_;
};

void require_values(std::string_view op, std::string_view name, const Tensor& v,
                    const Graph& graph) {
  require_src_rows(op, name, v, graph);
  require(v.rank() == 2 || v.rank() == 3, op,
          "{} must be [nodes, heads, width] or [nodes, width], found shape {}", name, v.shape());
}

Tensor attend(std::string_view op, const Graph& graph, Score score,
              const AttentionOperands<Tensor>& in, AttentionOptions options) {
  if (graph.is_part()) {
    const Graph rows = local_rows(op, graph);
    const Tensor k = with_ghosts(graph, in.k);
    const Tensor v = score == Score::kGatv2 ? k : with_ghosts(graph, in.v);
    return attend(op, rows, score, {in.q, k, v, in.edge, in.att}, std::move(options));
  }
  require(options.dropout >= 0 && options.dropout <= 1, op, "dropout must be from 0 to 1, found {}",
          options.dropout);
  require(options.negative_slope >= 0, op, "negative_slope must not be negative, found {}",
          options.negative_slope);
  require(score == Score::kDot || !options.scale, op, "only dot products take a scale");
  if (in.edge.defined()) {
    const auto check = score == Score::kGat ? require_spec_or_float32 : require_spec;
    check(op, "edge", in.edge, {in.k.shape().with(0, graph.num_edges()), in.v.dtype()});
  }
  const auto width = static_cast<double>(std::max<std::int64_t>(in.k.shape()[in.k.rank() - 1], 1));
  const AttentionSettings settings{.score = score,
                                   .heads = Attention::per_head(in.v, 1).numel(),
                                   .scale = options.scale.value_or(1 / std::sqrt(width)),
                                   .negative_slope = options.negative_slope,
                                   .dropout = options.dropout,
                                   .weights_before_dropout = options.weights_before_dropout};
  Tensor key = draw_edge_dropout_key(options.dropout, graph);
  Attention attention(op, graph.unweighted(), settings, options);
  std::vector<Tensor> outputs =
      call_all_with_epilogue(std::move(attention), std::move(options.epilogue), in.q, in.k, in.v,
                             in.edge, in.att, std::move(key));
  if (options.weights != nullptr) *options.weights = outputs.back();
  return std::move(outputs.front());
}

}  // namespace

Tensor attention(const Graph& graph, const Tensor& q, const Tensor& k, const Tensor& v,
                 AttentionOptions options) {
  constexpr std::string_view kOp = "attention";
  require_values(kOp, "k", k, graph);
  require_values(kOp, "v", v, graph);
  require_dst_rows(kOp, "q", q, graph);
  require_spec(kOp, "q", q, {k.shape().with(0, graph.num_dst()), k.dtype()});
  // Values may have a width of their own, unless edge features are added to both.
  const int last = k.rank() - 1;
  const std::int64_t width = options.edge.defined() ? k.shape()[last] : v.shape()[v.rank() - 1];
  require_spec(kOp, "v", v, {k.shape().with(last, width), k.dtype()});
  const AttentionOperands<Tensor> operands{q, k, v, options.edge, {}};
  return attend(kOp, graph, Score::kDot, operands, std::move(options));
}

Tensor gat_attention(const Graph& graph, const Tensor& score_src, const Tensor& score_dst,
                     const Tensor& v, AttentionOptions options) {
  constexpr std::string_view kOp = "gat_attention";
  require_values(kOp, "v", v, graph);
  require_spec_or_float32(kOp, "score_src", score_src,
                          {Attention::per_head(v, graph.num_src()), v.dtype()});
  require_spec_or_float32(kOp, "score_dst", score_dst,
                          {Attention::per_head(v, graph.num_dst()), v.dtype()});
  // Without gaps, more of the sources' scores stay in cache.
  const AttentionOperands<Tensor> operands{
      widened(score_dst), widened(score_src).contiguous(), v, options.edge, {}};
  return attend(kOp, graph, Score::kGat, operands, std::move(options));
}

Tensor gatv2_attention(const Graph& graph, const Tensor& x_src, const Tensor& x_dst,
                       const Tensor& att, AttentionOptions options) {
  constexpr std::string_view kOp = "gatv2_attention";
  require_values(kOp, "x_src", x_src, graph);
  require_dst_rows(kOp, "x_dst", x_dst, graph);
  require_spec(kOp, "x_dst", x_dst, {x_src.shape().with(0, graph.num_dst()), x_src.dtype()});
  const Shape one_row = x_src.shape().with(0, 1);
  const bool has_row_axis = att.defined() && att.shape() == one_row;
  require_spec_or_float32(
      kOp, "att", att,
      {has_row_axis ? one_row : Shape(one_row.extents().subspan(1)), x_src.dtype()});
  const AttentionOperands<Tensor> operands{x_dst, x_src, x_src, options.edge,
                                           widened(att).contiguous().view(one_row)};
  return attend(kOp, graph, Score::kGatv2, operands, std::move(options));
}

}  // namespace nearhop
