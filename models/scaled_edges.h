// The edges over which GCN and its relatives aggregate.
#pragma once

#include <nearhop/models/hops.h>
#include <nearhop/ops/epilogue/epilogue.h>
#include <nearhop/ops/normalize/gcn_weights.h>

namespace nearhop {

/// With GCN's scaling if `normalize` is set, and then times `factor`. An `edge_weight`, which may
/// need a gradient, takes the place of the graph's own. Without one the result is remembered, and
/// its weights are in its graph.
WeightedEdges scaled_edges(const Graph& graph, const Tensor& edge_weight, bool normalize,
                           const GcnOptions& scaling, double factor = 1);

/// The same for each hop. Blocks carry their own scaling, and take no `edge_weight`.
class HopEdges {
 public:
  HopEdges(const Hops& hops, int count, const Tensor& edge_weight, bool normalize,
           const GcnOptions& scaling, double factor = 1);

  const WeightedEdges& at(int hop) const { return edges_.at(edges_.size() == 1 ? 0 : hop); }

 private:
  std::vector<WeightedEdges> edges_;
};

/// The weighted sum of `x` over the edges.
Tensor aggregate(const WeightedEdges& edges, const Features& x, Epilogue epilogue = {});

}  // namespace nearhop
