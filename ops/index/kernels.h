#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/ops/rows/kernels.h>

namespace nearhop {

/// Adds each of the `count` rows of x to the row that total.index lists for it.
struct ScatterAddArgs {
  DType dtype;  // of total: float32 or float64
  std::int64_t count;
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
void scatter_add(const Context& context, const ScatterAddArgs& args);
}  // namespace cpu

namespace gpu {
/// No row may be listed twice.
void scatter_add(const Context& context, const ScatterAddArgs& args);
/// `index` is int64, and below `limit`.
GroupedRows group_rows(const Context& context, const Tensor& index, std::int64_t limit);
}  // namespace gpu

}  // namespace nearhop
