// Internal: F1 in two steps, since the counts of several sets of rows can be added up.
#pragma once

#include <nearhop/ops/metrics/metrics.h>

namespace nearhop {

/// float64 [classes, 3], on the CPU: the rows that are rightly, at all, and truly of each class.
Tensor count_classes(const Tensor& logits, const Tensor& labels, const Tensor& mask = {});
/// As f1_score().
double f1_of_counts(const Tensor& counts, Average average);

}  // namespace nearhop
