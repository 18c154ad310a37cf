// Internal: the CPU's kernels for rows that are grouped as they lie, with no sorting and no graph.
#pragma once

#include <nearhop/ops/rows/kernels.h>
#include <nearhop/ops/spmm/spmm.h>

namespace nearhop::cpu {

/// `count` rows of float32 in `size` groups. `where` is an index or offsets, as the kernel takes.
struct GroupsArgs {
  Reduce reduce;
  std::int64_t count;
  std::int64_t size;
  const std::int64_t* where;
};

/// The results have no gaps.
void reduce_by_index(const GroupsArgs& groups, const Rows& x, const MutableRows& out);
/// See kNarrowCols.
void reduce_by_offsets(const GroupsArgs& groups, const Rows& x, const MutableRows& out);

/// Gives each row that of `values` for its segment.
void spread_by_offsets(const GroupsArgs& groups, const Rows& values, const MutableRows& out);

/// Gives the gradient of each extreme to the first row of its group that has that value, and 0 to
/// the others. `left` starts as a copy of that gradient.
void route_by_index(const GroupsArgs& groups, const Rows& x, const Rows& extremes,
                    const MutableRows& left, const MutableRows& out);
void route_by_offsets(const GroupsArgs& groups, const Rows& x, const Rows& extremes,
                      const MutableRows& left, const MutableRows& out);

/// out[g] = values[g] over the number of rows in group g, or over 1. They may be the same rows.
void divide_by_sizes(const GroupsArgs& groups, bool by_offsets, const Rows& values,
                     const MutableRows& out);

/// out[i] = x[i] on the calling thread, for rows of one type. Only `x` may be listed.
void copy_rows(std::int64_t count, const MutableRows& out, const Rows& x, bool bypasses_cache);

/// Whether a matrix is so large that listed rows of it should be prefetched.
bool is_far(std::int64_t rows, const Rows& matrix);

}  // namespace nearhop::cpu
