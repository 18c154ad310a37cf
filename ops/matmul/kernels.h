#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/ops/epilogue/kernels.h>

namespace nearhop {

/// out[m, n] = epilogue(op(a)[m, k] op(b)[k, n]), where the epilogue carries alpha and beta.
/// Products are summed in the accumulator's type, and rounded once, after the epilogue.
struct MatmulArgs {
  DType dtype;  // of a and b: any real floating type
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  MatrixRef a;
  bool trans_a;
  MatrixRef b;
  bool trans_b;
  EpilogueArgs epilogue;
  MutableMatrixRef out;
  /// Unset for `dtype`. It may be float32 where that has 16 bits.
  std::optional<DType> out_dtype{};
};

struct TransposeArgs {
  DType dtype;        // any real floating type
  std::int64_t rows;  // of x
  std::int64_t cols;
  MatrixRef x;
  MutableMatrixRef out;
};

namespace cpu {
void matmul(const Context& context, const MatmulArgs& args);

/// For tests: sends dense bfloat16 products the way that they take with a dot instruction, on any
/// processor, with portable code in the instruction's place.
void emulate_bfloat16_dots(bool emulates);
}  // namespace cpu

namespace gpu {
void matmul(const Context& context, const MatmulArgs& args);
void transpose(const Context& context, const TransposeArgs& args);
}  // namespace gpu

}  // namespace nearhop
