#include <nearhop/engine/check.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/propagate/probe.h>

#include <cmath>

namespace nearhop {

bool messages_agree(const Tensor& a, const Tensor& b) {
  if (a.spec() != b.spec()) return false;
  const std::vector<double> first = a.to_vector<double>();
  double largest = 0;
  for (const double value : first) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return std::ranges::equal(first, b.to_vector<double>(), [&](double x, double y) {
    return x == y || std::abs(x - y) <= 1e-4 * largest || (std::isnan(x) && std::isnan(y));
  });
}

// Only rows that really occur are used, since the function may accept no others.
void require_edge_wise(const Graph& graph,
                       const std::function<Tensor(const PerArgument& rows)>& messages_of) {
  const std::int64_t num_edges = graph.num_edges();
  if (num_edges == 0) return;
  // Never the number of edges, so that a captured tensor with a row for each cannot seem to fit.
  const std::int64_t count = num_edges == 37 ? 38 : 37;
  const std::vector<std::int64_t> watched{1, 10, 20, 34};
  std::vector<std::int64_t> varied(count);
  for (std::int64_t i = 0; i < count; ++i) varied[i] = i * num_edges / count;
  std::vector<std::int64_t> uniform(count, varied[watched.front()]);
  for (const std::int64_t i : watched) uniform[i] = varied[i];

  const auto watch = [&](const std::vector<std::int64_t>& positions) {
    return gather(messages_of(rows_at(graph, positions)), Tensor::of(watched));
  };
  const Tensor expected = watch(varied);
  if (messages_agree(expected, watch(uniform))) return;
  // Nothing can be learnt this way about a function with a source of randomness of its own.
  require(
      !messages_agree(expected, watch(varied)), "propagate",
      "the message of one edge depends on other edges, as with batch normalisation in training; "
      "that cannot be computed a block of edges at a time");
}

}  // namespace nearhop
