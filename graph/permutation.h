// Internal: moves per-edge values between two orders. An undefined `order` is the identity.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// result[i] = values[order[i]], for a vector of values.
Tensor permute(const Tensor& values, const Tensor& order);

/// result[order[i]] = values[i]: undoes permute().
Tensor unpermute(const Tensor& values, const Tensor& order);

}  // namespace nearhop
