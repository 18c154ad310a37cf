// Softmax over the edges into each node.
#pragma once

#include <nearhop/graph/graph.h>

namespace nearhop {

/// `scores` is [edges, ...] in the graph's edge order, and so is the result. Each column, or head,
/// is a softmax of its own. The graph's weights play no part.
///
/// Large scores do not overflow. A score of -inf gives 0, also when all of a node's are -inf. NaN
/// or +inf makes all of the node's results in that column NaN. Differentiable. 16-bit scores
/// are normalised in float32.
Tensor edge_softmax(const Graph& graph, const Tensor& scores);

}  // namespace nearhop
