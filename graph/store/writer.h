// Internal: writes a graph store in order and in constant memory: the ids, and then the edges.
#pragma once

#include <nearhop/graph/pairs/pair.h>
#include <nearhop/graph/store/format.h>

#include <optional>

namespace nearhop {

/// An array whose place depends on the size of one that is written beside it waits in `scratch`.
class StoreWriter {
 public:
  StoreWriter(const File& file, const std::filesystem::path& scratch);

  /// In the order of the table. Returns the node.
  NodeId add_id(std::string_view id, Side side);
  /// Returns how many there were.
  std::int64_t end_ids(bool is_bipartite);

  /// One way to finish, with the graph as it is.
  StoreInfo finish(const Graph& graph, Pairing pairing, const EdgeCounts& counts);

  /// The other way: all the records, sorted, in any number of parts.
  void begin_edges(NodeCounts nodes, PairKeys keys, Pairing pairing, bool is_weighted);
  template <class Pair>
  void add_edges(std::span<const Pair> sorted);
  StoreInfo finish(const RowTally& tally);

 private:
  StoreInfo seal(const EdgeCounts& counts);

  const File& file_;
  StoreHeader header_;
  File waiting_;
  FileWriter to_waiting_;  // the ids' offsets, and then the weights
  FileWriter to_file_;     // the ids' text, and then the sources
  FileWriter to_row_offsets_;
  PairKeys keys_;
  std::int64_t rows_begun_ = 0;
  // More records may follow for the last edge, so its weight is not written yet.
  std::uint64_t last_key_ = ~std::uint64_t{0};
  double last_total_ = 0;
};

/// As save_graph(), for a graph on the CPU that `pairing` has made, or would leave as it is.
StoreInfo save_paired(const PairedGraph& paired, Pairing pairing, const Ids& names,
                      const std::filesystem::path& path);

}  // namespace nearhop
