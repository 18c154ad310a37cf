// Internal: the product of a matrix that is used once with a few columns.
#pragma once

#include <nearhop/ops/blas/operands.h>

#include <optional>

namespace nearhop::blas {

/// a b, straight from the caller's arrays. None if the operands are of another kind than this
/// serves, or if an index is wrong: the general way then makes the product, or names the fault.
std::optional<Tensor> narrow_product(const Sparse& a, const Dense& b);

}  // namespace nearhop::blas
