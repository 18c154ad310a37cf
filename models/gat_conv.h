// The graph attention layer of Velickovic and others.
#pragma once

#include <nearhop/models/attention_conv.h>

namespace nearhop {

struct GATConvOptions {
  std::int64_t in_channels = 0;
  /// Of each head.
  std::int64_t out_channels = 0;
  std::int64_t heads = 1;
  /// Whether the heads are joined, or averaged.
  bool concat = true;
  double negative_slope = 0.2;
  /// On the attention weights.
  double dropout = 0;
  /// Replaces whatever loops a node has by exactly one.
  bool add_self_loops = true;
  std::optional<std::int64_t> edge_dim{};
  /// What an added loop has in each column of edge_attr. Without it, the mean of the node's edges.
  std::optional<double> fill_value{};
  bool bias = true;
  /// Adds a projection of a node's own features.
  bool residual = false;
  /// The width of x_dst. If given, the two sides have separate weights.
  std::optional<std::int64_t> dst_channels{};
};

/// Parameters: "att_src", "att_dst", "bias" and "lin.weight". With dst_channels, "lin_src.weight"
/// and "lin_dst.weight" replace the last. Options add "att_edge", "lin_edge.weight" and
/// "res.weight".
///
/// Returned weights are after dropout. As in PyTorch Geometric, edge_attr is ignored without an
/// edge_dim, and an undefined x_dst leaves its terms out.
class GATConv : public AttentionConv {
 public:
  using Options = GATConvOptions;

  explicit GATConv(const Options& options);

 private:
  Tensor convolve(const Graph& graph, const Features& x_src, const Features& x_dst,
                  AttentionCall call) const override;
  Tensor as_matrix(const Tensor& att) const;

  Options options_;
  Tensor att_src_;
  Tensor att_dst_;
  Tensor att_edge_;
  Tensor bias_;
  const Linear* lin_src_ = nullptr;
  const Linear* lin_dst_ = nullptr;
  const Linear* lin_edge_ = nullptr;
  const Linear* res_ = nullptr;
};

}  // namespace nearhop
