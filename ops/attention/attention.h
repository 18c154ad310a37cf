// Attention over a graph: out[d] = sum of softmax(score[e]) * v[s], over the edges e = s -> d.
//
// Scores, softmax, dropout and the weighted sum are one pass over the edges, and the backward pass
// recomputes them, so nothing per edge is kept in between. While it runs, the backward pass holds
// two numbers for each edge and head.
//
// Features are [nodes, heads, width], or [nodes, width] for one head. The result is shaped like the
// values, with a row for each destination; a node with no edges gets 0. The softmax is that of
// edge_softmax(), and the graph's weights play no part. Differentiable in every tensor.
//
// Features have one type. If it has 16 bits, all is computed in float32, and GAT's scores and
// GATv2's `att` may be float32 too.
#pragma once

#include <nearhop/graph/graph.h>
#include <nearhop/ops/epilogue/epilogue.h>

#include <optional>

namespace nearhop {

struct AttentionOptions {
  /// Features in the graph's edge order. Each function says how they count.
  Tensor edge{};
  /// Multiplies dot products. The default is 1 / sqrt(width of the keys).
  std::optional<double> scale{};
  /// Of the leaky ReLU in GAT's and GATv2's scores. Not negative.
  double negative_slope = 0.2;
  /// The probability of zeroing each weight; the others are scaled by 1 / (1 - dropout). The mask
  /// is that which dropout() would give to the weights of graph.sorted().
  double dropout = 0;
  /// If not null, receives the weights: [edges, heads] or [edges], in the graph's edge order.
  /// Gradients pass through them too.
  Tensor* weights = nullptr;
  bool weights_before_dropout = false;
  Epilogue epilogue{};
  /// The type of the result and of the weights, if not that of the values: float32 for 16-bit
  /// values, or the reverse.
  std::optional<DType> dtype{};
};

/// score = scale * dot(q[d], k[s]). Edge features are added to both k[s] and v[s].
Tensor attention(const Graph& graph, const Tensor& q, const Tensor& k, const Tensor& v,
                 AttentionOptions options = {});

/// score = leaky_relu(score_src[s] + score_dst[d] + edge[e]), which have one value for each head.
Tensor gat_attention(const Graph& graph, const Tensor& score_src, const Tensor& score_dst,
                     const Tensor& v, AttentionOptions options = {});

/// score = dot(att, leaky_relu(x_src[s] + x_dst[d] + edge[e])), where `att` is shaped like one row
/// of x_src. The values are x_src.
Tensor gatv2_attention(const Graph& graph, const Tensor& x_src, const Tensor& x_dst,
                       const Tensor& att, AttentionOptions options = {});

}  // namespace nearhop
