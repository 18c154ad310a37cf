// How the rows of an edge list become the edges of a graph.
#pragma once

#include <nearhop/graph/graph.h>

#include <cstdint>
#include <string>

namespace nearhop {

/// Weights are added in float64 from the least to the greatest, so the order of the rows changes no
/// bit. Rows without weights give a graph without weights.
enum class Pairing : std::uint8_t {
  /// One edge for each row.
  kAsGiven,
  /// One edge for each ordered pair, with the sum of its rows' weights.
  kDirected,
  /// Both directions of each pair, or one loop, with the sum of its rows' weights in either
  /// direction. But a list in which every row has a mirror image of the same weight names each edge
  /// twice, and gives the graph that half of it would.
  kUndirected,
};

/// "as given", "directed" or "undirected".
std::string to_string(Pairing pairing);

struct EdgeCounts {
  std::int64_t rows = 0;
  /// Rows that named a pair which another row had named, and so made no edge of their own.
  std::int64_t merged_rows = 0;
  /// Edges from a node to itself, after merging.
  std::int64_t self_loops = 0;
  /// For kUndirected: whether there were rows other than loops, and each had its mirror image.
  bool lists_both_directions = false;

  /// An undirected edge counts once here, and twice in Graph::num_edges().
  std::int64_t pairs() const { return rows - merged_rows; }

  bool operator==(const EdgeCounts&) const = default;
};

struct PairedGraph {
  Graph graph;
  EdgeCounts counts;
};

/// Takes each edge of a graph on the CPU as a row. The result is in CSR order, with float32 weights
/// if any. For kUndirected the graph must be square. Throws if a weight or a sum is not finite.
PairedGraph pair_edges(const Graph& graph, Pairing pairing);

}  // namespace nearhop
