// Internal, compiled once per SIMD target: loads and stores of fewer elements than a vector holds,
// for work that treats each lane by itself.
//
// Without masks, a partial vector would go through memory and stall. Here its halves hold the first
// and the last elements, which may overlap. Equal counts give equal layouts, whatever the type.
#if defined(NEARHOP_OPS_SIMD_ENDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SIMD_ENDS_INL_H
#undef NEARHOP_OPS_SIMD_ENDS_INL_H
#else
#define NEARHOP_OPS_SIMD_ENDS_INL_H
#endif

#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// `count` is from 1 to the number of lanes.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_ends(D d, const T* from, [[maybe_unused]] std::int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kLanes<D> > 1) {
    const hn::Half<D> half;
    const std::int64_t last = count - kLanes<D> / 2;
    if (last < 0) return hn::ZeroExtendVector(d, load_ends(half, from, count));
    return hn::Combine(d, load(half, from + last), load(half, from));
  }
#endif
  return load(d, from);
}

template <class D, class T>
HWY_INLINE void store_ends(D d, hn::Vec<D> v, T* to, [[maybe_unused]] std::int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kLanes<D> > 1) {
    const hn::Half<D> half;
    const std::int64_t last = count - kLanes<D> / 2;
    if (last < 0) return store_ends(half, hn::LowerHalf(half, v), to, count);
    store(half, hn::UpperHalf(half, v), to + last);
    return store(half, hn::LowerHalf(half, v), to);
  }
#endif
  store(d, v, to);
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
