#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/ops/epilogue/epilogue.h>

#include <optional>

namespace nearhop {

inline constexpr double kLeakySlope = 0.01;

/// out = dropout(activation(alpha * result + beta * addend + bias)). Part of the arguments of each
/// kernel that can fuse it. The addend may be `out` itself, and is never read when beta is 0.
/// It is computed in the accumulator's type, and rounded once, to the type of `out`.
struct EpilogueArgs {
  double alpha = 1;
  double beta = 0;
  MatrixRef addend{};          // of out's type
  const void* bias = nullptr;  // of the accumulator's type: float32 for 16-bit data
  Activation activation = Activation::kNone;
  double dropout = 0;
  const std::int64_t* dropout_key = nullptr;
  /// Only on the CPU, and in place of an activation: the gradient of a ReLU that gave `gate`. Zero
  /// where that is not positive, and times gate_scale elsewhere. It too may be `out` itself.
  MatrixRef gate{};  // of out's type
  double gate_scale = 1;

  bool changes_nothing() const {
    return alpha == 1 && beta == 0 && bias == nullptr && activation == Activation::kNone &&
           dropout == 0 && gate.data == nullptr;
  }
  /// A matrix like the result that is read, if there is one.
  MatrixRef worth_prefetching() const { return beta != 0 ? addend : gate; }
};

struct ApplyEpilogueArgs {
  DType dtype;  // of x: any real floating type
  std::int64_t rows;
  std::int64_t cols;
  MatrixRef x;
  EpilogueArgs epilogue;
  MutableMatrixRef out;  // may be x, if the two have one type
  /// Unset for `dtype`. Either of the two may be float32 where the other has 16 bits.
  std::optional<DType> out_dtype{};
};

struct EpilogueGradArgs {
  DType dtype;  // of grad, out and grad_result: any real floating type
  std::int64_t rows;
  std::int64_t cols;
  MatrixRef grad;
  MatrixRef out;                 // of the forward pass; absent without an activation
  EpilogueArgs epilogue;         // its activation and dropout
  MutableMatrixRef grad_result;  // optional; may be grad
  /// Optional, and of the accumulator's type: the column sums of grad_result, as it is stored.
  void* grad_bias;
};

namespace cpu {
void apply_epilogue(const Context& context, const ApplyEpilogueArgs& args);
void epilogue_grad(const Context& context, const EpilogueGradArgs& args);
}  // namespace cpu

namespace gpu {
void apply_epilogue(const Context& context, const ApplyEpilogueArgs& args);
void epilogue_grad(const Context& context, const EpilogueGradArgs& args);
/// `out` has the accumulator's type.
void sum_columns(const Context& context, DType dtype, std::int64_t rows, std::int64_t cols,
                 MatrixRef x, void* out);
}  // namespace gpu

}  // namespace nearhop
