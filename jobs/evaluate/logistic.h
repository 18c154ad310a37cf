// Internal: one-vs-rest logistic regression, with the objective of scikit-learn's.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

/// For each column of `targets`, which holds 0 and 1, minimises |w|^2 / 2 plus `c` times the sum of
/// the losses of x w + b. Returns the logits of the rows of `unseen`. All are float32 on the CPU.
/// It converges fastest on rows of unit length.
Tensor logistic_regression(const Tensor& x, const Tensor& targets, double c, const Tensor& unseen);

}  // namespace nearhop
