// The loss and the score of a classifier.
//
// `logits` is [rows, classes]. `labels` has an int32 or int64 class for each row, or kNoLabel.
// `mask` is an optional bool for each row. Rows that are masked out or have no label do not count,
// and it is an error if none is left. The loss of 16-bit logits is float32.
#pragma once

#include <nearhop/engine/tensor.h>

namespace nearhop {

inline constexpr std::int64_t kNoLabel = -1;

/// The mean of -log softmax(logits)[label], as a scalar. Differentiable in the logits.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& mask = {});

/// The share of rows whose label is their first largest logit. A row that holds NaN is wrong.
double accuracy(const Tensor& logits, const Tensor& labels, const Tensor& mask = {});

}  // namespace nearhop
