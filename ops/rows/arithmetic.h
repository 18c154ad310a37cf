// Internal, for .cu files: the arithmetic of Combine, on packs.
#pragma once

#include <nearhop/engine/gpu/stored.h>
#include <nearhop/ops/rows/kernels.h>

namespace nearhop::gpu {

/// `op` is a copy, or one of the four arithmetic operations.
template <class T, int N>
__device__ __forceinline__ Pack<T, N> combined(Combine op, const Pack<T, N>& a,
                                               const Pack<T, N>& b) {
  switch (op) {
    case Combine::kAdd:
      return a + b;
    case Combine::kSub:
      return Pack<T, N>::of([&](int i) { return a[i] - b[i]; });
    case Combine::kMul:
      return a * b;
    case Combine::kDiv:
      return Pack<T, N>::of([&](int i) { return a[i] / b[i]; });
    default:
      return a;
  }
}

/// The same columns of two matrices, of which the second may be absent.
template <class T, int N>
struct RawSum {
  __device__ __forceinline__ Pack<T, N> widened() const {
    return has_second ? first.widened() + second.widened() : first.widened();
  }
  Raw<T, N> first;
  Raw<T, N> second;
  bool has_second;
};

/// A pack of an operand, or one value of it that stands for the whole pack.
template <class T, int N>
struct RawBroadcast {
  __device__ __forceinline__ Pack<T, N> widened() const {
    return is_full ? full.widened() : Pack<T, N>::all(one.widened()[0]);
  }
  Raw<T, N> full;
  Raw<T, 1> one;
  bool is_full;
};

/// How an operand covers `cols` columns: with a value for each, or one for each equal run of them.
class Broadcast {
 public:
  Broadcast(const Rows& narrow, std::int64_t cols)
      : run_(narrow.exists() && narrow.cols > 0 ? cols / narrow.cols : cols),
        cols_(cols),
        is_full_(narrow.exists() && run_ == 1) {}

  constexpr bool is_full() const { return is_full_; }

  /// For dispatch_stored(): a pack must not straddle two runs, and only full rows are read by
  /// packs.
  std::int64_t run() const { return is_full_ ? cols_ : run_; }
  Rows packed(const Rows& narrow) const { return is_full_ ? narrow : Rows{}; }

  /// The operand's column for `col`.
  __device__ __forceinline__ std::int64_t column_for(std::int64_t col) const {
    if (is_full_) return col;
    return run_ == cols_ ? 0 : col / run_;
  }

  template <int N, class T>
  __device__ __forceinline__ RawBroadcast<T, N> read(StoredPointer<const T> from,
                                                     bool is_wanted = true) const {
    const bool by_packs = N > 1 && is_full_;
    return {load_raw<N>(from, is_wanted && by_packs), load_raw<1>(from, is_wanted && !by_packs),
            by_packs};
  }

 private:
  std::int64_t run_;
  std::int64_t cols_;
  bool is_full_;
};

}  // namespace nearhop::gpu
