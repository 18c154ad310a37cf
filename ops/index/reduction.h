// Internal: reductions of float32 rows on the CPU, which need no graph of the groups.
#pragma once

#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {

/// Whether the two below can take it.
bool reduces_directly(const Tensor& x);

/// The index and the offsets are int64, and have been checked.
Tensor scatter_directly(const Tensor& x, const Tensor& index, std::int64_t size, Reduce reduce);
Tensor reduce_segments_directly(const Tensor& x, const Tensor& offsets, Reduce reduce);

}  // namespace nearhop
