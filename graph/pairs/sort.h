// Internal: sorts edges as records, in parallel.
//
// One pass deals them into buckets by the top bits of their keys. A bucket fits in cache, and is
// finished there by radix sort. One that does not, such as a hub's, is first split in place, so a
// thread never needs more than kPairSortBytes of its own.
#pragma once

#include <nearhop/graph/pairs/pair.h>

#include <optional>
#include <span>
#include <vector>

namespace nearhop {

inline constexpr std::int64_t kPairSortBytes = 3 << 19;

template <class Pair>
struct UnsortedPairs {
  std::vector<std::span<const Pair>> pieces{};
  /// Bounds on the keys, those of mirror images included.
  std::uint64_t least_key = 0;
  std::uint64_t greatest_key = 0;
  /// If set, each record that is not a loop stands for its mirror image too.
  std::optional<PairKeys> mirror{};
};

/// Returns the part of `out` that it filled, which must have room.
template <class Pair>
std::span<Pair> sort_pairs(const UnsortedPairs<Pair>& pairs, Pair* out);

}  // namespace nearhop
