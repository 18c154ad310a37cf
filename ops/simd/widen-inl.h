// Internal, compiled once per SIMD target: brings a cache-sized block to the accumulator's type.
#if defined(NEARHOP_OPS_SIMD_WIDEN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SIMD_WIDEN_INL_H
#undef NEARHOP_OPS_SIMD_WIDEN_INL_H
#else
#define NEARHOP_OPS_SIMD_WIDEN_INL_H
#endif

#include <nearhop/ops/simd/runs-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// Each row of `to` is aligned, and is padded with zeros to whole vectors.
template <class T>
HWY_NOINLINE void widen_block(const T* from, std::int64_t from_ld, std::int64_t rows,
                              std::int64_t cols, Accumulator<T>* to, std::int64_t to_ld) {
  const Tag<T> d;
  for (std::int64_t i = 0; i < rows; ++i, from += from_ld, to += to_ld) {
    each_vector<T>(cols, [&](std::int64_t j, std::int64_t count) HWY_ATTR NEARHOP_ALWAYS_INLINE {
      hn::Store(load(d, from + j, count), d, to + j);
    });
  }
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
