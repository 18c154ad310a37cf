// From rows of text ids to a graph, in memory or within a limit.
//
// Nodes are numbered by sorted id, and rows are sorted. So, bit for bit, no result depends on the
// thread count or the memory limit, and none in CSR order depends on the order of the input. The
// graph is square: a bipartite input's sources and targets are all among its nodes.
#pragma once

#include <nearhop/datasets/edge_source.h>
#include <nearhop/graph/store.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>

namespace nearhop {

/// Told of each stage ("reading", "numbering", "sorting", "writing") and how far it has come, from
/// 0 to 1, on the caller's thread. It may throw to stop the work.
using BuildProgress = std::function<void(std::string_view stage, double fraction)>;

struct BuiltGraph {
  Graph graph;
  Ids ids;
  EdgeCounts counts;
};

/// Reads `source` to its end. With kAsGiven, edge i is row i; otherwise edges are in CSR order.
BuiltGraph build_graph(EdgeSource& source, Pairing pairing, const BuildProgress& progress = {});

struct StoreOptions {
  Pairing pairing = Pairing::kAsGiven;
  /// For the resident memory of the whole process, what it holds already included. Neither the
  /// edges nor the ids need fit. Give the source at most an eighth of it as `buffer_bytes`.
  std::optional<std::int64_t> memory_limit{};
  /// Where to keep what does not fit, in files that have no name and so cannot be left behind. The
  /// default is the folder of the store.
  std::filesystem::path scratch{};
  BuildProgress progress{};
};

/// Reads `source` to its end, once, and writes a store atomically. Throws OutOfMemory, before
/// reading, with the least limit that would do.
StoreInfo build_store(EdgeSource& source, const std::filesystem::path& path,
                      const StoreOptions& options = {});

/// The same, with each edge of another store as a row, and the same ids. If its sources and
/// destinations have ids of their own, kUndirected gives a square graph of them all.
StoreInfo build_store(const GraphStore& source, const std::filesystem::path& path,
                      const StoreOptions& options = {});

struct InputSize {
  std::int64_t rows = 0;
  /// Exact up to some thousands, and then within a few percent.
  std::int64_t num_ids = 0;
  std::int64_t id_bytes = 0;
  bool is_weighted = false;
};

/// Reads `source` to its end in constant memory, for a dry run.
InputSize survey(EdgeSource& source, const BuildProgress& progress = {});

/// In bytes, if no rows merge. Memory is in addition to what the process holds already.
struct BuildNeeds {
  /// The peak of build_graph(), and the size of its result.
  std::int64_t memory = 0;
  std::int64_t graph_memory = 0;
  /// The least room with which build_store() starts, its source's buffers aside.
  std::int64_t least_memory = 0;
  /// The most that it keeps under `scratch`, if the ids fit in memory, and the size of the store.
  std::int64_t scratch_disk = 0;
  std::int64_t store_disk = 0;
};

BuildNeeds build_needs(const InputSize& size, Pairing pairing);

}  // namespace nearhop
