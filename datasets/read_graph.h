// Any supported input as a graph with its ids. docs/formats.md lists the formats.
#pragma once

#include <nearhop/datasets/input.h>
#include <nearhop/graph/graph.h>
#include <nearhop/graph/ids.h>

namespace nearhop {

struct NamedGraph {
  Graph graph;
  /// By node. Those of a matrix that is not square are bipartite: its columns, and then its rows.
  Ids ids;
  InputSummary summary{};

  /// Destination d is ids[first_dst_id() + d].
  std::int64_t first_dst_id() const {
    return ids.size() == graph.num_src() + graph.num_dst() ? graph.num_src() : 0;
  }
};

/// Edge i is row i of the input, and nodes are numbered by sorted id. The rows of a matrix are the
/// destinations, and a graph store is mapped. If `options.directed` is false, the rows are instead
/// joined as by Pairing::kUndirected. Throws FileError for input that is missing or malformed.
NamedGraph read_graph(const InputPaths& paths, const InputOptions& options = {});

/// Takes over an Arrow stream of record batches, and releases it.
NamedGraph read_graph(ArrowArrayStream* table, const InputOptions& options = {});

}  // namespace nearhop
