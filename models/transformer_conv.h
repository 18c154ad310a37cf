// The graph transformer layer of Shi and others: dot-product attention, plus a node's own features.
#pragma once

#include <nearhop/models/attention_conv.h>

namespace nearhop {

struct TransformerConvOptions {
  std::int64_t in_channels = 0;
  /// Of each head.
  std::int64_t out_channels = 0;
  std::int64_t heads = 1;
  /// Whether the heads are joined, or averaged.
  bool concat = true;
  /// Mixes in a node's own features through a learned gate, instead of adding them.
  bool beta = false;
  /// On the attention weights.
  double dropout = 0;
  std::optional<std::int64_t> edge_dim{};
  bool bias = true;
  /// Whether a node's own features take part.
  bool root_weight = true;
  /// The width of x_dst, if it is not in_channels.
  std::optional<std::int64_t> dst_channels{};
};

/// Parameters: the weight and bias of "lin_key", "lin_query", "lin_value" and "lin_skip", the last
/// even where it is unused. Options add "lin_edge.weight" and "lin_beta.weight".
///
/// Returned weights are before dropout, as in PyTorch Geometric.
class TransformerConv : public AttentionConv {
 public:
  using Options = TransformerConvOptions;

  explicit TransformerConv(const Options& options);

 private:
  Tensor convolve(const Graph& graph, const Features& x_src, const Features& x_dst,
                  AttentionCall call) const override;

  bool root_weight_;
  const Linear* lin_key_ = nullptr;
  const Linear* lin_query_ = nullptr;
  const Linear* lin_value_ = nullptr;
  const Linear* lin_edge_ = nullptr;
  const Linear* lin_skip_ = nullptr;
  const Linear* lin_beta_ = nullptr;
};

}  // namespace nearhop
