#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/ops/epilogue/kernels.h>
#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {

inline constexpr std::int32_t kNoWinner = -1;

/// out = epilogue(reduce(A, x)), where the epilogue carries alpha and beta.
struct SpmmArgs {
  DType dtype;
  const Structure* structure;
  const void* weight;  // in CSR order; null for all ones
  Reduce reduce;
  std::int64_t width;
  MatrixRef x;
  EpilogueArgs epilogue;
  MutableMatrixRef out;
  /// Optional, for max and min: int32, shaped like out. Gets the position within its row of the
  /// edge that gave each value.
  MutableMatrixRef winner;
  SpmmTuning tuning;
};

/// The gradient of max and min: sends each element of `grad` back along its winning edge.
struct WinnerGradArgs {
  DType dtype;
  const Structure* structure;
  const void* weight;
  std::int64_t width;
  MatrixRef grad;
  MatrixRef winner;
  MutableMatrixRef grad_x;
};

namespace cpu {
void spmm(const Context& context, const SpmmArgs& args);
void winner_grad(const Context& context, const WinnerGradArgs& args);
}  // namespace cpu

}  // namespace nearhop
