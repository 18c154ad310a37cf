// Internal: the GPU's dense product, with the arguments of BLAS.
#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/engine/tensor.h>

#include <optional>

namespace nearhop::gpu {

/// c[m, n] = alpha op(a)[m, k] op(b)[k, n] + beta c. All are column-major: a MatrixRef's rows are
/// the columns here. With beta = 0, c is never read. Sums have the accumulator's type.
struct Gemm {
  DType dtype;  // of a and b: any real floating type
  bool trans_a;
  bool trans_b;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  double alpha;
  MatrixRef a;
  MatrixRef b;
  double beta;
  MutableMatrixRef c;
  /// Unset for `dtype`. It may be float32 where that has 16 bits.
  std::optional<DType> c_dtype{};
};

/// The vendor's BLAS where we use one, and otherwise tiled_gemm().
void gemm(const Context& context, const Gemm& product);

void tiled_gemm(const Context& context, const Gemm& product);

}  // namespace nearhop::gpu
