// Internal: draws the edges into a list of nodes, on all threads. It counts, and then fills.
//
// Nearly every read of the graph misses the caches. So a task first picks all its edges, asking for
// each one's source as it goes, and only then reads them.
#pragma once

#include <nearhop/graph/sampling/neighbors.h>
#include <nearhop/graph/sampling/picker.h>

namespace nearhop {

/// Throws unless the graph can be sampled like this.
void check_sampling(std::string_view where, const Graph& graph, const std::vector<int>& fanouts,
                    const SampleOptions& options);

/// In CSR form, with the graph's own node numbers and in no order within a row,
/// except that kAllNeighbors keeps the graph's.
struct Hop {
  Tensor offsets;
  Tensor src;
  /// If the options ask for them; otherwise undefined.
  Tensor edge_ids;
  Tensor weight;  // float64
};

/// Holds references to its arguments.
class HopSampler {
 public:
  HopSampler(const Graph& graph, const SampleOptions& options);

  Hop operator()(std::span<const NodeId> rows, int fanout, RandomKey key) const;

 private:
  RowToSample row_of(NodeId node) const;
  void prefetch_bounds(NodeId node) const;
  void prefetch_sums(NodeId node) const;
  void copy_rows(std::span<const NodeId> rows, Hop& hop) const;
  Tensor count(std::span<const NodeId> rows, int fanout) const;

  const Graph& graph_;
  const SampleOptions& options_;
  CsrView csr_;
  const WeightSums* sums_;              // null for uniform draws
  std::vector<std::int64_t> excluded_;  // ascending positions in CSR order
};

/// The rows that make a task, for a hop of this size.
constexpr std::int64_t rows_per_task(std::int64_t num_rows, std::int64_t num_edges) {
  constexpr std::int64_t kEdgesPerTask = 1024;
  return ceil_div(kEdgesPerTask, 1 + num_edges / (num_rows + 1));
}

}  // namespace nearhop
