// Internal: groups of rows as a graph. Its one source feeds each group by an edge for each row.
#pragma once

#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {

/// From int64 offsets that have been checked.
Graph groups_by_offsets(Tensor offsets, std::int64_t num_rows);

/// From a vector of group numbers that have been checked to be below `size`.
Graph groups_by_index(const Tensor& index, std::int64_t size);

/// Only the groups that `index` names, so that the cost follows the rows and not the largest
/// number.
struct NamedGroups {
  /// The index has been checked to be below `limit`.
  NamedGroups(const Tensor& index, std::int64_t limit);

  Graph graph;
  Tensor numbers;  // int64: what the index calls each
};

Tensor reduce_groups(const Graph& groups, const Tensor& x, Reduce reduce = Reduce::kSum,
                     std::optional<DType> dtype = {});

}  // namespace nearhop
