// Arithmetic under NumPy's rules of broadcasting, and reductions along an axis. All are
// differentiable.
#pragma once

#include <nearhop/ops/sddmm/sddmm.h>
#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {

/// Shapes are aligned at their last axes, and an extent of 1 is repeated.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// A copy, unless nothing is repeated.
Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// `op` is a sum, difference, product or quotient. A bias is added, and a factor for each row or
/// head is applied, without being repeated in memory.
Tensor broadcast(EdgeOp op, const Tensor& a, const Tensor& b);

/// Leaves `axis` with an extent of 1. As in segment_reduce(), an empty axis reduces to 0.
Tensor reduce_axis(const Tensor& x, int axis, Reduce reduce = Reduce::kSum);

}  // namespace nearhop
