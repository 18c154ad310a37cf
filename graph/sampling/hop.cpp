#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/sampling/hop.h>
#include <nearhop/graph/sampling/pairs.h>
#include <nearhop/graph/validation.h>

#include <numeric>

namespace nearhop {
namespace {

constexpr std::int64_t kRowsAhead = 16;
constexpr std::int64_t kTasksPerWorker = 4;  // at least

NodeId row_after(std::span<const NodeId> rows, std::int64_t row, std::int64_t distance) {
  return rows[std::min(row + distance, std::ssize(rows) - 1)];
}

}  // namespace

void check_sampling(std::string_view where, const Graph& graph, const std::vector<int>& fanouts,
                    const SampleOptions& options) {
  check_square(where, graph.structure());
  require(!fanouts.empty(), where, "fanouts is empty; it needs an entry for each layer");
  for (std::size_t hop = 0; hop < fanouts.size(); ++hop) {
    require(fanouts[hop] >= kAllNeighbors, where,
            "fanouts[{}] is {}; expected a count, or -1 for all", hop, fanouts[hop]);
  }
  require(!options.weighted || graph.is_weighted(), where,
          "weighted sampling needs a graph with weights");
}

HopSampler::HopSampler(const Graph& graph, const SampleOptions& options)
    : graph_(graph),
      options_(options),
      csr_(graph.structure()),
      sums_(options.weighted ? &WeightSums::of(graph) : nullptr) {
  if (!options.exclude.src.defined() && !options.exclude.dst.defined()) return;
  const EdgeList pairs =
      checked_pairs("sample_neighbors", "exclude", options.exclude, csr_.num_dst);
  const auto src = span_of(pairs.src);
  const auto dst = span_of(pairs.dst);
  const WeightReader weight(graph);
  for (std::size_t i = 0; i < src.size(); ++i) {
    const auto [first, end] = edges_between(csr_, src[i], dst[i]);
    for (std::int64_t e = first; e < end; ++e) {
      if (sums_ == nullptr || weight[e] > 0) excluded_.push_back(e);
    }
  }
  std::ranges::sort(excluded_);
  excluded_.erase(std::ranges::unique(excluded_).begin(), excluded_.end());
}

inline RowToSample HopSampler::row_of(NodeId node) const {
  const std::int64_t begin = csr_.offsets[node];
  const std::int64_t end = csr_.offsets[node + 1];
  const auto first = std::ranges::lower_bound(excluded_, begin);
  auto last = first;
  while (last != excluded_.end() && *last < end) ++last;
  const std::int64_t edges = sums_ != nullptr ? sums_->num_positive[node] : end - begin;
  return {begin, end, {first, last}, edges - (last - first)};
}

// GCC takes a function that only prefetches to have no effect, and drops calls of it.
[[gnu::always_inline]] inline void HopSampler::prefetch_bounds(NodeId node) const {
  __builtin_prefetch(csr_.offsets + node);
  if (sums_ != nullptr) __builtin_prefetch(&sums_->num_positive[node]);
}

// All of a short row's sums, or those that the first steps of a search will read.
[[gnu::always_inline]] inline void HopSampler::prefetch_sums(NodeId node) const {
  constexpr std::int64_t kParts = 8;
  const double* const running = sums_->running.data() + csr_.offsets[node];
  for (std::int64_t part = 0; part <= kParts; ++part) {
    __builtin_prefetch(running + csr_.degree(node) * part / kParts);
  }
}

Tensor HopSampler::count(std::span<const NodeId> rows, int fanout) const {
  const std::int64_t most = fanout == kAllNeighbors ? csr_.num_edges : fanout;
  Tensor offsets = Tensor::empty({{std::ssize(rows) + 1}, DType::kInt64});
  auto* const begin = offsets.mutable_data<std::int64_t>();
  begin[0] = 0;
  parallel_each(std::ssize(rows), 8, [=, this](std::int64_t row) {
    prefetch_bounds(row_after(rows, row, 2 * kRowsAhead));
    begin[row + 1] = std::min(row_of(rows[row]).available, most);
  });
  std::inclusive_scan(begin, begin + rows.size() + 1, begin);
  return offsets;
}

void HopSampler::copy_rows(std::span<const NodeId> rows, Hop& hop) const {
  const auto* const offsets = hop.offsets.data<std::int64_t>();
  auto* const src = hop.src.mutable_data<NodeId>();
  auto* const edge_id = hop.edge_ids.mutable_data<std::int64_t>();
  const EdgeNumbers number(graph_);
  parallel_each(std::ssize(rows), 8 + hop.src.numel() / (std::ssize(rows) + 1),
                [&](std::int64_t row) {
                  __builtin_prefetch(csr_.src + csr_.offsets[row_after(rows, row, kRowsAhead / 2)]);
                  std::ranges::copy(csr_.row(rows[row]), src + offsets[row]);
                  if (edge_id == nullptr) return;
                  const std::int64_t shift = csr_.offsets[rows[row]] - offsets[row];
                  for (std::int64_t i = offsets[row], end = offsets[row + 1]; i < end; ++i) {
                    edge_id[i] = number[i + shift];
                  }
                });
}

Hop HopSampler::operator()(std::span<const NodeId> rows, int fanout, RandomKey key) const {
  Hop hop{count(rows, fanout), {}, {}, {}};
  const auto* const offsets = hop.offsets.data<std::int64_t>();
  const Shape shape{offsets[rows.size()]};
  hop.src = Tensor::empty({shape, DType::kInt32});
  if (options_.edge_ids) hop.edge_ids = Tensor::empty({shape, DType::kInt64});
  if (options_.carry_weights) hop.weight = Tensor::empty({shape, DType::kFloat64});
  const bool is_plain = sums_ == nullptr && !options_.carry_weights;
  if (is_plain && fanout == kAllNeighbors && excluded_.empty()) {
    copy_rows(rows, hop);
    return hop;
  }
  auto* const src = hop.src.mutable_data<NodeId>();
  auto* const edge_id = hop.edge_ids.mutable_data<std::int64_t>();
  auto* const scaled = hop.weight.mutable_data<double>();
  const EdgeNumbers number(graph_);
  const WeightReader weight(graph_);

  const auto fill = [&](std::int64_t first, std::int64_t last, Picker& picker,
                        std::span<std::int64_t> picks) {
    for (std::int64_t row = first; row < last; ++row) {
      prefetch_bounds(row_after(rows, row, kRowsAhead));
      if (sums_ != nullptr) prefetch_sums(row_after(rows, row, kRowsAhead / 4));
      const auto own =
          picks.subspan(offsets[row] - offsets[first], offsets[row + 1] - offsets[row]);
      if (own.empty()) continue;
      if (is_plain && std::ssize(own) == csr_.degree(rows[row])) {
        std::iota(own.begin(), own.end(), csr_.offsets[rows[row]]);
        __builtin_prefetch(csr_.src + own.front(), 0, 2);
        __builtin_prefetch(csr_.src + own.back(), 0, 2);
        continue;
      }
      double* const own_scaled = scaled != nullptr ? scaled + offsets[row] : nullptr;
      const RandomKey own_key = key.fork(options_.draws_by_node ? rows[row] : row);
      if (sums_ != nullptr) {
        picker.weighted(row_of(rows[row]), *sums_, own_key, own, own_scaled);
      } else {
        picker.uniform(row_of(rows[row]), own_key, own, own_scaled);
      }
      for (const std::int64_t e : own) __builtin_prefetch(csr_.src + e, 0, 2);
    }
    const std::int64_t out = offsets[first];
    const std::int64_t size = offsets[last] - out;
    for (std::int64_t i = 0; i < size; ++i) src[out + i] = csr_.src[picks[i]];
    if (edge_id != nullptr) {
      for (std::int64_t i = 0; i < size; ++i) edge_id[out + i] = number[picks[i]];
    }
    if (scaled != nullptr && sums_ == nullptr) {
      for (std::int64_t i = 0; i < size; ++i) scaled[out + i] *= weight[picks[i]];
    }
  };
  const std::int64_t grain = rows_per_task(std::ssize(rows), shape.numel());
  const std::int64_t num_tasks = ceil_div(std::ssize(rows), grain);
  const auto worker = [&](TaskQueue& queue) {
    Picker picker(graph_);
    Buffer<std::int64_t> picks;
    while (const auto task = queue.next()) {
      const std::int64_t first = *task * grain;
      const std::int64_t last = std::min(first + grain, std::ssize(rows));
      const std::int64_t size = offsets[last] - offsets[first];
      if (picks.size() < size) picks = Buffer<std::int64_t>(size + size / 4);
      fill(first, last, picker, picks);
    }
  };
  run_workers(num_tasks, std::cref(worker), ceil_div(num_tasks, kTasksPerWorker));
  return hop;
}

}  // namespace nearhop
