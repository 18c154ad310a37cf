// GCN's scaling for edge weights that are learned.
#pragma once

#include <nearhop/graph/normalize.h>

namespace nearhop {

struct WeightedEdges {
  Graph graph;
  /// In the graph's edge order, and in place of its own.
  Tensor weight;
};

/// As gcn_normalize(graph.with_weight(weight)), but differentiable, and computed at every call in
/// the type of `weight`, or in float32 if that has 16 bits. With loops added, the other edges keep
/// their order and the loops follow.
/// A node of degree zero gives zeros, and passes no gradient to its degree.
WeightedEdges gcn_weights(const Graph& graph, const Tensor& weight, const GcnOptions& options = {});

}  // namespace nearhop
