// Internal, compiled once per SIMD target: how one edge's message joins a row's running result.
//
// A minimum is the negated maximum of the negated messages, so it has no reducer of its own.
// Multiplies and adds are not fused: the add alone is the shorter dependency chain, and the bits
// are then the same on every instruction set.
#if defined(NEARHOP_OPS_SPMM_REDUCERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SPMM_REDUCERS_INL_H
#undef NEARHOP_OPS_SPMM_REDUCERS_INL_H
#else
#define NEARHOP_OPS_SPMM_REDUCERS_INL_H
#endif

#include <nearhop/ops/simd/vector-inl.h>

#include <limits>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

template <bool kScale, bool kHeads = false>
struct Sum {
  static constexpr bool kScaled = kScale;   // messages are multiplied by a factor per edge
  static constexpr bool kPerHead = kHeads;  // or by one per edge and head
  static constexpr bool kSums = true;
  static constexpr bool kKeepsWinner = false;
  static constexpr double kIdentity = 0;

  template <class Acc>
  static HWY_INLINE Acc factor(const Acc* weight, std::int64_t edge, Acc /*sign*/) {
    return kScaled ? weight[edge] : 1;
  }

  template <class D>
  static HWY_INLINE hn::Vec<D> combine(D /*d*/, hn::Vec<D> total, hn::Vec<D> message) {
    return hn::Add(total, message);
  }
};

using HeadSum = Sum<false, true>;

/// Spreads an edge's weights over kVectors vectors of columns, each lane getting that of its head.
template <int kVectors, class D>
class HeadLanes {
 public:
  /// Up to this many vectors read the weights each for itself. More share one read, and so must not
  /// span more heads than a vector has lanes.
  static constexpr int kMaxSeparate = 2;

  template <class Column>
  HWY_INLINE void set(std::int64_t head_cols, const Column& first_col) {
    for (int v = 0; v < kVectors; ++v) {
      first_head_[v] = first_col(kVectors <= kMaxSeparate ? v : 0) / head_cols;
      std::array<hwy::MakeSigned<hn::TFromD<D>>, kLanes<D>> heads;
      std::int64_t head = first_col(v) / head_cols;
      for (std::int64_t lane = 0; lane < kLanes<D>; ++lane) {
        if (first_col(v) + lane == (head + 1) * head_cols) ++head;
        heads[lane] = head - first_head_[v];
      }
      lanes_[v] = hn::SetTableIndices(D(), heads.data());
    }
  }

  template <class T>
  HWY_INLINE hn::Vec<D> operator()(const T* weights, int v) const {
    const T* const first = weights + first_head_[kVectors <= kMaxSeparate ? v : 0];
    return hn::TableLookupLanes(load(D(), first), lanes_[v]);
  }

 private:
  using Lanes = decltype(hn::IndicesFromVec(D(), hn::Zero(hn::RebindToSigned<D>())));

  std::int64_t first_head_[kVectors];
  Lanes lanes_[kVectors];
};

template <bool kScale, bool kWinner = false>
struct Max {
  static constexpr bool kScaled = kScale;
  static constexpr bool kPerHead = false;
  static constexpr bool kSums = false;
  static constexpr bool kKeepsWinner = kWinner;
  static constexpr double kIdentity = -std::numeric_limits<double>::infinity();

  template <class Acc>
  static HWY_INLINE Acc factor(const Acc* weight, std::int64_t edge, Acc sign) {
    return kScaled && weight != nullptr ? sign * weight[edge] : sign;
  }

  /// The first of equal values stays, and nothing but a NaN replaces a NaN.
  template <class D>
  static HWY_INLINE hn::Vec<D> combine(D /*d*/, hn::Vec<D> best, hn::Vec<D> message) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // x86's instruction returns its second operand for a tie or a NaN.
    const auto larger = hn::Max(message, best);
#else
    const auto larger = hn::IfThenElse(hn::Gt(message, best), message, best);
#endif
    return hn::IfThenElse(hn::Eq(message, message), larger, message);
  }
};

/// An edge has won if it changed the result. Asking afterwards keeps the comparison, which is slow,
/// out of the chain from one edge to the next.
template <class D>
HWY_INLINE hn::Mask<D> same_bits(D d, hn::Vec<D> a, hn::Vec<D> b) {
  const hn::RebindToUnsigned<D> du;
  return hn::RebindMask(d, hn::Eq(hn::BitCast(du, a), hn::BitCast(du, b)));
}

template <class D>
HWY_INLINE void store_as_int32(D /*d*/, hn::Vec<D> whole_numbers, std::int32_t* to) {
  const hn::Rebind<std::int32_t, D> d32;
  if constexpr (std::is_same_v<hn::TFromD<D>, float>) {
    hn::StoreU(hn::ConvertTo(d32, whole_numbers), d32, to);
  } else {
    hn::StoreU(hn::DemoteTo(d32, whole_numbers), d32, to);
  }
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
