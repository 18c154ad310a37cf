#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/ops/rows/kernels.h>

namespace nearhop {

/// Copies the `count` rows that x.index lists, of its `size`.
struct GatherArgs {
  std::int64_t count;
  std::int64_t size;
  Rows x;
  MutableRows out;
};

/// Adds each of the `count` rows of x to the row that total.index lists for it, of its `size`.
struct ScatterAddArgs {
  DType dtype;  // of total: float32 or float64
  std::int64_t count;
  std::int64_t size;
  Rows x;
  MutableRows total;
};

/// The groups that an index names, in ascending order. All are int64.
struct GroupedRows {
  Tensor numbers;
  Tensor offsets;
  Tensor order;  // the rows, group by group
};

namespace cpu {
void gather(const Context& context, const GatherArgs& args);
/// `total` has no gaps, and nor has `x` if it is narrow: see kNarrowCols.
void scatter_add(const Context& context, const ScatterAddArgs& args);
}  // namespace cpu

namespace gpu {
void gather(const Context& context, const GatherArgs& args);
/// No row may be listed twice.
void scatter_add(const Context& context, const ScatterAddArgs& args);
/// `index` is int64, and below `limit`.
GroupedRows group_rows(const Context& context, const Tensor& index, std::int64_t limit);
}  // namespace gpu

}  // namespace nearhop
