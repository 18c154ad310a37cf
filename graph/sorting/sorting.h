// Internal: the CPU's ways to put edges in CSR order. Nothing in them is atomic, so the result
// never depends on the threads.
#pragma once

#include <nearhop/graph/builder.h>
#include <nearhop/graph/graph.h>

#include <optional>

namespace nearhop::cpu {

/// The edges in a task. Each step reads what the last one wrote, so on fewer than a few tasks'
/// worth, moving them between cores costs more than a second thread saves.
inline constexpr std::int64_t kSortingGrain = 1 << 16;

/// What is true of a list of edges.
struct EdgeFacts {
  bool is_in_range = true;
  bool is_by_dst = true;    // sorted by destination, and then by source
  bool is_by_src = true;    // sorted by source, and then by destination
  bool src_ascends = true;  // sorted by source at least
};

/// Copies int32 or int64 ends to `copy`, which it allocates. The orders mean nothing unless the
/// edges are in range.
EdgeFacts survey_edges(const Tensor& src, const Tensor& dst, NodeCounts counts, EdgeList& copy);

/// The int64 offsets of the runs in int32 `rows`, which never decrease.
Tensor offsets_of_sorted(const Tensor& rows, std::int64_t num_rows);

/// If a square structure is symmetric, the position of each edge's reverse. `dst` holds each edge's
/// destination, and is written over.
std::optional<Tensor> find_reverses(const Structure& structure, Tensor dst);

/// For edges that fit in a core's cache: one counting sort, after another by source unless
/// `src_ascends`.
SortedEdges sort_by_counting(const EdgeList& edges, NodeCounts counts, bool src_ascends);

/// For any number of edges: deals them into buckets of neighbouring destinations, and finishes each
/// in cache by radix sort. Lets go of `edges` before it allocates the result.
SortedEdges sort_in_buckets(EdgeList edges, NodeCounts counts);

/// The quicker of those two.
SortedEdges sort_unordered(EdgeList edges, NodeCounts counts, bool src_ascends);

/// As sort_edges(), or nothing if an edge names a node that does not exist.
std::optional<SortedEdges> sort_if_in_range(const Tensor& src, const Tensor& dst,
                                            NodeCounts counts);

}  // namespace nearhop::cpu
