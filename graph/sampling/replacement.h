// Internal: draws the edges into a list of nodes with replacement.
#pragma once

#include <nearhop/graph/sampling/hop.h>

namespace nearhop {

/// Each row gets `fanout` independent draws, with their edge ids, unless it has no edge to draw.
/// Weighted ones are in proportion to the graph's weights.
Hop draw_with_replacement(const Graph& graph, std::span<const NodeId> rows, int fanout,
                          bool weighted, RandomKey key);

}  // namespace nearhop
