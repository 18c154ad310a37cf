// The oracle for operators that work edge by edge. Like PyTorch Geometric, it stores every message.
#pragma once

#include "support/reference.h"

namespace nearhop::test::reference {

Values gather(const Values& x, const Ints& index, std::int64_t width);
Values scatter(const Values& x, const Ints& index, std::int64_t size, std::int64_t width,
               Reduce reduce = Reduce::kSum);
Values scatter_softmax(const Values& x, const Ints& index, std::int64_t size, std::int64_t width);

/// Each value `times` in a row, and the sum of each run of `length` values.
Values repeat_each(const Values& x, std::int64_t times);
Values sum_runs(const Values& x, std::int64_t length);

Values leaky_relu(Values x, double slope);
Values joined(Values a, const Values& b);

/// The weighted sum at each destination of a value for each edge, with a weight for each head.
Values weighted_sum(const Edges& edges, const Values& weights, const Values& edge_values);

}  // namespace nearhop::test::reference
