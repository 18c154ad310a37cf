// Message passing with the user's own function: out[d] = reduce of message(x_src[s], x_dst[d],
// edge[e]), over the edges e = s -> d.
//
// The function runs on one block of edges at a time, and again in the backward pass, so nothing of
// the size edges x features ever exists.
#pragma once

#include <nearhop/ops/spmm/spmm.h>

#include <functional>

namespace nearhop {

/// Each argument has a row for each edge of a block, or is undefined if propagate() was not given
/// it. The result has a row for each edge too, which must depend on that edge's rows alone.
using MessageFunction =
    std::function<Tensor(const Tensor& x_j, const Tensor& x_i, const Tensor& edge)>;

struct PropagateOptions {
  Tensor x_dst{};
  /// In the graph's edge order. The graph's own weights play no part.
  Tensor edge{};
  Reduce reduce = Reduce::kSum;
  /// Edges per block. The default suits the width of the features and the size of the cache.
  std::optional<std::int64_t> block_edges{};
};

/// Reduces as spmm() does. Differentiable in the three tensors, which may also hold integers, and
/// in any that `message` captures.
///
/// `message` is kept until the backward pass, so what it refers to must live that long. There it
/// gets the same random keys again; if it gives other results all the same, that pass throws. It is
/// first tried on a few edges, and refused if one edge's message depends on the others.
Tensor propagate(const Graph& graph, MessageFunction message, const Tensor& x_src,
                 const PropagateOptions& options = {});

}  // namespace nearhop
