#include <nearhop/models/gcn_conv.h>
#include <nearhop/models/scaled_edges.h>

namespace nearhop {

GCNConv::GCNConv(const Options& options)
    : options_(options),
      lin_(add_module<Linear>("lin", LinearOptions{.in_channels = options.in_channels,
                                                   .out_channels = options.out_channels,
                                                   .bias = false,
                                                   .weight_initializer = Initializer::kGlorot})) {
  if (options.bias) bias_ = add_parameter("bias", Tensor::zeros({{options.out_channels}}));
}

Tensor GCNConv::weighted(const Graph& graph, const Features& x, const Tensor& edge_weight,
                         Epilogue epilogue) const {
  const GcnOptions scaling{options_.add_self_loops, options_.improved,
                           accumulator_of(lin_.weight().dtype())};
  const WeightedEdges edges = scaled_edges(graph, edge_weight, options_.normalize, scaling);
  return lin_.aggregated(
      edges.graph, x, {.weight = edges.weight, .epilogue = with_bias(std::move(epilogue), bias_)});
}

}  // namespace nearhop
