#include <nearhop/engine/check.h>
#include <nearhop/models/precision.h>
#include <nearhop/models/scaled_edges.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {

WeightedEdges scaled_edges(const Graph& graph, const Tensor& edge_weight, bool normalize,
                           const GcnOptions& scaling, double factor) {
  if (!edge_weight.defined()) {
    const Graph scaled = normalize ? gcn_normalize(graph, scaling) : graph;
    return {factor == 1 ? scaled : scaled_graph(scaled, factor, scaling.dtype), {}};
  }
  const Tensor weight = widened(edge_weight);
  WeightedEdges edges =
      normalize ? gcn_weights(graph, weight, scaling) : WeightedEdges{graph, weight};
  if (factor != 1) edges.weight = mul(std::move(edges.weight), factor);
  return edges;
}

HopEdges::HopEdges(const Hops& hops, int count, const Tensor& edge_weight, bool normalize,
                   const GcnOptions& scaling, double factor) {
  if (!hops.is_sampled()) {
    edges_.push_back(scaled_edges(hops.graph(0), edge_weight, normalize, scaling, factor));
    return;
  }
  require(!edge_weight.defined(), "model", "edge_weight is for a whole graph, and not for blocks");
  for (int hop = 0; hop < count; ++hop) {
    const Graph block = normalize ? hops.gcn_graph(hop, scaling) : hops.graph(hop);
    edges_.push_back(scaled_edges(block, {}, /*normalize=*/false, scaling, factor));
  }
}

Tensor aggregate(const WeightedEdges& edges, const Features& x, Epilogue epilogue) {
  return aggregate_features(edges.graph, x,
                            {.weight = edges.weight, .epilogue = std::move(epilogue)});
}

}  // namespace nearhop
