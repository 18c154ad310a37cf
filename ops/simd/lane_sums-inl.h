// Internal, compiled once per SIMD target: finishes many dot products at once.
//
// Adding up the lanes of one vector costs more than the products in it. So each dot product leaves
// its lanes in a buffer, and those of many are added up together, a pair of vectors at a time.
#if defined(NEARHOP_OPS_SIMD_LANE_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SIMD_LANE_SUMS_INL_H
#undef NEARHOP_OPS_SIMD_LANE_SUMS_INL_H
#else
#define NEARHOP_OPS_SIMD_LANE_SUMS_INL_H
#endif

#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// Lane i of the result is the sum of the i-th run of kGroup values.
template <std::int64_t kGroup, class D>
HWY_INLINE hn::Vec<D> sums_of_groups(D d, const hn::TFromD<D>* values) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kGroup > 1) {
    const auto low = sums_of_groups<kGroup / 2>(d, values);
    const auto high = sums_of_groups<kGroup / 2>(d, values + kGroup / 2 * kLanes<D>);
    return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  }
#endif
  return hn::Load(d, values);
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
