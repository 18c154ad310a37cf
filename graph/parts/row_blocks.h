// The rows of a square graph, a block at a time, so that a store need never be resident as a whole.
#pragma once

#include <nearhop/graph/store.h>

#include <functional>

namespace nearhop {

class RowBlocks {
 public:
  /// Both throw unless the graph is square. One in memory must be on the CPU.
  RowBlocks(const Graph& graph);       // NOLINT(*explicit*)
  RowBlocks(const GraphStore& store);  // NOLINT(*explicit*)

  std::int64_t num_nodes() const { return num_nodes_; }
  std::int64_t num_edges() const { return num_edges_; }

  struct Block {
    std::int64_t first_row;
    std::int64_t first_edge;
    /// These rows, numbered from 0, with all the sources.
    Graph rows;
  };
  using Visitor = std::function<void(const Block&)>;

  /// In order, and at least once.
  void for_each(const Visitor& visit) const { for_each_(visit); }

  /// Of who is joined to whom. Weights, ids and the order of the edges play no part.
  std::uint64_t fingerprint() const;

 private:
  std::int64_t num_nodes_;
  std::int64_t num_edges_;
  std::function<void(const Visitor&)> for_each_;
};

}  // namespace nearhop
