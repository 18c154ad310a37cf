// Dense products. Differentiable in every tensor.
#pragma once

#include <nearhop/ops/epilogue/epilogue.h>

namespace nearhop {

struct MatmulOptions {
  bool trans_a = false;
  bool trans_b = false;
  Epilogue epilogue{};
};

/// op(a) op(b), for two matrices of one floating type. An inner size of 0 gives zeros.
/// It is faster when a large operand is mostly zeros.
Tensor matmul(const Tensor& a, const Tensor& b, MatmulOptions options = {});

/// x times the transpose of `weight`, which is [out_channels, in_channels] as in PyTorch.
Tensor linear(const Tensor& x, const Tensor& weight, Epilogue epilogue = {});

/// A matrix's transpose, as a copy.
Tensor transpose(const Tensor& x);

}  // namespace nearhop
