// Internal: numbers the nodes of a sample.
//
// This is the sampler's one serial step, at a nanosecond or two for each edge.
#pragma once

#include <nearhop/graph/structure.h>

#include <span>
#include <vector>

namespace nearhop {

struct NumberedNodes {
  /// A position among the known nodes whose node also comes earlier.
  struct Repeat {
    NodeId position;
    NodeId first;
  };

  /// int32: the known nodes, and then the new ones.
  Tensor nodes;
  std::vector<Repeat> repeats;
};

/// Replaces each of `met` by its first position in the result's nodes. All are below `num_nodes`.
/// New nodes are in the order in which they are first met.
NumberedNodes renumber(std::span<const NodeId> known, std::span<NodeId> met,
                       std::int64_t num_nodes);

/// Likewise, but new nodes ascend, so a sorted list stays sorted but for the known nodes. It reads
/// a bit for each node of the graph.
NumberedNodes renumber_ascending(std::span<const NodeId> known, std::span<NodeId> met,
                                 std::int64_t num_nodes);

}  // namespace nearhop
