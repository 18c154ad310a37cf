// Gives each rank its part of a graph. All of these are collective.
#pragma once

#include <nearhop/graph/parts/halo.h>
#include <nearhop/graph/parts/partition.h>
#include <nearhop/jobs/ranks/ranks.h>

#include <optional>

#include <filesystem>

namespace nearhop {

struct GraphPart {
  /// graph.is_part(), in CSR order and on the CPU. halo_of(graph) has the ghosts' numbers, and
  /// counts the bytes that are sent.
  Graph graph;
  /// int32, ascending: the whole graph's number for each own node.
  Tensor nodes;
  /// int64, if asked for: the whole graph's number for each edge.
  Tensor edges;
};

struct PartOptions {
  bool numbers_edges = false;
  /// Lets a Plan exchange constants once, and not at each run. Only for a caller who knows that all
  /// ranks hoist alike: a tensor that is borrowed or edited on one rank must be so on all.
  bool may_hoist = false;
};

/// The same partition on every rank. The first rank, which alone needs `graph`, reads it from
/// `path` or, if there is no such file, finds it and saves it there. With an empty path it saves
/// nothing.
Partition share_partition(const Ranks& ranks, const std::optional<RowBlocks>& graph,
                          const std::filesystem::path& path = {});

/// Each rank reads its own rows, and never holds more than those and one block. `ranks` must
/// outlive the result.
GraphPart load_part(const Ranks& ranks, const RowBlocks& graph, const Partition& partition,
                    const PartOptions& options = {});

/// As load_part(), where only the first rank has the graph. It sends each of the others its rows.
GraphPart scatter_parts(const Ranks& ranks, const std::optional<RowBlocks>& graph,
                        const Partition& partition, const PartOptions& options = {});

}  // namespace nearhop
