// Dense products in which each row has the weights of its relation, or type.
//
// `x` is [rows, in] and `weight` is [relations, in, out]. Differentiable in both. No weight matrix
// is copied per row. Beside a 16-bit `x`, the weight and its gradient may be float32.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// out[i] = x[i] weight[relation[i]], for an int32 or int64 vector `relation`.
Tensor relation_matmul(const Tensor& x, const Tensor& weight, const Tensor& relation);

/// The same for rows that are in order of relation: r has those from offsets[r] up to
/// offsets[r + 1]. This saves sorting them.
Tensor segment_matmul(const Tensor& x, const Tensor& weight, const Tensor& offsets);

}  // namespace nearhop
