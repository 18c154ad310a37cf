// Internal: the small decompositions that embedding needs. They take a square float64 matrix on the
// CPU, and return float32. The first two read the upper triangle of `gram`, which is x^T x, and pad
// their result with zeros to `dim` columns.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// For x = U S V^T: the R for which x R = U S^power. Columns come by falling singular value, with
/// the largest entry of each column of V positive. A direction that x has only through rounding
/// stays near zero.
Tensor singular_basis(const Tensor& gram, double power, std::int64_t dim);

/// The same with a power of 0, but up to a rotation, which is usually much faster.
Tensor orthonormal_basis(const Tensor& gram, std::int64_t dim);

/// The orthogonal R that brings x R closest to y, from `product`, which is x^T y.
Tensor closest_rotation(const Tensor& product);

}  // namespace nearhop
