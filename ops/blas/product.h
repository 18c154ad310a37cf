// Internal: the product of a sparse and a dense matrix, which spmm() and spmm_coo() share.
#pragma once

#include <nearhop/ops/blas/operands.h>

namespace nearhop::blas {

struct Product {
  /// out = alpha a b + beta out, for a row-major out that overlaps no operand.
  void write(Tensor& out) const;
  /// The same for any c, or for those of its rows that `index` lists. `given_a` is what a was
  /// arranged from.
  void write_in_place(const Sparse& given_a, Dense& c, const Tensor& index = {}) const;

  Sparse a;      // arranged
  bool is_kept;  // or else its rows may be unsorted, and no schedule would repay its cost
  Tensor b;      // row-major
  Scalar alpha;
  Scalar beta;
  bool conjugates_a = false;
  bool conjugates_b = false;
  Tensor scale{};  // for int8
};

}  // namespace nearhop::blas
