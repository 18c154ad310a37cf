#include <nearhop/engine/autocast.h>
#include <nearhop/models/gat_conv.h>
#include <nearhop/models/precision.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/matmul/matmul.h>

namespace nearhop {
namespace {

// The products of lin(x) with each of `vectors`. `projected` is lin(x), or undefined if nothing
// else needs that.
Tensor scores_of(const Linear& lin, const Features& x, const Tensor& projected,
                 const Tensor& vectors) {
  // Multiplying the two weights first spares the projection, or a pass over its gradient.
  const bool is_plain = !x.is_sparse() && x.dtype() == vectors.dtype() && !awaits_cast(x) &&
                        lin.weight().dtype() == x.dtype();
  const bool is_cheaper = !projected.defined() || lin.in_channels() <= lin.out_channels();
  if (is_plain && is_cheaper && x.rows() > 8 * lin.in_channels()) {
    return linear(x.values(), matmul(vectors, lin.weight()));
  }
  // Scores are few, and a softmax magnifies their errors, so they are never rounded to 16 bits.
  const Tensor h = projected.defined() ? projected : lin(x);
  return matmul(h, vectors, {.trans_b = true, .dtype = accumulator_of(h.dtype())});
}

}  // namespace

GATConv::GATConv(const Options& options)
    : AttentionConv({"GATConv", options.heads, options.out_channels, options.concat,
                     options.dropout, options.add_self_loops, options.fill_value,
                     options.edge_dim}),
      options_(options),
      att_src_(add_attention_vector("att_src")),
      att_dst_(add_attention_vector("att_dst")) {
  const auto projection = [&](std::string name, std::int64_t in, std::int64_t out) {
    return &add_module<Linear>(std::move(name),
                               LinearOptions{in, out, false, Initializer::kGlorot});
  };
  const std::int64_t dst_channels = options.dst_channels.value_or(options.in_channels);
  lin_src_ = projection(options.dst_channels ? "lin_src" : "lin", options.in_channels,
                        all_heads_channels());
  lin_dst_ =
      options.dst_channels ? projection("lin_dst", dst_channels, all_heads_channels()) : lin_src_;
  if (options.edge_dim) {
    att_edge_ = add_attention_vector("att_edge");
    lin_edge_ = projection("lin_edge", *options.edge_dim, all_heads_channels());
  }
  if (options.residual) res_ = projection("res", dst_channels, result_channels());
  if (options.bias) bias_ = add_parameter("bias", Tensor::zeros({{result_channels()}}));
}

// [heads, heads * out_channels], with each head's vector under its own columns and zeros elsewhere.
Tensor GATConv::as_matrix(const Tensor& att) const {
  const std::int64_t heads = options_.heads;
  // Rows of the result are shorter than these by one vector, so each begins one vector further on.
  const Tensor gaps =
      Tensor::zeros({{heads, all_heads_channels()}, accumulator_of(att.dtype())}, att.device());
  const Tensor padded = concat({widened(att).view({heads, options_.out_channels}), gaps}, 1);
  return padded.view({padded.numel()})
      .narrow(0, 0, heads * all_heads_channels())
      .view({heads, all_heads_channels()});
}

Tensor GATConv::convolve(const Graph& graph, const Features& x_src, const Features& x_dst,
                         AttentionCall call) const {
  const Tensor h_src = (*lin_src_)(x_src);
  Tensor score_src;
  Tensor score_dst;
  if (lin_dst_ == lin_src_ && are_same(x_src, x_dst)) {
    const Tensor vectors = concat({as_matrix(att_src_), as_matrix(att_dst_)}, 0);
    const Tensor both = scores_of(*lin_src_, x_src, h_src, vectors);
    score_src = both.narrow(1, 0, options_.heads);
    score_dst = both.narrow(1, options_.heads, options_.heads);
  } else {
    score_src = scores_of(*lin_src_, x_src, h_src, as_matrix(att_src_));
    score_dst =
        x_dst.defined()
            ? scores_of(*lin_dst_, x_dst, {}, as_matrix(att_dst_))
            : Tensor::zeros({{graph.num_dst(), options_.heads}, score_src.dtype()}, h_src.device());
  }

  if (lin_edge_ == nullptr) call.edge_attr = {};
  call.epilogue = with_bias(std::move(call.epilogue), bias_);
  if (res_ != nullptr && x_dst.defined()) {
    call.epilogue.addend = (*res_)(x_dst, {.addend = std::exchange(call.epilogue.addend, {})});
  }
  return attend(graph, std::move(call), [&](const Graph& edges, AttentionOptions options) {
    options.negative_slope = options_.negative_slope;
    if (options.edge.defined()) {
      // The two weights are multiplied first, so that edges x channels never exists.
      options.edge =
          linear(widened(options.edge), matmul(as_matrix(att_edge_), widened(lin_edge_->weight())));
    }
    return gat_attention(edges, score_src, score_dst, split_heads(h_src), std::move(options));
  });
}

}  // namespace nearhop
