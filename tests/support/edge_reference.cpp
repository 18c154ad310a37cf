#include "support/edge_reference.h"

#include <cmath>
#include <numeric>

namespace nearhop::test::reference {

Values gather(const Values& x, const Ints& index, std::int64_t width) {
  Values out;
  for (const std::int64_t row : index) {
    out.insert(out.end(), x.begin() + row * width, x.begin() + (row + 1) * width);
  }
  return out;
}

Values scatter(const Values& x, const Ints& index, std::int64_t size, std::int64_t width,
               Reduce reduce) {
  Edges rows{.num_src = std::ssize(index), .num_dst = size, .src = index, .dst = index};
  std::iota(rows.src.begin(), rows.src.end(), 0);
  return spmm(rows, x, width, reduce);
}

Values scatter_softmax(const Values& x, const Ints& index, std::int64_t size, std::int64_t width) {
  Values out = gather(scatter(x, index, size, width, Reduce::kMax), index, width);
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = std::exp(x[i] - out[i]);
  const Values totals = gather(scatter(out, index, size, width), index, width);
  for (std::size_t i = 0; i < out.size(); ++i) out[i] /= totals[i];
  return out;
}

Values repeat_each(const Values& x, std::int64_t times) {
  Values out;
  for (const double value : x) out.insert(out.end(), times, value);
  return out;
}

Values sum_runs(const Values& x, std::int64_t length) {
  Values out(x.size() / length);
  for (std::size_t i = 0; i < x.size(); ++i) out[i / length] += x[i];
  return out;
}

Values leaky_relu(Values x, double slope) {
  for (double& value : x) value *= value > 0 ? 1 : slope;
  return x;
}

Values joined(Values a, const Values& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Values weighted_sum(const Edges& edges, const Values& weights, const Values& edge_values) {
  const Values spread = repeat_each(weights, std::ssize(edge_values) / std::ssize(weights));
  return scatter(mul(edge_values, spread), edges.dst, edges.num_dst,
                 std::ssize(edge_values) / edges.size());
}

}  // namespace nearhop::test::reference
