#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/ops/epilogue/kernels.h>
#include <nearhop/ops/rows/kernels.h>
#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {

inline constexpr std::int32_t kNoWinner = -1;

constexpr bool is_sum(Reduce reduce) { return reduce == Reduce::kSum || reduce == Reduce::kMean; }

/// out = epilogue(reduce(A, x)), where the epilogue carries alpha and beta.
struct SpmmArgs {
  DType dtype;  // of x: any real floating type, or int8
  const Structure* structure;
  const void* weight;  // of the accumulator's type, in CSR order; null for all ones
  Reduce reduce;
  std::int64_t width;
  MatrixRef x;
  EpilogueArgs epilogue;
  MutableMatrixRef out;
  /// Optional, for max and min: int32, shaped like out. Gets the position within its row of the
  /// edge that gave each value.
  MutableMatrixRef winner;
  SpmmTuning tuning;
  /// Unset for `dtype`. Sums in float32 may be written as float32, float16 or bfloat16.
  std::optional<DType> out_dtype{};
  /// For int8, which needs an out_dtype and has no winners: x stands for x * (scale / 127), with a
  /// scale of either sign for each column. An empty row is 0 whatever the scale. Without one,
  /// x stands for itself.
  const float* scale = nullptr;
};

/// The general case: any message, and any number of values per edge.
struct MessageSpmmArgs {
  DType dtype;  // of x, or of the weight if there is no x
  const Graph* graph;
  Message message;
  Reduce reduce;
  Rows x;
  Rows weight;  // in the graph's edge order
  EpilogueArgs epilogue;
  MutableRows out;
  MutableMatrixRef winner;
};

/// The gradients of max and min, which send each element of `grad` back along its winning edge.
struct WinnerGradArgs {
  DType dtype;  // of grad, factor and out: float32 or float64
  const Graph* graph;
  Rows grad;
  MatrixRef winner;
  /// For a product, its other factor: the weights for the gradient of x, and x for theirs.
  Rows factor;
  MutableRows out;
};

namespace cpu {
void spmm(const Context& context, const SpmmArgs& args);
void message_spmm(const Context& context, const MessageSpmmArgs& args);
void winner_grad_of_x(const Context& context, const WinnerGradArgs& args);
void winner_grad_of_weight(const Context& context, const WinnerGradArgs& args);
}  // namespace cpu

namespace gpu {
void spmm(const Context& context, const SpmmArgs& args);
void message_spmm(const Context& context, const MessageSpmmArgs& args);
void winner_grad_of_x(const Context& context, const WinnerGradArgs& args);
void winner_grad_of_weight(const Context& context, const WinnerGradArgs& args);
}  // namespace gpu

}  // namespace nearhop
