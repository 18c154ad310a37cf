// The graph store: a graph and its ids in one versioned, checksummed file, which is read in place
// by memory mapping. Its layout is in docs/formats.md.
#pragma once

#include <nearhop/graph/graph.h>
#include <nearhop/graph/ids.h>
#include <nearhop/graph/pairing.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace nearhop {

struct StoreInfo {
  std::int64_t num_src = 0;
  std::int64_t num_dst = 0;
  std::int64_t num_edges = 0;
  std::int64_t num_ids = 0;
  /// The length of all the ids together.
  std::int64_t id_bytes = 0;
  bool is_weighted = false;
  bool is_bipartite = false;
  /// How it was built.
  Pairing pairing = Pairing::kAsGiven;
  EdgeCounts counts{};
  std::int64_t file_bytes = 0;
  /// Of all the contents. Two stores of the same rows, in whatever order, have the same.
  std::uint64_t checksum = 0;
};

/// A cheap handle that threads may share. What it hands out maps only its own part of the file,
/// which stays resident until that result is destroyed, and outlives the handle and even the file's
/// name. The file may be replaced meanwhile, but must not be changed in place.
class GraphStore {
 public:
  /// Reads the whole file once, holding a few megabytes for each thread. Throws FileError unless it
  /// is a store of a known version, matches its checksums, and holds a valid graph.
  explicit GraphStore(const std::filesystem::path& path);

  const StoreInfo& info() const;

  /// These two copy nothing. The edges are in CSR order.
  Graph graph() const;
  Ids ids() const;

  /// The edges into the nodes from `begin` up to `end`, which are its destinations, numbered from
  /// 0. It has all the sources. Only its offsets are copied.
  Graph rows(std::int64_t begin, std::int64_t end) const;
  /// Edges `first_edge` up to `end_edge`, which must lie in one row, as a graph of one destination:
  /// for a hub that is too large to take whole.
  Graph part_of_row(std::int64_t first_edge, std::int64_t end_edge) const;
  /// The number of edges into the nodes below `row`.
  std::int64_t first_edge(std::int64_t row) const;
  /// The greatest `end` for which rows(begin, end) holds at most `bytes`, but at least begin + 1.
  std::int64_t end_of_rows(std::int64_t begin, std::int64_t bytes) const;

  /// As ids().slice(begin, end).
  Ids ids(std::int64_t begin, std::int64_t end) const;
  /// The greatest `end` for which ids(begin, end) holds at most `bytes`, but at least begin + 1.
  std::int64_t end_of_ids(std::int64_t begin, std::int64_t bytes) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Whether it is a regular file that begins as a store does.
bool is_graph_store(const std::filesystem::path& path);

/// Writes graph.sorted(), atomically. `ids` names the nodes of a square graph, or the sources and
/// then the destinations. Left empty, they are the nodes' numbers.
StoreInfo save_graph(const Graph& graph, const std::filesystem::path& path, const Ids& ids = {});

}  // namespace nearhop
