// Arithmetic for writing one's own layers and losses. Differentiable in every tensor. Each works in
// place on an operand that is moved in and is not needed for a gradient.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// For tensors of one shape and type.
Tensor add(Tensor a, Tensor b);

/// `b` has the shape of `a`, or is a scalar.
Tensor mul(Tensor a, Tensor b);
Tensor mul(Tensor a, double b);

/// The total of all elements, as a scalar.
Tensor sum(const Tensor& x);

}  // namespace nearhop
