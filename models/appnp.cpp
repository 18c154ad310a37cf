#include <nearhop/engine/autocast.h>
#include <nearhop/models/appnp.h>
#include <nearhop/models/options.h>
#include <nearhop/models/scaled_edges.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/share/share.h>

namespace nearhop {
namespace {

WeightedEdges with_dropout(const WeightedEdges& edges, double probability, DType dtype) {
  if (edges.weight.defined())
    return {edges.graph, edge_dropout(edges.graph, edges.weight, probability)};
  const Graph sorted = edges.graph.sorted().to(dtype);
  const Tensor weight = sorted.is_weighted()
                            ? sorted.csr_weight()
                            : Tensor::full({{sorted.num_edges()}, dtype}, 1, sorted.device());
  return {sorted, edge_dropout(sorted, weight, probability)};
}

}  // namespace

APPNP::APPNP(const Options& options) : options_(options) {
  require_layer_count("APPNP", "K", options.K);
  require_share("APPNP", "alpha", options.alpha);
  require_share("APPNP", "dropout", options.dropout);
}

Tensor APPNP::operator()(const Hops& hops, const Tensor& x, const Tensor& edge_weight) const {
  require_real("APPNP", "x", x);
  const GcnOptions scaling{.add_self_loops = options_.add_self_loops,
                           .dtype = accumulator_of(x.dtype())};
  Tensor hidden = autocasted(x);
  const Tensor restart = mul(hidden, options_.alpha);
  const HopEdges edges(hops, options_.K, edge_weight, options_.normalize, scaling,
                       1 - options_.alpha);
  const bool drops = is_training() && options_.dropout > 0;
  const bool continues = drops && options_.cumulative_dropout && !hops.is_sampled();
  WeightedEdges step;
  for (int hop = 0; hop < options_.K; ++hop) {
    if (hop == 0 || !continues) step = edges.at(hop);
    if (drops) step = with_dropout(step, options_.dropout, scaling.dtype);
    hidden = aggregate(step, hidden, {.addend = hops.destinations(hop, restart)});
  }
  return hidden;
}

APPNPNet::APPNPNet(const ModelOptions& options)
    : BuiltinModel(ModelKind::kAppnp, options),
      mlp_(add_module<MLP>("mlp",
                           MLPOptions{channel_list(options.in_channels, options.hidden_channels,
                                                   options.out_channels, options.num_layers),
                                      options.dropout, options.act, Norm::kNone})),
      propagation_(add_module<APPNP>("prop", APPNPOptions{.K = options.K,
                                                          .alpha = options.alpha,
                                                          .dropout = options.edge_dropout,
                                                          .cumulative_dropout = false})) {}

}  // namespace nearhop
