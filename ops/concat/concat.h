// Joins tensors.
#pragma once

#include <nearhop/engine/tensor.h>

#include <vector>

namespace nearhop {

/// Along the first or second axis, for tensors that agree in type and in their other axes.
/// Differentiable.
Tensor concat(std::vector<Tensor> parts, int axis = 1);

}  // namespace nearhop
