// Mixed precision: layers compute on 16-bit activations, and their parameters stay float32.
//
// The scope only tells layers what to convert their inputs to. Ops never look at it, so a backward
// pass may run inside it or outside, and follows the types of its forward pass.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// While it lives, the layers and models that this thread calls work in `dtype`: bfloat16, float16,
/// or float32 to turn an outer scope off. Sums, losses and the parameters' gradients stay float32.
class Autocast {
 public:
  explicit Autocast(DType dtype);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  DType outer_;
};

/// That of the innermost scope, or float32.
DType autocast_dtype();

/// The type in which a layer works on an input of type `dtype`. Float64 and integers are left
/// alone.
DType autocasted(DType dtype);
/// `x` in that type, for a layer of one's own. It may be undefined.
Tensor autocasted(Tensor x);

/// `x` as float32 if it has 16 bits, and otherwise as it is. It may be undefined.
Tensor widened(Tensor x);

}  // namespace nearhop
