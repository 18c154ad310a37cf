#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/ops/rows/kernels.h>

namespace nearhop {

/// Adds each of the `count` rows of x to the row that total.index lists for it.
struct ScatterAddArgs {
  DType dtype;
  std::int64_t count;
  Rows x;
  MutableRows total;
};

namespace cpu {
void scatter_add(const Context& context, const ScatterAddArgs& args);
}  // namespace cpu

}  // namespace nearhop
