// Dense products. Differentiable in every tensor.
#pragma once

#include <nearhop/ops/epilogue/epilogue.h>

#include <optional>

namespace nearhop {

struct Quantized;

struct MatmulOptions {
  bool trans_a = false;
  bool trans_b = false;
  Epilogue epilogue{};
  /// Of the result. By default it is the operands' type, and with 16-bit ones it may be float32.
  std::optional<DType> dtype{};
};

/// op(a) op(b), for two matrices of one floating type. An inner size of 0 gives zeros.
/// It is faster when a large operand is mostly zeros.
///
/// Products of 16-bit numbers are summed in float32. Beside a 16-bit operand the other may be
/// float32, as a master weight is: it is rounded for the product, and its gradient is not.
Tensor matmul(const Tensor& a, const Tensor& b, MatmulOptions options = {});

/// x times the transpose of `weight`, which is [out_channels, in_channels] as in PyTorch.
Tensor linear(const Tensor& x, const Tensor& weight, Epilogue epilogue = {});

/// linear() of what `x` stands for, as float32 or a 16-bit type. `weight` is float32 or has 16
/// bits. Only a block of x is ever held as floats, unless there is dropout or a gradient.
Tensor linear(const Quantized& x, const Tensor& weight, Epilogue epilogue, DType dtype);

/// A matrix's transpose, as a copy.
Tensor transpose(const Tensor& x);

}  // namespace nearhop
