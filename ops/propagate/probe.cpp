#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/matmul/matmul.h>
#include <nearhop/ops/propagate/probe.h>

#include <cmath>

namespace nearhop {

bool agree(const Tensor& a, const Tensor& b, double tolerance) {
  if (a.spec() != b.spec()) return false;
  const std::vector<double> first = a.to_vector<double>();
  const std::vector<double> second = b.to_vector<double>();
  std::vector<double> largest(a.cols());
  for (std::size_t i = 0; i < first.size(); ++i) {
    double& of_column = largest[i % largest.size()];
    if (std::isfinite(first[i])) of_column = std::max(of_column, std::abs(first[i]));
  }
  for (std::size_t i = 0; i < first.size(); ++i) {
    const bool are_same = first[i] == second[i] || (std::isnan(first[i]) && std::isnan(second[i]));
    const bool are_close =
        std::abs(first[i] - second[i]) <= tolerance * largest[i % largest.size()];
    if (!are_same && !are_close) return false;
  }
  return true;
}

Tensor fingerprint(const Tensor& rows) {
  const Tensor direction =
      random_normal({{rows.cols(), 2}, accumulator_of(rows.dtype())}, RandomKey(0));
  return matmul(widened(rows.detach()).view({rows.rows(), rows.cols()}),
                direction.to(rows.device()))
      .view({2 * rows.rows()});
}

// Only rows that really occur are used, since the function may accept no others.
void require_edge_wise(const Graph& graph, RandomKey key,
                       const std::function<Tensor(const PerArgument&, RandomKey)>& messages_of) {
  const std::int64_t num_edges = graph.num_edges();
  if (num_edges == 0) return;
  constexpr std::int64_t kCount = 37;
  const std::vector<std::int64_t> watched{1, 10, 20, 34};
  std::vector<std::int64_t> varied(kCount);
  for (std::int64_t i = 0; i < kCount; ++i) varied[i] = i * num_edges / kCount;

  const auto on_device = [&](const std::vector<std::int64_t>& numbers) {
    return Tensor::of(numbers).to(graph.device());
  };
  const auto watch = [&](const std::vector<std::int64_t>& positions, RandomKey draws) {
    return gather(messages_of(rows_at(graph, on_device(positions)), draws), on_device(watched));
  };
  const Tensor expected = watch(varied, key);
  const auto among_copies = [&](std::int64_t count) {
    std::vector<std::int64_t> copies(count, varied[watched.front()]);
    for (const std::int64_t i : watched) copies[i] = varied[i];
    return watch(copies, key);
  };
  const auto repeats_with = [&](RandomKey draws) { return agree(expected, watch(varied, draws)); };
  const auto flat = [](const Tensor& x) { return x.view({x.numel()}); };

  // Nothing can be learnt this way of a function with a source of randomness of its own.
  const bool ignores_others = agree(expected, among_copies(kCount)) || !repeats_with(key);
  // With more edges, other kernels may round in other ways, and random draws may rightly differ.
  const auto ignores_count = [&] {
    return agree(flat(expected), flat(among_copies(kCount + 11)), 0.05) ||
           !repeats_with(key.fork(0));
  };
  require(ignores_others && ignores_count(), "propagate",
          "the message of one edge depends on other edges, as with batch normalisation in "
          "training; that cannot be computed a block of edges at a time");
}

}  // namespace nearhop
