// Arithmetic for writing one's own layers and losses. Differentiable in every tensor. Each works in
// place on an operand that is moved in and is not needed for a gradient.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// For tensors of one shape and type.
Tensor add(Tensor a, Tensor b);
Tensor sub(Tensor a, Tensor b);

/// `b` is a scalar, or has a value for each row, head or element of `a`: for an `a` of
/// [rows, heads, width] it is [rows], [rows, heads] or a's shape, and axes of extent 1 may follow.
/// Beside a 16-bit `a` it may be float32.
Tensor mul(Tensor a, Tensor b);
Tensor mul(Tensor a, double b);
Tensor div(Tensor a, Tensor b);

/// The total of all elements, as a scalar.
Tensor sum(const Tensor& x);

}  // namespace nearhop
