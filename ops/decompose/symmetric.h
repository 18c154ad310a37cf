// Internal: decompositions of a small symmetric matrix. Each reads the upper triangle of a
// contiguous float64 matrix on the CPU, and gives float64.
#pragma once

#include <nearhop/engine/tensor.h>

#include <optional>
#include <vector>

namespace nearhop {

struct Eigenpairs {
  /// Falling.
  std::vector<double> values;
  /// A row of length 1 for each value.
  Tensor vectors;
};

/// The vectors are orthonormal to float64's precision, and satisfy their equations to float32's.
/// Throws if an entry is not finite.
Eigenpairs eigenpairs(const Tensor& symmetric);

/// For `gram`, which is x^T x: the lower triangular R for which x R^T has orthonormal columns.
/// None if one of them would come from terms whose squared lengths sum to over `most_growth`, as
/// it does where the columns of x are nearly dependent.
std::optional<Tensor> inverse_cholesky(const Tensor& gram, double most_growth);

}  // namespace nearhop
