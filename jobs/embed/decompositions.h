// Internal: the two small decompositions that embedding needs. They take float64 [dim, dim] on the
// CPU, and return float32 of that shape.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// For x = U S V^T and its `gram` matrix x^T x, of which the upper triangle is read: the R for
/// which x R = U S^power. Columns come by falling singular value, with the largest entry of each
/// column of V positive. A direction that x has only through rounding stays near zero.
Tensor singular_basis(const Tensor& gram, double power);

/// The orthogonal R that brings x R closest to y, from `product`, which is x^T y.
Tensor closest_rotation(const Tensor& product);

}  // namespace nearhop
