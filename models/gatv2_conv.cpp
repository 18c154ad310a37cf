#include <nearhop/engine/autocast.h>
#include <nearhop/models/gatv2_conv.h>

namespace nearhop {

GATv2Conv::GATv2Conv(const Options& options)
    : AttentionConv({"GATv2Conv", options.heads, options.out_channels, options.concat,
                     options.dropout, options.add_self_loops, options.fill_value,
                     options.edge_dim}),
      negative_slope_(options.negative_slope),
      att_(add_attention_vector("att")) {
  const auto projection = [&](std::string name, std::int64_t in, std::int64_t out, bool bias) {
    return &add_module<Linear>(std::move(name), LinearOptions{in, out, bias, Initializer::kGlorot});
  };
  const std::int64_t dst_channels = options.dst_channels.value_or(options.in_channels);
  lin_l_ = projection("lin_l", options.in_channels, all_heads_channels(), options.bias);
  lin_r_ = options.share_weights
               ? lin_l_
               : projection("lin_r", dst_channels, all_heads_channels(), options.bias);
  if (options.edge_dim) {
    lin_edge_ = projection("lin_edge", *options.edge_dim, all_heads_channels(), false);
  }
  if (options.residual) res_ = projection("res", dst_channels, result_channels(), false);
  if (options.bias) bias_ = add_parameter("bias", Tensor::zeros({{result_channels()}}));
}

Tensor GATv2Conv::convolve(const Graph& graph, const Features& x_src, const Features& x_dst,
                           AttentionCall call) const {
  const Tensor left = split_heads((*lin_l_)(x_src));
  const Tensor right =
      lin_r_ == lin_l_ && are_same(x_src, x_dst) ? left : split_heads((*lin_r_)(x_dst));
  call.epilogue = with_bias(std::move(call.epilogue), bias_);
  if (res_ != nullptr) {
    call.epilogue.addend = (*res_)(x_dst, {.addend = std::exchange(call.epilogue.addend, {})});
  }
  return attend(graph, std::move(call), [&](const Graph& edges, AttentionOptions options) {
    options.negative_slope = negative_slope_;
    if (options.edge.defined()) options.edge = split_heads((*lin_edge_)(options.edge));
    return gatv2_attention(edges, left, right, widened(att_), std::move(options));
  });
}

}  // namespace nearhop
