// Internal, compiled once per SIMD target: 16-bit and 8-bit rows, two vectors of floats at a time.
//
// Widening a vector at a time would keep SpMM waiting for the shuffle units, and not for memory. A
// 32-bit word of bfloat16 is two floats but for a shift and a mask, so its pair is the even and the
// odd columns, which are put back in order once for each row. int8 is summed in 16-bit lanes.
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

/// An exact sum of int8 pairs, in one vector.
template <class D>
class IntegerPair {
 public:
  /// So many of -128 just fit.
  static constexpr std::int64_t kMostTerms = 256;

  HWY_INLINE IntegerPair() : sum_(hn::Zero(D16())) {}

  HWY_INLINE void add(const std::int8_t* from) {
    sum_ = hn::Add(sum_, hn::PromoteTo(D16(), hn::LoadU(hn::Rebind<std::int8_t, D16>(), from)));
  }

  HWY_INLINE void add_to(hn::Vec<D>& first, hn::Vec<D>& second) const {
    HWY_ALIGN std::int16_t lanes[2 * kLanes<D>];
    hn::Store(sum_, D16(), lanes);
    first = hn::Add(first, to_floats(lanes));
    second = hn::Add(second, to_floats(lanes + kLanes<D>));
  }

 private:
  using D16 = hn::Repartition<std::int16_t, D>;

  static HWY_INLINE hn::Vec<D> to_floats(const std::int16_t* lanes) {
    const auto narrow_sums = hn::Load(hn::Rebind<std::int16_t, D>(), lanes);
    return hn::ConvertTo(D(), hn::PromoteTo(hn::RebindToSigned<D>(), narrow_sums));
  }

  hn::Vec<D16> sum_;
};

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
