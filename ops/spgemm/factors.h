// Internal: the two operands, as the loops read them.
//
// Row d of the product is the sum of the rows of b that row d of a names, each scaled by that
// edge's weight (Gustavson's method). Every accumulator starts a sum from +0 and adds its terms in
// the CSR order of a and then of b, so all of them give the same bits.
#pragma once

#include <nearhop/engine/machine.h>
#include <nearhop/ops/spgemm/kernels.h>

namespace nearhop::cpu {

/// A fixed number, since a loop over a row's own would end in a mispredicted branch.
template <int kLines>
[[gnu::always_inline]] inline void prefetch_lines(const void* first) {
  for (int line = 0; line < kLines; ++line) {
    __builtin_prefetch(static_cast<const char*>(first) + line * kCacheLine);
  }
}

template <class T>
struct Factors {
  explicit Factors(const SpgemmOperands& operands)
      : a(*operands.a),
        b(*operands.b),
        a_weight(static_cast<const T*>(operands.a_weight)),
        b_weight(static_cast<const T*>(operands.b_weight)),
        b_outgrows_cache(b.num_edges * std::int64_t{sizeof(NodeId) + sizeof(T)} >
                         cache_sizes().core) {}

  T a_at(std::int64_t edge) const { return a_weight != nullptr ? a_weight[edge] : 1; }
  T b_at(std::int64_t edge) const { return b_weight != nullptr ? b_weight[edge] : 1; }

  /// Calls add(column, product) for the row of b that edge `e` of a names.
  template <class Add>
  [[gnu::always_inline]] void expand(std::int64_t e, const Add& add) const {
    const T scale = a_at(e);
    const NodeId* const columns = b.src;
    const T* const weights = b_weight;
    const std::int64_t begin = b.offsets[a.src[e]];
    const std::int64_t end = b.offsets[a.src[e] + 1];
    if (weights == nullptr) {
      for (std::int64_t j = begin; j < end; ++j) add(columns[j], scale);
    } else {
      for (std::int64_t j = begin; j < end; ++j) add(columns[j], scale * weights[j]);
    }
  }

  /// The row of b that will be needed `distance` edges after `e`, across the ends of a's rows.
  NodeId upcoming(std::int64_t e, std::int64_t distance) const {
    return a.src[std::min(e + distance, a.num_edges - 1)];
  }

  /// Finding a row of b and reading it are two cache misses in turn, so each has its own distance.
  /// Asks for kLines of its sources, and of its weights if they are wanted.
  template <int kLines, bool kWeights>
  [[gnu::always_inline]] void prefetch(std::int64_t e, std::int64_t distance) const {
    if (!b_outgrows_cache) return;
    __builtin_prefetch(b.offsets + upcoming(e, 2 * distance));
    const std::int64_t begin = b.offsets[upcoming(e, distance)];
    prefetch_lines<kLines>(b.src + begin);
    if (kWeights && b_weight != nullptr) prefetch_lines<kLines>(b_weight + begin);
  }

  CsrView a;
  CsrView b;
  const T* a_weight;
  const T* b_weight;
  bool b_outgrows_cache;
};

}  // namespace nearhop::cpu
