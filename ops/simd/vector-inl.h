// Internal, compiled once per SIMD target: loads and stores.
//
// Kernels compute in vectors of Accumulator<T> and touch memory of type T only through these
// functions, so a new storage type needs only new overloads here.
#if defined(NEARHOP_OPS_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SIMD_VECTOR_INL_H
#undef NEARHOP_OPS_SIMD_VECTOR_INL_H
#else
#define NEARHOP_OPS_SIMD_VECTOR_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>
#include <nearhop/engine/allocator.h>
#include <nearhop/engine/machine.h>
#include <nearhop/engine/tensor.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<Accumulator<T>>;

template <class D>
inline constexpr std::int64_t kLanes = hn::MaxLanes(D{});

inline constexpr int kVectorRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from) {
  return hn::LoadU(d, from);
}

template <class D>
HWY_INLINE void store(D d, hn::Vec<D> v, hn::TFromD<D>* to) {
  hn::StoreU(v, d, to);
}

/// Bypasses the cache. `to` must be aligned, and the thread must end with hwy::FlushStream().
template <class D>
HWY_INLINE void stream(D d, hn::Vec<D> v, hn::TFromD<D>* to) {
  if constexpr (kLanes<D> == kLanes<Tag<hn::TFromD<D>>>) {
    hn::Stream(v, d, to);
  } else {
    store(d, v, to);
  }
}

/// Reads at most `count` elements; the other lanes are zero.
template <class D, class T>
HWY_INLINE hn::Vec<D> load(D d, const T* from, std::int64_t count) {
  if (count >= kLanes<D>) return load(d, from);
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<T, kLanes<D>> lanes{};
  for (std::int64_t i = 0; i < count; ++i) lanes[i] = from[i];
  return load(d, lanes.data());
#else
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
#endif
}

/// Writes at most `count` elements.
template <class D, class T>
HWY_INLINE void store(D d, hn::Vec<D> v, T* to, std::int64_t count) {
  if (count >= kLanes<D>) return store(d, v, to);
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<T, kLanes<D>> lanes;
  store(d, v, lanes.data());
  for (std::int64_t i = 0; i < count; ++i) to[i] = lanes[i];
#else
  hn::BlendedStore(v, hn::FirstN(d, count), d, to);
#endif
}

template <class D>
HWY_INLINE hn::Vec<D> splat(D d, double value) {
  return hn::Set(d, static_cast<hn::TFromD<D>>(value));
}

/// Whether every row starts on a cache line.
template <class T>
bool has_aligned_rows(const T* first, std::int64_t ld) {
  return reinterpret_cast<std::intptr_t>(first) % kCacheLine == 0 &&
         ld * std::int64_t{sizeof(T)} % kCacheLine == 0;
}

/// Calls `body.template operator()<count>()`, for a run-time count from 1 to kMax.
template <int kMax, class Body>
HWY_INLINE void with_constant(std::int64_t count, const Body& body) {
  if constexpr (kMax > 1) {
    if (count < kMax) return with_constant<kMax - 1>(count, body);
  }
  body.template operator()<kMax>();
}

/// Calls body(d) with the tag of the widest vector that has at most `cols` lanes.
template <class T, std::int64_t kMaxLanes = kLanes<Tag<T>>, class Body>
HWY_INLINE void with_lanes(std::int64_t cols, const Body& body) {
  if constexpr (kMaxLanes > 1) {
    if (cols < kMaxLanes) return with_lanes<T, kMaxLanes / 2>(cols, body);
  }
  body(hn::CappedTag<Accumulator<T>, kMaxLanes>());
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// Arrays of vectors stay in registers only if every loop over them is unrolled, and every lambda
// that touches them is inlined.
#define NEARHOP_ALWAYS_INLINE __attribute__((always_inline))
#define NEARHOP_UNROLL _Pragma("GCC unroll 16")

#endif
