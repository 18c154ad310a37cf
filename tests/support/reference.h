// Plain, serial float64 kernels: the oracle for the real ones. They share no code with them, and
// work on edge lists and row-major values.
#pragma once

#include "support/graphs.h"

namespace nearhop::test::reference {

Values spmm(const Edges& edges, const Values& x, std::int64_t width, Reduce reduce = Reduce::kSum);

/// a is m x k and b is k x n.
Values matmul(const Values& a, const Values& b, std::int64_t m, std::int64_t k, std::int64_t n);
Values transpose(const Values& x, std::int64_t rows, std::int64_t cols);
/// x W^T, where the weight has `out` rows.
Values linear(const Values& x, const Values& weight, std::int64_t in, std::int64_t out);

/// `b` repeats if it is shorter than `a`, as a bias does.
Values add(Values a, const Values& b);
Values mul(Values a, const Values& b);
Values activate(Values x, Activation activation);

/// Over the rows whose label is not negative.
double cross_entropy(const Values& logits, const Ints& labels);

/// With one loop on each node, and weights scaled by both ends' in-degrees.
Edges gcn_normalize(const Edges& edges, double new_loop_weight = 1);

}  // namespace nearhop::test::reference
