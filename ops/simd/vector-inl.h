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

inline constexpr bool kHasSafeMasks = !HWY_MEM_OPS_MIGHT_FAULT;

// Elsewhere Highway converts in software, and loses infinities and NaN.
inline constexpr bool kConvertsFloat16 = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 ||
                                         (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128);

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from) {
  return hn::LoadU(d, from);
}

template <class D>
HWY_INLINE void store(D d, hn::Vec<D> v, hn::TFromD<D>* to) {
  hn::StoreU(v, d, to);
}

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const std::int8_t* from) {
  const hn::RebindToSigned<D> di;
  return hn::ConvertTo(d, hn::PromoteTo(di, hn::LoadU(hn::Rebind<std::int8_t, D>(), from)));
}

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const BFloat16* from) {
  const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, D>(), &from->bits);
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
}

/// `v` rounded to nearest even in the upper half of each lane. Highway's own conversion truncates.
template <class D>
HWY_INLINE auto round_to_bfloat16(D /*d*/, hn::Vec<D> v) {
  const hn::RebindToUnsigned<D> du;
  const auto whole = hn::BitCast(du, v);
  const auto odd = hn::And(hn::ShiftRight<16>(whole), hn::Set(du, 1));
  return hn::IfThenElse(hn::RebindMask(du, hn::Eq(v, v)),
                        hn::Add(hn::Add(whole, hn::Set(du, 0x7FFF)), odd),
                        hn::Or(whole, hn::Set(du, 0x40'0000)));
}

/// The bits of `v` as a 16-bit type T.
template <class T, class D>
HWY_INLINE auto narrow(D d, hn::Vec<D> v) {
  const hn::Rebind<std::uint16_t, D> d16;
  if constexpr (std::is_same_v<T, BFloat16>) {
    const auto upper = hn::ShiftRight<16>(round_to_bfloat16(d, v));
    return hn::DemoteTo(d16, hn::BitCast(hn::RebindToSigned<D>(), upper));
  } else if constexpr (kConvertsFloat16) {
    return hn::BitCast(d16, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), v));
  } else {
    std::array<float, kLanes<D>> lanes;
    std::array<std::uint16_t, kLanes<D>> bits;
    store(d, v, lanes.data());
    std::ranges::transform(lanes, bits.begin(), [](float value) { return Float16(value).bits; });
    return hn::LoadU(d16, bits.data());
  }
}

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const Float16* from) {
  if constexpr (kConvertsFloat16) {
    const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, D>(), &from->bits);
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
  } else {
    std::array<float, kLanes<D>> lanes;
    std::copy_n(from, kLanes<D>, lanes.begin());
    return load(d, lanes.data());
  }
}

template <class D, class T>
  requires kIsHalf<T>
HWY_INLINE void store(D d, hn::Vec<D> v, T* to) {
  hn::StoreU(narrow<T>(d, v), hn::Rebind<std::uint16_t, D>(), &to->bits);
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

// Without masks, fewer elements than lanes go as a half, a quarter and so on. A vector that was put
// together in memory would stall its load.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_by_halves(D d, [[maybe_unused]] const T* from,
                                     [[maybe_unused]] std::int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kLanes<D> > 1) {
    const hn::Half<D> half;
    const std::int64_t whole = count >= kLanes<D> / 2 ? kLanes<D> / 2 : 0;
    const auto rest = load_by_halves(half, from + whole, count - whole);
    return whole > 0 ? hn::Combine(d, rest, load(half, from)) : hn::ZeroExtendVector(d, rest);
  }
#endif
  return hn::Zero(d);
}

template <class D, class T>
HWY_INLINE void store_by_halves(D /*d*/, [[maybe_unused]] hn::Vec<D> v, [[maybe_unused]] T* to,
                                [[maybe_unused]] std::int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kLanes<D> > 1) {
    const hn::Half<D> half;
    auto rest = hn::LowerHalf(half, v);
    if (count >= kLanes<D> / 2) {
      store(half, rest, to);
      rest = hn::UpperHalf(half, v);
      to += kLanes<D> / 2;
      count -= kLanes<D> / 2;
    }
    store_by_halves(half, rest, to, count);
  }
#endif
}

/// Reads at most `count` elements; the other lanes are zero.
template <class D, class T>
HWY_INLINE hn::Vec<D> load(D d, const T* from, std::int64_t count) {
  if (count >= kLanes<D>) return load(d, from);
  if constexpr (!std::is_same_v<T, hn::TFromD<D>>) {
    std::array<T, kLanes<D>> lanes{};
    for (std::int64_t i = 0; i < count; ++i) lanes[i] = from[i];
    return load(d, lanes.data());
  } else if constexpr (kHasSafeMasks) {
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  } else {
    return load_by_halves(d, from, count);
  }
}

/// Writes at most `count` elements.
template <class D, class T>
HWY_INLINE void store(D d, hn::Vec<D> v, T* to, std::int64_t count) {
  if (count >= kLanes<D>) return store(d, v, to);
  if constexpr (!std::is_same_v<T, hn::TFromD<D>>) {
    std::array<T, kLanes<D>> lanes;
    store(d, v, lanes.data());
    for (std::int64_t i = 0; i < count; ++i) to[i] = lanes[i];
  } else if constexpr (kHasSafeMasks) {
    hn::BlendedStore(v, hn::FirstN(d, count), d, to);
  } else {
    store_by_halves(d, v, to, count);
  }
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
