// The relational layer of Schlichtkrull and others: x_dst root + bias + the sum over relations r of
// (the aggregate of x_src over the edges of type r) weight[r].
//
// Only the pairs of a node and a relation that have an edge are aggregated and multiplied, so time
// and memory follow the edges, and never nodes x relations.
#pragma once

#include <nearhop/graph/relations.h>
#include <nearhop/models/linear.h>

namespace nearhop {

struct RGCNConvOptions {
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  std::int64_t num_relations = 0;
  /// Makes each relation's weight a learned mixture of this many matrices.
  std::optional<std::int64_t> num_bases{};
  Reduce aggr = Reduce::kMean;
  bool root_weight = true;
  bool bias = true;
  /// The width of x_dst, if it is not in_channels.
  std::optional<std::int64_t> dst_channels{};
};

/// Parameters: "weight", "root" and "bias", and with bases "comp".
class RGCNConv : public Module {
 public:
  using Options = RGCNConvOptions;

  explicit RGCNConv(const Options& options);

  /// The epilogue is fused into the layer's last kernel.
  Tensor operator()(const Relations& graph, const Features& x, Epilogue epilogue = {}) const {
    return bipartite(graph, x, x, std::move(epilogue));
  }
  Tensor bipartite(const Relations& graph, const Features& x_src, const Features& x_dst,
                   Epilogue epilogue = {}) const;

 private:
  Tensor weight_of_each_relation() const;

  Options options_;
  Tensor weight_;
  Tensor comp_;
  Tensor root_;
  Tensor bias_;
};

}  // namespace nearhop
