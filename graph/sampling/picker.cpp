#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/sampling/picker.h>
#include <nearhop/graph/sampling/ranks.h>

#include <atomic>
#include <cmath>
#include <numeric>

namespace nearhop {
namespace {

// As RandomKey::below(), with a product in place of its division.
std::int64_t scaled_below(std::uint64_t bits, std::int64_t bound) {
  return static_cast<std::int64_t>(__uint128_t{bits} * static_cast<std::uint64_t>(bound) >> 64U);
}

// As std::upper_bound(), but with no branch to mispredict; at most the last position.
std::int64_t first_above(const double* values, std::int64_t count, double target) {
  std::int64_t first = 0;
  for (; count > 1; count -= count / 2) {
    first += values[first + count / 2 - 1] <= target ? count / 2 : 0;
  }
  return first;
}

WeightSums sum_weights(const Graph& graph) {
  constexpr std::string_view kWhere = "sample_neighbors";
  const CsrView csr(graph.structure());
  const WeightReader weight(graph);
  WeightSums sums{Buffer<double>(csr.num_edges), Buffer<std::int64_t>(csr.num_dst)};
  std::atomic<bool> are_sound{true};
  parallel_each(csr.num_dst, csr.typical_degree(), [&, csr, weight](std::int64_t dst) {
    double* const running = sums.running.data();
    double total = 0;
    double least = 0;
    std::int64_t num_positive = 0;
    for (std::int64_t e = csr.offsets[dst], end = csr.offsets[dst + 1]; e < end; ++e) {
      const double own = weight[e];
      running[e] = total += own;
      least = std::min(least, own);
      num_positive += own > 0 ? 1 : 0;
    }
    if (least < 0 || !std::isfinite(total)) are_sound = false;
    sums.num_positive[dst] = num_positive;
  });
  if (are_sound) return sums;

  const auto is_bad = [&](std::int64_t e) { return weight[e] < 0 || !std::isfinite(weight[e]); };
  if (const auto e = find_first(csr.num_edges, is_bad)) {
    fail(kWhere, "weight[{}] is {}; weights to sample by must be finite and not negative",
         EdgeNumbers(graph)[*e], weight[*e]);
  }
  const auto overflows = [&](std::int64_t dst) {
    return csr.degree(dst) > 0 && std::isinf(sums.running[csr.offsets[dst + 1] - 1]);
  };
  fail(kWhere, "the sum of the weights into node {} overflows",
       find_first(csr.num_dst, overflows).value_or(0));
}

}  // namespace

const WeightSums& WeightSums::of(const Graph& graph) {
  return graph.memo().get("weight_sums", [&] { return sum_weights(graph); });
}

inline void Picker::Marks::allow(std::int64_t limit) {
  const std::int64_t words = ceil_div(std::min(limit, kMostBits), 64);
  if (words > std::ssize(words_)) words_.resize(words);
}

inline bool Picker::Marks::insert(std::int64_t number) {
  if (number >= kMostBits) [[unlikely]]
    return high_.insert(number).second;
  std::uint64_t& word = words_[number >> 6];
  const std::uint64_t bit = std::uint64_t{1} << (number & 63);
  return (std::exchange(word, word | bit) & bit) == 0;
}

inline void Picker::Marks::erase(std::int64_t number) {
  if (number >= kMostBits) [[unlikely]] {
    high_.erase(number);
  } else {
    words_[number >> 6] = 0;
  }
}

void Picker::uniform(const RowToSample& row, RandomKey key, std::span<std::int64_t> picks,
                     double* scaled) {
  const std::int64_t count = std::ssize(picks);
  const std::int64_t spare = row.available - count;
  // Step i draws from the first spare + i + 1 ranks, and takes the last of them if that is a
  // repeat.
  constexpr std::int64_t kFew = 16;
  if (spare == 0) {
    std::iota(picks.begin(), picks.end(), 0);
  } else if (count <= kFew) {
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t drawn = scaled_below(key.bits(i), spare + i + 1);
      std::int64_t repeats = 0;
      for (std::int64_t j = 0; j < i; ++j) repeats += picks[j] == drawn ? 1 : 0;
      picks[i] = drawn + repeats * (spare + i - drawn);
    }
  } else {
    marks_.allow(row.available);
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t drawn = scaled_below(key.bits(i), spare + i + 1);
      picks[i] = marks_.insert(drawn) ? drawn : spare + i;
      marks_.insert(picks[i]);
    }
    for (const std::int64_t pick : picks) marks_.erase(pick);
  }
  const RowToSample local = row;  // which the picks cannot alias
  for (std::int64_t& pick : picks) pick = nth_missing(local.excluded, local.begin, pick);
  if (scaled != nullptr) {
    std::fill_n(scaled, count, static_cast<double>(row.available) / static_cast<double>(count));
  }
}

void Picker::weighted(const RowToSample& row, const WeightSums& sums, RandomKey key,
                      std::span<std::int64_t> picks, double* scaled) {
  const std::int64_t count = std::ssize(picks);
  const std::int64_t degree = row.end - row.begin;
  if (count == row.available) {
    for (std::int64_t e = row.begin, i = 0; i < count; ++e) {
      if (count < degree && (weight_[e] == 0 || std::ranges::binary_search(row.excluded, e)))
        continue;
      if (scaled != nullptr) scaled[i] = weight_[e];
      picks[i++] = e;
    }
    return;
  }
  // Draws with replacement, skipping repeats. If a few edges hold nearly all the weight that gets
  // nowhere, so it stops when it has cost as much as a look at every edge.
  const double* const running = &sums.running[row.begin];
  const double total = running[degree - 1];
  marks_.allow(degree);
  for (const std::int64_t e : row.excluded) marks_.insert(e - row.begin);
  std::int64_t found = 0;
  for (std::int64_t attempt = 0; found < count && attempt < count + degree; ++attempt) {
    const double target = key.uniform(attempt) * total;
    const std::int64_t drawn = first_above(running, degree, target);
    picks[found] = row.begin + drawn;
    found += target < total && marks_.insert(drawn) ? 1 : 0;
  }
  if (found < count) finish_by_race(row, key.fork(count + degree), picks.subspan(found));
  for (const std::int64_t e : picks) marks_.erase(e - row.begin);
  for (const std::int64_t e : row.excluded) marks_.erase(e - row.begin);
  if (scaled == nullptr) return;

  // Des Raj's estimator: each pick stands for all the weight that was left when it was made, and
  // the earlier ones for themselves. The result is the mean of those estimates.
  double left = total;
  for (const std::int64_t e : row.excluded) left -= weight_[e];
  for (std::int64_t i = 0; i < count; ++i) {
    const double own = weight_[picks[i]];
    scaled[i] = (std::max(left, own) + own * static_cast<double>(count - 1 - i)) /
                static_cast<double>(count);
    left -= own;
  }
}

// Each unmarked edge arrives after an exponential time, at its weight's rate. The first ones win.
void Picker::finish_by_race(const RowToSample& row, RandomKey key, std::span<std::int64_t> picks) {
  arrivals_.clear();
  for (std::int64_t e = row.begin; e < row.end; ++e) {
    if (weight_[e] == 0 || !marks_.insert(e - row.begin)) continue;
    // As a logarithm, which no weight can make overflow.
    arrivals_.emplace_back(std::log(-std::log1p(-key.uniform(e))) - std::log(weight_[e]), e);
  }
  std::ranges::partial_sort(arrivals_, arrivals_.begin() + std::ssize(picks));
  for (std::size_t i = 0; i < picks.size(); ++i) picks[i] = arrivals_[i].second;
  for (const auto& arrival : arrivals_) marks_.erase(arrival.second - row.begin);
}

}  // namespace nearhop
