#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/ops/edges/check.h>
#include <nearhop/ops/epilogue/fused.h>
#include <nearhop/ops/halo/halo.h>
#include <nearhop/ops/quantize/check.h>
#include <nearhop/ops/quantize/quantize.h>
#include <nearhop/ops/spmm/aggregation.h>
#include <nearhop/ops/spmm/into.h>
#include <nearhop/ops/spmm/kernels.h>

#include <array>

namespace nearhop {
namespace {

// Max and min have a second output, the winning edges, when a gradient is needed.
class Spmm final : public EpilogueOp {
 public:
  static constexpr int kX = FusedEpilogue::kNumInputs;
  static constexpr int kWeight = kX + 1;
  static constexpr int kScale = kWeight + 1;  // of an int8 x

  Spmm(Graph graph, const SpmmOptions& options, bool needs_grad)
      : EpilogueOp("spmm", options.epilogue),
        how_{std::move(graph), options.message, options.reduce, options.tuning},
        dtype_(options.dtype),
        has_wide_weight_(options.weight.defined() && options.weight.shape()[1] > 1),
        keeps_winners_(needs_grad && !is_sum(how_.reduce)) {}

  std::string_view name() const override { return "spmm"; }
  OpTraits traits() const override {
    Positions sliced{FusedEpilogue::kBias, kX, kScale};
    if (has_wide_weight_) sliced.add(kWeight);
    return {.by_columns = epilogue().splitting(sliced), .overwritable = epilogue().overwritable()};
  }

  std::vector<TensorSpec> infer(Inputs in) const override {
    const Tensor& x = in[kX];
    const Tensor& weight = in[kWeight];
    const bool is_quantized = in[kScale].defined();
    if (is_quantized) {
      require_rows(name(), "x", x, how_.graph, how_.graph.num_src(), "sources");
    } else if (how_.message != Message::kEdge) {
      require_src_rows(name(), "x", x, how_.graph);
    }
    if (weight.defined()) require_edge_rows(name(), "weight", weight, how_.graph);
    if (x.defined() && weight.defined() && !is_quantized)
      require_broadcast(name(), "weight", weight, "x", x);
    for (const auto& [option, size] : {std::pair("feature_tile", how_.tuning.feature_tile),
                                       std::pair("source_block", how_.tuning.source_block)}) {
      require(size.value_or(1) > 0, name(), "{} must be positive, found {}", option,
              size.value_or(1));
    }
    const Tensor& widest = x.defined() ? x : weight;
    const DType dtype =
        result_type(name(), is_quantized ? DType::kFloat32 : widest.dtype(), dtype_);
    std::vector<TensorSpec> specs{{widest.shape().with(0, how_.graph.num_dst()), dtype}};
    FusedEpilogue::check(name(), in, specs[0]);
    if (keeps_winners_) specs.push_back({specs[0].shape, DType::kInt32});
    return specs;
  }

  void run(const Context& context, Inputs in, Outputs out) const override {
    const DType dtype = in[in[kX].defined() ? kX : kWeight].dtype();
    const MutableMatrixRef winner = keeps_winners_ ? out[1].mutable_matrix() : MutableMatrixRef{};
    if (dtype != DType::kInt8 && !how_.is_matrix_product(in[kWeight])) {
      NEARHOP_RUN(message_spmm, context,
                  {.dtype = dtype,
                   .graph = &how_.graph,
                   .message = how_.message,
                   .reduce = how_.reduce,
                   .x = rows_of(in[kX]),
                   .weight = rows_of(in[kWeight]),
                   .epilogue = epilogue().args(in),
                   .out = mutable_rows_of(out[0]),
                   .winner = winner});
      return;
    }
    const Graph matrix = how_.matrix(in[kWeight], dtype);
    NEARHOP_RUN(spmm, context,
                {.dtype = dtype,
                 .structure = &matrix.structure(),
                 .weight = matrix.csr_weight().matrix().data,
                 .reduce = how_.reduce,
                 .width = in[kX].cols(),
                 .x = in[kX].matrix(),
                 .epilogue = epilogue().args(in),
                 .out = out[0].mutable_matrix(),
                 .winner = winner,
                 .tuning = how_.tuning,
                 .out_dtype = out[0].dtype(),
                 .scale = in[kScale].data<float>()});
  }

  Saved saved(Positions inputs_needing_grad) const override {
    Saved saved = epilogue().saved();
    if (how_.message == Message::kMul) {
      if (inputs_needing_grad.contains(kX)) saved.inputs.add(kWeight);
      if (inputs_needing_grad.contains(kWeight)) saved.inputs.add(kX);
    }
    if (keeps_winners_) saved.outputs.add(1);
    return saved;
  }

  void backward(Backward& pass) const override {
    const Tensor grad = epilogue().backward(pass);
    const Tensor winner = keeps_winners_ ? pass.take_output(1) : Tensor();
    if (pass.needs_grad(kWeight)) {
      pass.add_grad(kWeight,
                    how_.grad_of_weight(grad, pass.input(kX), winner, pass.input_spec(kWeight)));
    }
    if (pass.needs_grad(kX)) {
      pass.add_grad(kX, how_.grad_of_x(grad, pass.input(kWeight), winner,
                                       pass.take_partial_grad(kX), pass.input_spec(kX).dtype));
    }
  }

 private:
  std::shared_ptr<EpilogueOp> copy() const override { return std::make_shared<Spmm>(*this); }

  Aggregation how_;
  std::optional<DType> dtype_;
  bool has_wide_weight_;
  bool keeps_winners_;
};

// Leaves only kMul, or another message with its weight given.
Graph settle_message(const Graph& graph, const Tensor& x, SpmmOptions& options) {
  if (options.message == Message::kSrc) {
    require(!options.weight.defined(), "spmm", "the message 'src' takes no weight");
    options.message = Message::kMul;
    return graph.unweighted();
  }
  require(options.message != Message::kEdge || !x.defined(), "spmm",
          "the message 'edge' takes no x");
  if (options.message == Message::kMul || options.weight.defined()) return graph;
  require(graph.is_weighted(), "spmm", "this message needs a weight, and the graph has none");
  if (x.defined()) require_real("spmm", "x", x);
  options.weight = (x.defined() ? graph.to(x.dtype()) : graph).csr_weight();
  return graph.sorted();
}

Tensor aggregate(const Graph& graph, const Tensor& x, const Tensor& scale, SpmmOptions options) {
  Graph settled = settle_message(graph, x, options);
  // 16-bit weights stay as they are only if they are several for each edge, and x has 16 bits too.
  if (x.defined() && options.weight.defined() &&
      (x.dtype() == DType::kFloat32 ||
       (options.weight.cols() == 1 && options.weight.dtype() == x.dtype()))) {
    options.weight = widened(std::move(options.weight));
  }
  Spmm op(std::move(settled), options,
          (x.requires_grad() || options.weight.requires_grad()) && is_grad_enabled());
  return call_with_epilogue(std::move(op), std::move(options.epilogue), x, options.weight, scale);
}

}  // namespace

Reduce parse_reduce(std::string_view name) {
  return parse_enum<Reduce>("reduce", kReduceNames, name);
}

Message parse_message(std::string_view name) {
  static constexpr std::array<std::string_view, 4> kNames{"mul", "add", "src", "edge"};
  return parse_enum<Message>("message", kNames, name);
}

void spmm_into(const Graph& graph, const Tensor& x, SpmmOptions options, Tensor out) {
  options.dtype = out.dtype();
  const std::array<Tensor, Spmm::kScale + 1> inputs{
      options.epilogue.addend, options.epilogue.bias, {}, x, options.weight};
  apply_in_place(std::make_shared<const Spmm>(graph, options, false), inputs, {&out, 1});
}

Tensor spmm(const Graph& graph, const Tensor& x, SpmmOptions options) {
  if (graph.is_part()) return spmm_of_part(graph, x, std::move(options));
  return aggregate(graph, x, {}, std::move(options));
}

template <std::same_as<Quantized> Features>
Tensor spmm(const Graph& graph, const Features& x, SpmmOptions options) {
  require_quantized("spmm", x.values, x.scale);
  require(!x.scale.requires_grad() || !is_grad_enabled(), "spmm",
          "scale can have no gradient; detach() it first");
  const Tensor& weight = options.weight = widened(std::move(options.weight));
  const bool is_product = options.message == Message::kMul || options.message == Message::kSrc;
  const bool has_plain_weight =
      !weight.defined() || (weight.cols() == 1 && weight.dtype() == DType::kFloat32 &&
                            !(weight.requires_grad() && is_grad_enabled()));
  // Each rank may have scales of its own, so a part's rows cannot cross as int8.
  if (!is_product || !has_plain_weight || graph.is_part())
    return spmm(graph, dequantize(x), std::move(options));
  return aggregate(graph, x.values, x.scale.contiguous(), std::move(options));
}

template Tensor spmm(const Graph& graph, const Quantized& x, SpmmOptions options);

}  // namespace nearhop
