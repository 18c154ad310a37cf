// Internal, compiled once per SIMD target: packs the chosen entries of a block, without branches.
// Packing may overwrite a whole block's worth of `out`.
#if defined(NEARHOP_OPS_SPGEMM_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SPGEMM_PACK_INL_H
#undef NEARHOP_OPS_SPGEMM_PACK_INL_H
#else
#define NEARHOP_OPS_SPGEMM_PACK_INL_H
#endif

#include <nearhop/ops/simd/vector-inl.h>
#include <nearhop/ops/spgemm/rows.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

inline constexpr int kBlock = 16;
static_assert(kBlock <= kRowSlack);

template <class T>
using BlockTag = hn::CappedTag<T, kBlock>;

HWY_INLINE hn::Vec<BlockTag<std::int32_t>> counting_from(std::int32_t first) {
  const BlockTag<std::int32_t> d;
  return hn::Add(hn::Set(d, first), hn::Iota(d, 0));
}

// For each byte, the positions of its set bits.
inline constexpr auto kSetBits = [] {
  std::array<std::array<std::uint8_t, 8>, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    for (std::uint8_t bit = 0, found = 0; bit < 8; ++bit) {
      if ((byte >> bit & 1) != 0) table[byte][found++] = bit;
    }
  }
  return table;
}();

// Moves the chosen lanes to the front. Highway's own is one instruction only for 16 lanes. For
// fewer, version 1.0.3 declares its table inside the function, and under GCC that made whole
// products up to ten times slower.
template <class D>
HWY_INLINE hn::Vec<D> compress(D d, hn::Vec<D> v, unsigned chosen) {
  if constexpr (kLanes<D> == kBlock) {
    const std::array<std::uint8_t, 8> bits{static_cast<std::uint8_t>(chosen),
                                           static_cast<std::uint8_t>(chosen >> 8)};
    return hn::Compress(v, hn::LoadMaskBits(d, bits.data()));
  } else {
    const auto bytes =
        load(hn::Rebind<std::uint8_t, D>(), kSetBits[chosen & ((1U << kLanes<D>)-1)].data());
    const auto lanes = hn::PromoteTo(hn::Rebind<std::int32_t, D>(), bytes);
    if constexpr (sizeof(hn::TFromD<D>) == sizeof(std::int32_t)) {
      return hn::TableLookupLanes(v, hn::IndicesFromVec(d, lanes));
    } else {
      const auto wide = hn::PromoteTo(hn::RebindToSigned<D>(), lanes);
      return hn::TableLookupLanes(v, hn::IndicesFromVec(d, wide));
    }
  }
}

// `v` holds the block's entries from `lane` on.
template <class D>
HWY_INLINE void pack_lanes(D d, hn::Vec<D> v, int lane, unsigned chosen, hn::TFromD<D>* out) {
  store(d, compress(d, v, chosen >> lane), out + hwy::PopCount(chosen & ((1U << lane) - 1)));
}

/// Writes block[i] for each bit i of `chosen`.
template <class T>
HWY_INLINE void pack(const T* block, unsigned chosen, T* out) {
  const BlockTag<T> d;
  NEARHOP_UNROLL
  for (int lane = 0; lane < kBlock; lane += kLanes<BlockTag<T>>) {
    pack_lanes(d, load(d, block + lane), lane, chosen, out);
  }
}

/// Writes first + i for each bit i of `chosen`.
HWY_INLINE void pack_positions(std::int32_t first, unsigned chosen, std::int32_t* out) {
  const BlockTag<std::int32_t> d;
  NEARHOP_UNROLL
  for (int lane = 0; lane < kBlock; lane += kLanes<decltype(d)>) {
    pack_lanes(d, counting_from(first + lane), lane, chosen, out);
  }
}

/// A bit for each entry of the block that is above `floor`.
template <class Integer>
HWY_INLINE unsigned entries_above(const Integer* block, std::int32_t floor) {
  const BlockTag<std::int32_t> d;
  unsigned found = 0;
  NEARHOP_UNROLL
  for (int lane = 0; lane < kBlock; lane += kLanes<decltype(d)>) {
    const auto entries = load(hn::Rebind<Integer, decltype(d)>(), block + lane);
    std::array<std::uint8_t, 8> bytes{};
    if constexpr (sizeof(Integer) < sizeof(std::int32_t)) {
      hn::StoreMaskBits(d, hn::Gt(hn::PromoteTo(d, entries), hn::Set(d, floor)), bytes.data());
    } else {
      hn::StoreMaskBits(d, hn::Gt(entries, hn::Set(d, floor)), bytes.data());
    }
    found |= (bytes[0] | bytes[1] << 8) << lane;
  }
  return found;
}

/// Writes the positions of the flags that are set in the block at `first`, and returns their end.
template <class Flag>
HWY_INLINE std::int32_t* pack_set_flags(const Flag* flags, std::int32_t first, std::int32_t* out) {
  const unsigned set = entries_above(flags + first, 0);
  pack_positions(first, set, out);
  return out + hwy::PopCount(set);
}

template <class T>
HWY_INLINE void fill_block(T* block, T value) {
  const BlockTag<T> d;
  NEARHOP_UNROLL
  for (int lane = 0; lane < kBlock; lane += kLanes<BlockTag<T>>) {
    store(d, hn::Set(d, value), block + lane);
  }
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
