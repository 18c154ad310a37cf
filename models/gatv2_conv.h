// The layer of Brody, Alon and Yahav, in which a node's ranking of its neighbours depends on the
// node.
#pragma once

#include <nearhop/models/attention_conv.h>

namespace nearhop {

/// All but share_weights are as in GATConvOptions.
struct GATv2ConvOptions {
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  std::int64_t heads = 1;
  bool concat = true;
  double negative_slope = 0.2;
  double dropout = 0;
  bool add_self_loops = true;
  std::optional<std::int64_t> edge_dim{};
  std::optional<double> fill_value{};
  bool bias = true;
  /// Whether destinations use lin_l too.
  bool share_weights = false;
  bool residual = false;
  std::optional<std::int64_t> dst_channels{};
};

/// Parameters: "att", "bias", and the weight and bias of "lin_l" and, unless shared, "lin_r".
/// Options add "lin_edge.weight" and "res.weight".
///
/// Returned weights are after dropout.
class GATv2Conv : public AttentionConv {
 public:
  using Options = GATv2ConvOptions;

  explicit GATv2Conv(const Options& options);

 private:
  Tensor convolve(const Graph& graph, const Features& x_src, const Features& x_dst,
                  AttentionCall call) const override;

  double negative_slope_;
  Tensor att_;
  Tensor bias_;
  const Linear* lin_l_ = nullptr;
  const Linear* lin_r_ = nullptr;
  const Linear* lin_edge_ = nullptr;
  const Linear* res_ = nullptr;
};

}  // namespace nearhop
