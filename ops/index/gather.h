// Rows picked by number, and its reverse. An index is a vector of int32 or int64.
#pragma once

#include <nearhop/engine/tensor.h>

#include <cstdint>

namespace nearhop {

/// out[i] = x[index[i]], for floats or integers. Differentiable.
Tensor gather(const Tensor& x, const Tensor& index);

/// `total`, with each x[i] added to row index[i]. It is updated in place if it
/// is moved in and has no other owner. Differentiable.
///
/// `x` may have 16 bits where `total` is float32. A 16-bit total is summed in a float32 copy.
Tensor scatter_add(Tensor total, const Tensor& index, const Tensor& x);

}  // namespace nearhop
