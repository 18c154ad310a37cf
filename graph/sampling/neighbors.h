// Neighbour sampling: the part of a graph that a few layers need to compute some nodes' results.
//
// It runs on the CPU. A call's time and memory follow the sample, and not the graph.
#pragma once

#include <nearhop/graph/graph.h>

#include <cstdint>
#include <vector>

namespace nearhop {

/// The fan-out that keeps every edge.
inline constexpr int kAllNeighbors = -1;

struct SampleOptions {
  /// Each draw is in proportion to the graph's weights, which must be finite and not negative.
  /// Edges of weight zero are never taken. The first call on a graph sums its weights, and the
  /// graph remembers 8 bytes an edge.
  bool weighted = false;
  /// Blocks get the graph's weights (1 if it has none), scaled so that a sum over a block is an
  /// unbiased estimate of the sum over the graph. GCN needs this, on gcn_normalize(graph).
  bool carry_weights = false;
  bool edge_ids = false;
  /// Sampling goes on as if the graph had no edge src[i] -> dst[i].
  EdgeList exclude{};
  /// A node's draw depends on the node, and not on its place in the sample. A seed then has the
  /// same neighbours whatever other seeds there are.
  bool draws_by_node = false;
};

struct Sample {
  /// One for each layer, in the order in which layers run. A block's destinations are its first
  /// sources, and are the next block's sources. The last one's destination i is seeds[i].
  std::vector<Graph> blocks;
  /// int32: source i of any block is this node of the graph.
  Tensor nodes;
  /// On request, int64: for each edge of each block, its number in the graph's edge order.
  std::vector<Tensor> edge_ids;

  Sample to(Device device) const;
};

/// Takes up to fanouts[0] of the edges into each seed, then up to fanouts[1] of those into each
/// node reached so far, and so on. Draws are without replacement, and are new for each layer. A
/// seed that is repeated has a row and a draw for each time. A loop stays a loop of its block.
/// The graph must be square.
Sample sample_neighbors(const Graph& graph, const Tensor& seeds, const std::vector<int>& fanouts,
                        std::uint64_t seed = 0, const SampleOptions& options = {});

}  // namespace nearhop
