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

template <bool kScale>
struct Sum {
  static constexpr bool kScaled = kScale;  // messages are multiplied by a factor per edge
  static constexpr bool kKeepsWinner = false;
  static constexpr double kIdentity = 0;

  template <class T, class Acc>
  static HWY_INLINE Acc factor(const T* weight, std::int64_t edge, Acc /*sign*/) {
    return kScaled ? weight[edge] : 1;
  }

  template <class D>
  static HWY_INLINE hn::Vec<D> combine(D /*d*/, hn::Vec<D> total, hn::Vec<D> message) {
    return hn::Add(total, message);
  }
};

template <bool kScale, bool kWinner = false>
struct Max {
  static constexpr bool kScaled = kScale;
  static constexpr bool kKeepsWinner = kWinner;
  static constexpr double kIdentity = -std::numeric_limits<double>::infinity();

  template <class T, class Acc>
  static HWY_INLINE Acc factor(const T* weight, std::int64_t edge, Acc sign) {
    return kScaled && weight != nullptr ? sign * weight[edge] : sign;
  }

  /// The first of equal values wins, and so does the first NaN.
  template <class V>
  static HWY_INLINE auto beats(V message, V best) {
    return hn::AndNot(hn::Le(message, best), hn::Eq(best, best));
  }

  template <class D>
  static HWY_INLINE hn::Vec<D> combine(D /*d*/, hn::Vec<D> best, hn::Vec<D> message) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // x86's instruction returns its second operand for a tie or a NaN, which is all but one case.
    return hn::IfThenElse(hn::Eq(message, message), hn::Max(message, best), message);
#else
    return hn::IfThenElse(beats(message, best), message, best);
#endif
  }
};

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
