// Divides the nodes of a graph into parts that are even in nodes and in edges, and cut few edges.
#pragma once

#include <nearhop/graph/parts/row_blocks.h>

#include <vector>

namespace nearhop {

inline constexpr int kMaxParts = 1 << 16;

struct Partition {
  /// From an int32 or int64 vector with each node's part. Parts may be empty.
  static Partition of(const Tensor& part_of, int num_parts);

  /// int32, ascending.
  Tensor nodes_of(int part) const;
  /// Of the two vectors: equal for partitions that give equal results.
  std::uint64_t checksum() const;

  /// These throw InvalidArgument.
  static void check_count(std::int64_t num_parts);
  void check_fits(const RowBlocks& graph) const;

  int num_parts = 1;
  /// int32: each node's part.
  Tensor part_of{};
  /// int32: all nodes, community by community. Each rank visits its own rows in this order.
  Tensor order{};
};

/// A part gets at most 2% more than its share of the nodes and of the edges, where hubs allow that.
/// The result depends on the graph alone. It reads the edges once, and holds about
/// partition_bytes() however many there are.
Partition partition_graph(const RowBlocks& graph, int num_parts);
std::int64_t partition_bytes(std::int64_t num_nodes, std::int64_t num_edges);

struct PartSize {
  std::int64_t nodes = 0;
  /// Into those nodes, and those of them whose source is in another part.
  std::int64_t edges = 0;
  std::int64_t cut_edges = 0;
  /// The distinct sources of the cut edges: the rows that the part receives for each product.
  std::int64_t ghosts = 0;
};

std::vector<PartSize> measure_parts(const RowBlocks& graph, const Partition& partition);

}  // namespace nearhop
