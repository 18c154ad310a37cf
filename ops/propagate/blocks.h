// Internal: a graph's edges, cut into the blocks that a message function sees.
#pragma once

#include <nearhop/graph/graph.h>

#include <array>
#include <vector>

namespace nearhop {

/// One tensor for each argument of a message function.
using PerArgument = std::array<Tensor, 3>;
enum Argument : std::uint8_t { kOfSrc, kOfDst, kOfEdge };

/// Consecutive edges in CSR order: whole rows, or a piece of a row that is longer than a block.
struct EdgeBlock {
  std::int64_t num_edges() const { return groups.num_edges(); }
  /// Its part of a tensor that has a row for each destination.
  Tensor destinations(const Tensor& x) const { return x.narrow(0, first_dst, groups.num_dst()); }
  /// Its part of the result or, for a piece, of the results of all pieces.
  Tensor results(const Tensor& whole, const Tensor& of_pieces) const {
    return is_piece() ? of_pieces.narrow(0, piece, 1) : destinations(whole);
  }
  bool is_piece() const { return piece >= 0; }

  std::int64_t first_edge;
  std::int64_t first_dst;
  /// Joins its edges to its own destinations.
  Graph groups;
  std::int64_t piece = -1;
};

/// The operands' rows for the edges of one block.
class BlockArguments {
 public:
  BlockArguments(const Graph& graph, const EdgeBlock& block, const PerArgument& operands);

  /// Adds `grad`, the gradient of one argument, to that of its operand.
  Tensor carry_back(Argument argument, const Tensor& grad, Tensor total) const;

  PerArgument values;

 private:
  const EdgeBlock& block_;
  PerArgument rows_;
};

struct EdgeBlocks {
  /// Remembered. None is empty, unless the graph has no edges: then there is one.
  static const EdgeBlocks& of(const Graph& graph, std::int64_t max_edges);

  std::vector<EdgeBlock> blocks;
  /// Whether some destinations are in no block of whole rows.
  bool has_gaps = false;
  /// From each piece to its place among the long rows, weighted by its share of that row's edges.
  Graph pieces_to_hubs;
  /// The destinations of the long rows. Undefined if there are none.
  Tensor hubs;
};

}  // namespace nearhop
