// Internal, compiled once per SIMD target: copies blocks of a product's operands into slots of the
// accumulator's type, so that the inner loops exist for float and double alone.
//
// A slot holds one value or, for a dot instruction, the bits of two bfloat16 values that are
// neighbours along k: the first in its lower half. An odd one out is paired with zero.
#if defined(NEARHOP_OPS_MATMUL_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_MATMUL_PACK_INL_H
#undef NEARHOP_OPS_MATMUL_PACK_INL_H
#else
#define NEARHOP_OPS_MATMUL_PACK_INL_H
#endif

#include <nearhop/ops/matmul/block.h>
#include <nearhop/ops/simd/widen-inl.h>

#include <bit>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// Which two values of a Block share a slot.
enum class Pairing : std::uint8_t { kNone, kDown, kAcross };

/// dispatch_real(), for the types whose accumulator is Acc.
template <class Acc, class Body>
decltype(auto) dispatch_stored(DType dtype, const Body& body) {
  if constexpr (std::is_same_v<Acc, float>) {
    if (is_half(dtype)) return dispatch_half(dtype, body);
  }
  return body.template operator()<Acc>();
}

inline void pair_down(const Block& block, float* out, std::int64_t ld) {
  const Tag<float> d;
  const hn::RebindToUnsigned<Tag<float>> du;
  for (std::int64_t k = 0; k < block.rows.size; k += 2, out += ld) {
    const BFloat16* const lower = block.first<BFloat16>() + k * block.whole.ld;
    const BFloat16* const upper = k + 1 < block.rows.size ? lower + block.whole.ld : nullptr;
    each_vector<float>(
        block.cols.size, [&](std::int64_t j, std::int64_t count) HWY_ATTR NEARHOP_ALWAYS_INLINE {
          auto pairs = hn::ShiftRight<16>(hn::BitCast(du, load(d, lower + j, count)));
          if (upper != nullptr) pairs = hn::Or(pairs, hn::BitCast(du, load(d, upper + j, count)));
          hn::Store(hn::BitCast(d, pairs), d, out + j);
        });
  }
}

/// Slot j of row i goes to out[i * row_step + j * slot_step].
HWY_INLINE void pair_across(const Block& block, float* out, std::int64_t row_step,
                            std::int64_t slot_step) {
  static_assert(std::endian::native == std::endian::little);
  const std::int64_t pairs = block.cols.size / 2;
  for (std::int64_t i = 0; i < block.rows.size; ++i, out += row_step) {
    const BFloat16* const row = block.first<BFloat16>() + i * block.whole.ld;
    for (std::int64_t j = 0; j < pairs; ++j) hwy::CopyBytes<4>(row + 2 * j, out + j * slot_step);
    if (2 * pairs < block.cols.size)
      out[pairs * slot_step] = std::bit_cast<float>(std::uint32_t{row[2 * pairs].bits});
  }
}

/// `ld` is a number of whole vectors. Unless pairs go across, rows are padded with zeros to one.
template <class Acc>
HWY_NOINLINE void pack(const Block& block, Pairing pairing, Acc* out, std::int64_t ld) {
  if constexpr (std::is_same_v<Acc, float>) {
    if (pairing == Pairing::kDown) return pair_down(block, out, ld);
    if (pairing == Pairing::kAcross) return pair_across(block, out, ld, 1);
  }
  dispatch_stored<Acc>(block.dtype, [&]<class T>() {
    widen_block(block.first<T>(), block.whole.ld, block.rows.size, block.cols.size, out, ld);
  });
}

/// Transposes a square of a vector's width: unzipping all of it log2(lanes) times does that.
template <class D>
HWY_INLINE void transpose_square([[maybe_unused]] D d, [[maybe_unused]] hn::Vec<D>* rows) {
#if HWY_TARGET != HWY_SCALAR
  constexpr int kHalf = kLanes<D> / 2;
  for (int width = 1; width < kLanes<D>; width *= 2) {
    hn::Vec<D> next[kLanes<D>];
    NEARHOP_UNROLL for (int i = 0; i < kHalf; ++i) {
      next[i] = hn::ConcatEven(d, rows[2 * i + 1], rows[2 * i]);
      next[kHalf + i] = hn::ConcatOdd(d, rows[2 * i + 1], rows[2 * i]);
    }
    NEARHOP_UNROLL for (int i = 0; i < kLanes<D>; ++i) rows[i] = next[i];
  }
#endif
}

/// Each row of the block becomes a column, and zeros follow them up to `ld`. Pairs go across.
template <class Acc>
HWY_NOINLINE void pack_transposed(const Block& block, bool has_pairs, Acc* out, std::int64_t ld) {
  const Tag<Acc> d;
  constexpr std::int64_t kVector = kLanes<Tag<Acc>>;
  if constexpr (std::is_same_v<Acc, float>) {
    if (has_pairs) {
      for (std::int64_t k = 1; k <= ceil_div(block.cols.size, 2); ++k)
        hn::Store(hn::Zero(d), d, out + k * ld - kVector);
      return pair_across(block, out, 1, ld);
    }
  }
  for (std::int64_t row = 0; row < block.rows.size; row += kVector) {
    for (std::int64_t k = 0; k < block.cols.size; k += kVector) {
      const Block part{block.dtype,
                       block.whole,
                       {block.rows.begin + row, std::min(kVector, block.rows.size - row)},
                       {block.cols.begin + k, std::min(kVector, block.cols.size - k)}};
      HWY_ALIGN Acc values[kVector * kVector];
      pack(part, Pairing::kNone, values, kVector);
      hn::Vec<Tag<Acc>> square[kVector];
      NEARHOP_UNROLL for (int i = 0; i < kVector; ++i) {
        square[i] = i < part.rows.size ? hn::Load(d, values + i * kVector) : hn::Zero(d);
      }
      transpose_square(d, square);
      NEARHOP_UNROLL for (int i = 0; i < kVector; ++i) {
        if (i < part.cols.size) hn::Store(square[i], d, out + (k + i) * ld + row);
      }
    }
  }
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
