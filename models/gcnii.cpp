#include <nearhop/models/gcnii.h>
#include <nearhop/models/options.h>
#include <nearhop/models/precision.h>
#include <nearhop/models/scaled_edges.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/elementwise/functions.h>
#include <nearhop/ops/matmul/matmul.h>

#include <cmath>

namespace nearhop {

GCN2Conv::GCN2Conv(const Options& options) : options_(options) {
  constexpr std::string_view kWhere = "GCN2Conv";
  const std::int64_t channels = options.channels;
  require_positive(kWhere, "channels", channels);
  require_share(kWhere, "alpha", options.alpha);
  require(options.theta.has_value() == options.layer.has_value(), kWhere,
          "theta and layer must be given together");
  if (options.theta && options.layer) {
    require_positive(kWhere, "layer", *options.layer);
    require(*options.theta >= 0 && std::isfinite(*options.theta), kWhere,
            "theta must be finite and not negative, found {}", *options.theta);
    beta_ = std::log(*options.theta / *options.layer + 1);
  }
  weight1_ = add_parameter("weight1", glorot({channels, channels}));
  if (!options.shared_weights) weight2_ = add_parameter("weight2", glorot({channels, channels}));
  identity_ = add_constant(Tensor::zeros({{channels, channels}}));
  auto* const entries = identity_.mutable_data<float>();
  for (std::int64_t i = 0; i < channels; ++i) entries[i * channels + i] = 1;
}

Tensor GCN2Conv::near_identity(const Tensor& weight) const {
  return scaled_sum(1 - beta_, widened(identity_), beta_, widened(weight));
}

Tensor GCN2Conv::operator()(const Graph& graph, const Tensor& x, const Tensor& x_0,
                            Epilogue epilogue, const Tensor& edge_weight) const {
  return restarting(graph, x, mul(autocasted(x_0), options_.alpha), std::move(epilogue),
                    edge_weight);
}

Tensor GCN2Conv::restarting(const Graph& graph, const Tensor& x, const Tensor& restart,
                            Epilogue epilogue, const Tensor& edge_weight) const {
  require_real("GCN2Conv", "x", x);
  require_spec("GCN2Conv", "x_0", restart,
               {{graph.num_dst(), options_.channels}, autocasted(x.dtype())});
  epilogue = autocasted(std::move(epilogue));
  const GcnOptions scaling{.add_self_loops = options_.add_self_loops,
                           .dtype = accumulator_of(weight1_.dtype())};
  const WeightedEdges step =
      scaled_edges(graph, edge_weight, options_.normalize, scaling, 1 - options_.alpha);
  if (weight2_.defined()) {
    epilogue.addend = matmul(restart, near_identity(weight2_),
                             {.epilogue = {.addend = std::exchange(epilogue.addend, {})}});
  }
  return matmul(aggregate(step, x, {.addend = weight2_.defined() ? Tensor() : restart}),
                near_identity(weight1_), {.epilogue = std::move(epilogue)});
}

GCNII::GCNII(const ModelOptions& options)
    : BuiltinModel(ModelKind::kGcnii, options),
      first_(add_module<Linear>("lins.0",
                                LinearOptions{options.in_channels, options.hidden_channels})),
      last_(add_module<Linear>("lins.1",
                               LinearOptions{options.hidden_channels, options.out_channels})) {
  for (int layer = 0; layer < options.num_layers; ++layer) {
    convs_.push_back(&add_module<GCN2Conv>(fmt::format("convs.{}", layer),
                                           GCN2ConvOptions{.channels = options.hidden_channels,
                                                           .alpha = options.alpha,
                                                           .theta = options.theta,
                                                           .layer = layer + 1,
                                                           .shared_weights = options.shared_weights,
                                                           .normalize = false}));
  }
}

Tensor GCNII::run(const Hops& hops, const Features& x, const ModelInputs& /*inputs*/) const {
  Tensor hidden = first_(input(hops, x), {.activation = options().act});
  const GcnOptions scaling{.dtype = accumulator_of(hidden.dtype())};
  const Tensor restart = mul(hidden, options().alpha);
  hidden = dropout(std::move(hidden), in_training(options().dropout));
  for (int layer = 0; layer < options().num_layers; ++layer) {
    hidden = convs_[layer]->restarting(hops.gcn_graph(layer, scaling), hidden,
                                       hops.destinations(layer, restart), between());
  }
  return last_(hidden);
}

}  // namespace nearhop
