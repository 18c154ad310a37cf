#include <nearhop/engine/parallel.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/sampling/replacement.h>

namespace nearhop {
namespace {

// The position of the first running sum above a uniform share of the last.
std::int64_t weighted_rank(std::span<const double> running, double share) {
  // Rounding can make the target the total, which belongs to the last edge of positive weight.
  const double target = share * running.back();
  return (target < running.back() ? std::ranges::upper_bound(running, target)
                                  : std::ranges::lower_bound(running, running.back())) -
         running.begin();
}

}  // namespace

Hop draw_with_replacement(const Graph& graph, std::span<const NodeId> rows, int fanout,
                          bool weighted, RandomKey key) {
  const CsrView csr(graph.structure());
  const WeightSums* const sums = weighted ? &WeightSums::of(graph) : nullptr;
  Hop hop{Tensor::empty({{std::ssize(rows) + 1}, DType::kInt64}), {}, {}, {}};
  auto* const offsets = hop.offsets.mutable_data<std::int64_t>();
  offsets[0] = 0;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const std::int64_t available = weighted ? sums->num_positive[rows[row]] : csr.degree(rows[row]);
    offsets[row + 1] = offsets[row] + std::min<std::int64_t>(available, 1) * fanout;
  }
  const Shape shape{offsets[rows.size()]};
  hop.src = Tensor::empty({shape, DType::kInt32});
  hop.edge_ids = Tensor::empty({shape, DType::kInt64});
  auto* const src = hop.src.mutable_data<NodeId>();
  auto* const edge = hop.edge_ids.mutable_data<std::int64_t>();
  const EdgeNumbers number(graph);

  // As in HopSampler, a task picks all its edges before it reads any.
  const auto fill = [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t row = first; row < last; ++row) {
      const std::int64_t begin = csr.offsets[rows[row]];
      const std::int64_t degree = csr.degree(rows[row]);
      for (std::int64_t i = offsets[row]; i < offsets[row + 1]; ++i) {
        edge[i] = begin + (weighted ? weighted_rank(std::span(&sums->running[begin], degree),
                                                    key.uniform(i))
                                    : key.below(i, degree));
        __builtin_prefetch(csr.src + edge[i], 0, 2);
      }
    }
    for (std::int64_t i = offsets[first]; i < offsets[last]; ++i) {
      src[i] = csr.src[edge[i]];
      edge[i] = number[edge[i]];
    }
  };
  parallel_for(std::ssize(rows), rows_per_task(std::ssize(rows), shape.numel()), fill);
  return hop;
}

}  // namespace nearhop
