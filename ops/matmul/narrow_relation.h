// Internal: products by relation for weights so small that a row's product is a few scalars.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// Whether multiply_narrow() can take them.
bool is_narrow_product(const Tensor& x, const Tensor& weight);

/// `where` is int64 and has been checked: each row's relation, or the relations' offsets.
Tensor multiply_narrow(const Tensor& x, const Tensor& weight, const Tensor& where, bool by_offsets);

}  // namespace nearhop
