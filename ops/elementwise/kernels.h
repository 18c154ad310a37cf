#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/engine/tensor.h>

namespace nearhop {

struct MulArgs {
  DType dtype;
  std::int64_t rows;
  std::int64_t cols;
  MatrixRef a;
  MatrixRef b;
  bool b_is_scalar;
  MutableMatrixRef out;  // may be either operand
};

struct SumArgs {
  DType dtype;
  std::int64_t count;
  const void* x;
  void* out;
};

namespace cpu {
void mul(const Context& context, const MulArgs& args);
void sum(const Context& context, const SumArgs& args);
}  // namespace cpu

}  // namespace nearhop
