// The GraphSAGE layer of Hamilton, Ying and Leskovec: lin_l(aggregate of x_src) + lin_r(x_dst).
#pragma once

#include <nearhop/models/linear.h>
#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {

struct SAGEConvOptions {
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  Reduce aggr = Reduce::kMean;
  /// Whether a node's own features take part.
  bool root_weight = true;
  bool bias = true;
  /// The width of x_dst, if it is not in_channels.
  std::optional<std::int64_t> dst_channels{};
};

/// Parameters: "lin_l.weight", "lin_l.bias" and "lin_r.weight". As in PyTorch Geometric, the
/// graph's weights play no part.
class SAGEConv : public Module {
 public:
  using Options = SAGEConvOptions;

  explicit SAGEConv(const Options& options);

  /// The epilogue is fused into the layer's last kernel.
  Tensor operator()(const Graph& graph, const Features& x, Epilogue epilogue = {}) const {
    return bipartite(graph, x, x, std::move(epilogue));
  }
  /// An undefined x_dst leaves its term out.
  Tensor bipartite(const Graph& graph, const Features& x_src, const Features& x_dst,
                   Epilogue epilogue = {}) const;
  /// For a sampled block, whose destinations are the first rows of x.
  Tensor on_block(const Graph& block, const Tensor& x, Epilogue epilogue = {}) const;

 private:
  Reduce aggr_;
  const Linear& lin_l_;
  const Linear* lin_r_ = nullptr;
};

}  // namespace nearhop
