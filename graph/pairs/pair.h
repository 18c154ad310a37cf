// Internal: an edge as a record that sorts into CSR order, and the rules for merging such records.
#pragma once

#include <nearhop/engine/random.h>
#include <nearhop/graph/pairing.h>

#include <array>
#include <bit>
#include <span>
#include <utility>

namespace nearhop {

/// Packs an edge's ends into one number, with the destination above the source.
class PairKeys {
 public:
  /// For any two 32-bit numbers.
  constexpr PairKeys() = default;
  /// As tightly as this many nodes allow, which saves passes of a radix sort.
  constexpr explicit PairKeys(std::int64_t num_nodes)
      : bits_(std::bit_width(static_cast<std::uint64_t>(std::max(num_nodes - 1, 0L)))) {}

  constexpr std::uint64_t key(std::uint64_t src, std::uint64_t dst) const {
    return dst << bits_ | src;
  }
  constexpr std::uint32_t src(std::uint64_t key) const { return key & mask(); }
  constexpr std::uint32_t dst(std::uint64_t key) const { return key >> bits_; }
  constexpr std::uint64_t mirrored(std::uint64_t pair) const { return key(dst(pair), src(pair)); }
  constexpr std::uint64_t largest() const { return key(mask(), mask()); }

 private:
  constexpr std::uint64_t mask() const { return (std::uint64_t{1} << bits_) - 1; }

  std::uint64_t bits_ = 32;
};

class PlainPair {
 public:
  static constexpr bool kIsWeighted = false;

  PlainPair() = default;
  constexpr PlainPair(std::uint64_t key, float /*weight*/) : key_(key) {}

  constexpr std::uint64_t key() const { return key_; }
  static constexpr float weight() { return 1; }
  constexpr bool operator<(const PlainPair& other) const { return key_ < other.key_; }

 private:
  std::uint64_t key_;
};

/// Its weight is finite. Ties are broken by weight, so sorting leaves no trace of the first order.
class WeightedPair {
 public:
  static constexpr bool kIsWeighted = true;

  WeightedPair() = default;
  // Adding 0 turns -0 into 0, with which it would otherwise tie.
  constexpr WeightedPair(std::uint64_t key, float weight)
      : key_(std::bit_cast<Halves>(key)), weight_(weight + 0.0F) {}

  constexpr std::uint64_t key() const { return std::bit_cast<std::uint64_t>(key_); }
  constexpr float weight() const { return weight_; }
  constexpr bool operator<(const WeightedPair& other) const {
    return std::pair(key(), weight_) < std::pair(other.key(), other.weight_);
  }

 private:
  using Halves = std::array<std::uint32_t, 2>;  // so that a record takes 12 bytes and not 16

  Halves key_;
  float weight_;
};

/// Calls visit.operator()<Pair>() with one of those two.
template <class Visit>
decltype(auto) dispatch_pair(bool is_weighted, const Visit& visit) {
  if (is_weighted) return visit.template operator()<WeightedPair>();
  return visit.template operator()<PlainPair>();
}

/// Finds out, in any order and in constant memory, whether each row has a mirror image. A row adds
/// its hash and its image takes it away, so the chance of a wrong yes is one in 2^64.
struct RowTally {
  std::int64_t rows = 0;
  std::int64_t loops = 0;
  std::uint64_t balance = 0;

  template <class Pair>
  static RowTally of(std::span<const Pair> pairs, PairKeys keys) {
    RowTally tally{.rows = std::ssize(pairs)};
    for (const Pair& pair : pairs) {
      const std::uint64_t key = pair.key();
      const std::uint64_t image = keys.mirrored(key);
      const RandomKey hashes(std::bit_cast<std::uint32_t>(pair.weight()));
      tally.loops += static_cast<int>(key == image);
      tally.balance += hashes.bits(key) - hashes.bits(image);
    }
    return tally;
  }

  RowTally operator+(const RowTally& other) const {
    return {rows + other.rows, loops + other.loops, balance + other.balance};
  }

  bool lists_both_directions() const { return rows > loops && balance == 0; }
  /// Whether each row that is not a loop must be joined by its image before they are merged.
  bool needs_mirroring(Pairing pairing) const {
    return pairing == Pairing::kUndirected && !lists_both_directions();
  }
  /// Given how many edges these rows made, and how many of those are loops.
  EdgeCounts counts(Pairing pairing, std::int64_t num_edges, std::int64_t self_loops) const {
    const bool is_undirected = pairing == Pairing::kUndirected;
    return {.rows = rows,
            .merged_rows = rows - (is_undirected ? (num_edges + self_loops) / 2 : num_edges),
            .self_loops = self_loops,
            .lists_both_directions = is_undirected && lists_both_directions()};
  }
};

/// The weight of the edge `key`, from the sum of its rows'. Throws unless float32 can hold it.
float pair_weight(double total, std::uint64_t key, PairKeys keys);

/// The edges of a graph on the CPU, with `first_row` added to each destination.
template <class Pair>
RowTally copy_pairs(const Graph& graph, std::int64_t first_row, PairKeys keys, Pair* out);

}  // namespace nearhop
