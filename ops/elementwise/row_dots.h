// Internal: the dot products of two matrices' rows, with no temporary of their size.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// [rows, 1], for two matrices of one shape and type. It has no gradient.
Tensor row_dots(const Tensor& a, const Tensor& b);

}  // namespace nearhop
