#include <nearhop/engine/check.h>
#include <nearhop/models/transformer_conv.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/elementwise/elementwise.h>

namespace nearhop {

TransformerConv::TransformerConv(const Options& options)
    : AttentionConv({"TransformerConv",
                     options.heads,
                     options.out_channels,
                     options.concat,
                     options.dropout,
                     /*add_self_loops=*/false,
                     {},
                     options.edge_dim}),
      root_weight_(options.root_weight) {
  const auto projection = [&](std::string name, std::int64_t in, std::int64_t out, bool bias) {
    return &add_module<Linear>(std::move(name), LinearOptions{in, out, bias});
  };
  const std::int64_t dst_channels = options.dst_channels.value_or(options.in_channels);
  lin_key_ = projection("lin_key", options.in_channels, all_heads_channels(), options.bias);
  lin_query_ = projection("lin_query", dst_channels, all_heads_channels(), options.bias);
  lin_value_ = projection("lin_value", options.in_channels, all_heads_channels(), options.bias);
  if (options.edge_dim) {
    lin_edge_ = projection("lin_edge", *options.edge_dim, all_heads_channels(), false);
  }
  lin_skip_ = projection("lin_skip", dst_channels, result_channels(), options.bias);
  if (options.beta && root_weight_) {
    lin_beta_ = projection("lin_beta", 3 * result_channels(), 1, false);
  }
}

Tensor TransformerConv::convolve(const Graph& graph, const Features& x_src, const Features& x_dst,
                                 AttentionCall call) const {
  require(lin_edge_ == nullptr || call.edge_attr.defined(), "TransformerConv",
          "a layer with an edge_dim needs edge_attr");
  const auto op = [&](const Graph& edges, AttentionOptions options) {
    options.weights_before_dropout = true;
    if (options.edge.defined()) options.edge = split_heads((*lin_edge_)(options.edge));
    return attention(edges, split_heads((*lin_query_)(x_dst)), split_heads((*lin_key_)(x_src)),
                     split_heads((*lin_value_)(x_src)), std::move(options));
  };
  if (lin_beta_ == nullptr) {
    Tensor& addend = call.epilogue.addend;
    if (root_weight_) addend = (*lin_skip_)(x_dst, {.addend = std::exchange(addend, {})});
    return attend(graph, std::move(call), op);
  }
  const Tensor out = attend(graph, {call.edge_attr, call.weights}, op);
  const Tensor own = (*lin_skip_)(x_dst);
  const Tensor gap = sub(out, own);
  const Tensor gate = (*lin_beta_)(concat({out, own, gap}), {.activation = Activation::kSigmoid});
  return apply_epilogue(sub(out, mul(gap, gate)), std::move(call.epilogue));
}

}  // namespace nearhop
