// Reductions and softmax over groups of rows. All are differentiable.
//
// An empty group reduces to 0, and NaN propagates. Among tied extremes the first row gets the
// gradient. The softmax is that of edge_softmax(). Indices and offsets are int32 or int64 vectors.
// An index is on the device of x; offsets may be on the CPU. 16-bit rows are reduced in float32.
#pragma once

#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {

/// Group s is the rows from offsets[s] up to offsets[s + 1]. Offsets run from 0 to the number of
/// rows.
Tensor segment_reduce(const Tensor& x, const Tensor& offsets, Reduce reduce = Reduce::kSum);
Tensor segment_softmax(const Tensor& x, const Tensor& offsets);

/// Row i is in group index[i]. Without `size`, the last group is the largest one named.
Tensor scatter(const Tensor& x, const Tensor& index, std::optional<std::int64_t> size = {},
               Reduce reduce = Reduce::kSum);
Tensor scatter_softmax(const Tensor& x, const Tensor& index);

}  // namespace nearhop
