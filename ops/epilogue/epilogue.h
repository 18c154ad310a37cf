// The steps that end most layers: out = dropout(activation(result + addend + bias)).
//
// spmm() and linear() take an Epilogue and apply it while each result is still in cache, which
// saves up to four passes over memory. The backward pass needs only the output, and no mask.
#pragma once

#include <nearhop/engine/tensor.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace nearhop {

/// Leaky ReLU has slope 0.01 below zero, and ELU has alpha 1.
enum class Activation : std::uint8_t { kNone, kRelu, kLeakyRelu, kElu, kSigmoid, kTanh };
inline constexpr std::array<std::string_view, 6> kActivationNames{"none", "relu",    "leaky_relu",
                                                                  "elu",  "sigmoid", "tanh"};

Activation parse_activation(std::string_view name);

struct Epilogue {
  /// Of the result's shape and type. If it is moved in and has no other owner, the result takes its
  /// memory.
  Tensor addend{};
  /// A vector with one value per column. Beside a 16-bit result it may be float32.
  Tensor bias{};
  Activation activation = Activation::kNone;
  /// The probability of zeroing each value; the others are scaled by 1 / (1 - dropout). Each call
  /// with dropout draws one next_random_key(), and gets the same mask whether fused or not.
  double dropout = 0;
};

/// The epilogue by itself, in one pass. Works in place on an `x` that is moved in.
Tensor apply_epilogue(Tensor x, Epilogue epilogue);

Tensor relu(Tensor x);
Tensor dropout(Tensor x, double probability);

}  // namespace nearhop
