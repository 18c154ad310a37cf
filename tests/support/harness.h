// The one harness that every operator's cases run through.
#pragma once

#include <functional>

#include "support/expect.h"

namespace nearhop::test {

struct OpCase {
  /// Of the floating inputs, which the harness draws. All are differentiated.
  std::vector<Shape> shapes;
  std::function<Tensor(const std::vector<Tensor>&)> run;
  std::function<Values(const std::vector<Values>&)> reference;
};

/// On the GPU or on every SIMD target, in float32 and float64, and with all new memory full of NaN,
/// checks that:
///  - the result matches the reference;
///  - the gradients match finite differences of the reference;
///  - neither changes by a bit with 1, 2 or 7 threads, with padded rows, or without autograd;
///    (on a GPU, padded rows may change the rounding, but a second run changes no bit);
///  - the inputs are left alone.
/// The random state is reset before each call of `run` or `reference`.
void check_op(const OpCase& op);

/// Calls body() once on the GPU or for each SIMD target, with all new memory full of NaN.
void for_each_target(const std::function<void()>& body);

/// On the device: seeded normal values that float32 holds exactly.
Tensor random_input(const Shape& shape, std::uint64_t seed, DType dtype = DType::kFloat32);

/// The same values, in rows that are misaligned and have NaN between them.
Tensor padded(const Tensor& x);

}  // namespace nearhop::test
