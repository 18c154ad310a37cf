// Internal: dense operands on their way to and from the kernels, which know only real, row-major
// matrices.
#pragma once

#include <nearhop/ops/blas/operands.h>

#include <utility>

namespace nearhop::blas {

/// A row-major copy of the rows that the int64 `index` lists, or else of all.
Tensor copy_of_rows(const Dense& matrix, const Tensor& index = {});
/// The same, but the matrix itself where that will do.
Tensor row_major(const Dense& matrix, const Tensor& index = {});
/// The reverse of copy_of_rows().
void write_rows(const Tensor& rows, Dense& matrix, const Tensor& index = {});

/// The real and imaginary parts of a contiguous, complex vector.
std::pair<Tensor, Tensor> split(const Tensor& values);
/// A complex vector, from the two rows of a real matrix.
Tensor interleave(const Tensor& parts);

/// Whether the spans of memory of the two meet. An undefined tensor has none.
bool overlaps(const Tensor& a, const Tensor& b);
bool overlaps(const Tensor& a, const Sparse& b);

/// first + i sign second, conjugated or not, as UpdateMatrixArgs has it.
struct Terms {
  Tensor first{};
  Tensor second{};
  double sign = 1;
  bool conjugates = false;
};

/// out = alpha product + beta out, for scalars that are settled.
void update(const Terms& product, const Scalar& alpha, const Scalar& beta, Tensor& out);

}  // namespace nearhop::blas
