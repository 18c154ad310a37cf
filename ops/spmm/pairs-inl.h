// Internal, compiled once per SIMD target: 16-bit and 8-bit rows, two vectors of floats at a time.
//
// Widening a vector at a time would keep SpMM waiting for the shuffle units, and not for memory. A
// 32-bit word of bfloat16 is two floats but for a shift and a mask, so its pair is the even and the
// odd columns, which are put back in order once for each row. int8 is reduced in 16-bit lanes.
#if defined(NEARHOP_OPS_SPMM_PAIRS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SPMM_PAIRS_INL_H
#undef NEARHOP_OPS_SPMM_PAIRS_INL_H
#else
#define NEARHOP_OPS_SPMM_PAIRS_INL_H
#endif

#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

inline constexpr std::uint32_t kUpperHalf = 0xFFFF'0000;

template <class D, class T>
HWY_INLINE void load_pair(D d, const T* from, hn::Vec<D>& first, hn::Vec<D>& second) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    const hn::RebindToUnsigned<D> du;
    const auto words = hn::BitCast(du, hn::LoadU(hn::Repartition<std::uint16_t, D>(), &from->bits));
    first = hn::BitCast(d, hn::ShiftLeft<16>(words));
    second = hn::BitCast(d, hn::And(words, hn::Set(du, kUpperHalf)));
  } else {
    first = load(d, from);
    second = load(d, from + kLanes<D>);
  }
}

/// Writes a pair that was read from T, in the order of the columns.
template <class T, class D>
HWY_INLINE void store_pair(D d, hn::Vec<D> first, hn::Vec<D> second, float* to) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    hn::StoreInterleaved2(first, second, d, to);
  } else {
    store(d, first, to);
    store(d, second, to + kLanes<D>);
  }
}

/// Rounds a pair to the 16-bit type that it was read from. See stream() for what `streams` asks.
template <class D, class T>
HWY_INLINE void round_pair(D d, hn::Vec<D> first, hn::Vec<D> second, T* to, bool streams) {
  const auto put = [=](auto bits, T* place) HWY_ATTR NEARHOP_ALWAYS_INLINE {
    const hn::DFromV<decltype(bits)> d16;
    if (kLanes<D> == kLanes<Tag<T>> && streams) {
      hn::Stream(bits, d16, &place->bits);
    } else {
      hn::StoreU(bits, d16, &place->bits);
    }
  };
  if constexpr (std::is_same_v<T, BFloat16>) {
    const hn::Repartition<std::uint16_t, D> d16;
    put(hn::OddEven(hn::BitCast(d16, round_to_bfloat16(d, second)),
                    hn::BitCast(d16, hn::ShiftRight<16>(round_to_bfloat16(d, first)))),
        to);
  } else {
    put(narrow<T>(d, first), to);
    put(narrow<T>(d, second), to + kLanes<D>);
  }
}

/// Adds row_of(i), for each i below `count`, and with kScaled times its weight. The last pair is at
/// column `last`. The widening leaves no units to spare, so here multiplies and adds are fused.
template <bool kScaled, int kVectors, class D, class RowOf>
HWY_INLINE void add_pairs(D d, hn::Vec<D> (&sums)[kVectors], std::int64_t count, std::int64_t last,
                          const RowOf& row_of, const float* weight) {
  for (std::int64_t i = 0; i < count; ++i) {
    const auto* const row = row_of(i);
    const auto factor = hn::Set(d, kScaled ? weight[i] : 1);
    NEARHOP_UNROLL for (int v = 0; v < kVectors; v += 2) {
      hn::Vec<D> first;
      hn::Vec<D> second;
      load_pair(d, row + (v + 2 < kVectors ? v * kLanes<D> : last), first, second);
      sums[v] = kScaled ? hn::MulAdd(first, factor, sums[v]) : hn::Add(sums[v], first);
      sums[v + 1] =
          kScaled ? hn::MulAdd(second, factor, sums[v + 1]) : hn::Add(sums[v + 1], second);
    }
  }
}

/// Any reduction of int8 without weights. A pair's running result is one vector of 16-bit lanes. A
/// maximum is that of the values times `sign`.
template <class Reducer, int kVectors, class D, class RowOf>
HWY_INLINE void reduce_integer_pairs(D d, hn::Vec<D> (&result)[kVectors], std::int64_t count,
                                     std::int64_t last, const RowOf& row_of, float sign) {
  constexpr std::int64_t kMostTerms = 256;  // so many of -128 just fit
  constexpr int kPairs = kVectors / 2;
  const hn::Repartition<std::int16_t, D> d16;
  const hn::Rebind<std::int8_t, decltype(d16)> d8;
  const auto signs = hn::Set(d16, static_cast<std::int16_t>(sign));
  for (std::int64_t i = 0; i < count;) {
    hn::Vec<decltype(d16)> pairs[kPairs];
    NEARHOP_UNROLL for (auto& pair : pairs) pair = hn::Set(d16, Reducer::kSums ? 0 : -128);
    for (const std::int64_t end = std::min(count, i + kMostTerms); i < end; ++i) {
      const std::int8_t* const row = row_of(i);
      NEARHOP_UNROLL for (int p = 0; p < kPairs; ++p) {
        const auto bytes = hn::LoadU(d8, row + (p + 1 < kPairs ? p * 2 * kLanes<D> : last));
        const auto values = hn::PromoteTo(d16, bytes);
        pairs[p] =
            Reducer::kSums ? hn::Add(pairs[p], values) : hn::Max(pairs[p], hn::Mul(values, signs));
      }
    }
    HWY_ALIGN std::int16_t lanes[kVectors * kLanes<D>];
    NEARHOP_UNROLL for (int p = 0; p < kPairs; ++p) {
      hn::Store(pairs[p], d16, lanes + p * 2 * kLanes<D>);
    }
    NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
      const auto whole = hn::Load(hn::Rebind<std::int16_t, D>(), lanes + v * kLanes<D>);
      const auto floats = hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), whole));
      result[v] = Reducer::combine(d, result[v], floats);
    }
  }
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
