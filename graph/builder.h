// Internal: sorts valid edges into CSR order, in parallel and stably.
//
// On the CPU, one pass finds what order the edges are in, and that decides the work: none for a
// list in CSR order, pairing each edge with its reverse for a symmetric list that is sorted by
// source, and otherwise a sort. See sorting/sorting.h.
#pragma once

#include <nearhop/graph/structure.h>

#include <memory>

namespace nearhop {

struct SortedEdges {
  std::shared_ptr<const Structure> structure;
  /// For each position in CSR order, the edge's position in the input. Undefined for the identity,
  /// and int32 where that is enough.
  Tensor order;
};

/// `src` and `dst` are contiguous, and both int32 or both int64.
SortedEdges sort_edges(const Tensor& src, const Tensor& dst, NodeCounts counts);

/// The int32 destination of each edge, from int64 row offsets.
Tensor expand_offsets(const Tensor& offsets);

/// The int64 differences between row offsets.
Tensor row_lengths(const Tensor& offsets);

/// Int32 if it can number `count` things, otherwise int64.
DType index_type_for(std::int64_t count);

}  // namespace nearhop
