// The layer of Morris and others: lin_rel(aggregate of weight * x_src) + lin_root(x_dst).
#pragma once

#include <nearhop/models/linear.h>

namespace nearhop {

struct GraphConvOptions {
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  Reduce aggr = Reduce::kSum;
  bool bias = true;
  /// The width of x_dst, if it is not in_channels.
  std::optional<std::int64_t> dst_channels{};
};

/// Parameters: "lin_rel.weight", "lin_rel.bias" and "lin_root.weight".
class GraphConv : public Module {
 public:
  using Options = GraphConvOptions;

  explicit GraphConv(const Options& options);

  /// The epilogue is fused into the layer's last kernel.
  Tensor operator()(const Graph& graph, const Features& x, Epilogue epilogue = {}) const {
    return bipartite(graph, x, x, std::move(epilogue));
  }
  /// An `edge_weight`, which may need a gradient, takes the place of the graph's own. An undefined
  /// x_dst leaves its term out.
  Tensor bipartite(const Graph& graph, const Features& x_src, const Features& x_dst,
                   Epilogue epilogue = {}, const Tensor& edge_weight = {}) const;

 private:
  Reduce aggr_;
  const Linear& lin_rel_;
  const Linear& lin_root_;
};

}  // namespace nearhop
