// Internal, compiled once per SIMD target: the dense product's inner loop, six rows by a few
// vectors of columns, held in registers.
#if defined(NEARHOP_OPS_MATMUL_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_MATMUL_TILE_INL_H
#undef NEARHOP_OPS_MATMUL_TILE_INL_H
#else
#define NEARHOP_OPS_MATMUL_TILE_INL_H
#endif

#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kVectorRegisters / 8;

/// Prefetches the operands of later tiles a few lines at a time, so that memory is busy while the
/// multipliers are. In a GNN one operand is tall, and is read from memory exactly once.
class Lookahead {
 public:
  static constexpr std::int64_t kStepsPerBurst = 16;

  /// Adds a rectangle to those to be fetched. There is room for two.
  template <class T>
  void add(const T* first, std::int64_t rows, std::int64_t cols, std::int64_t ld) {
    if (rows <= 0 || cols <= 0) return;
    constexpr std::int64_t kItem = sizeof(T);
    if (cols == ld) cols *= std::exchange(rows, 1);
    regions_[count_++] = {reinterpret_cast<const char*>(first), rows, cols * kItem, ld * kItem};
    lines_ += rows * ceil_div(cols * kItem, kCacheLine);
  }

  /// Paces the fetching to end after this many tiles of this depth.
  void spread_over(std::int64_t tiles, std::int64_t depth) {
    per_burst_ = ceil_div(lines_, std::max(tiles * ceil_div(depth, kStepsPerBurst), 1L));
  }

  HWY_INLINE void burst() {
    if (count_ == 0) return;
    Region& region = regions_[count_ - 1];
    const std::int64_t end = std::min(offset_ + per_burst_ * kCacheLine, region.bytes);
    std::int64_t offset = offset_;
    for (; offset < end; offset += kCacheLine) __builtin_prefetch(region.row + offset, 0, 2);
    offset_ = offset;
    if (offset < region.bytes) return;
    offset_ = 0;
    if (--region.rows > 0) {
      region.row += region.stride;
    } else {
      --count_;
    }
  }

 private:
  struct Region {
    const char* row;
    std::int64_t rows;
    std::int64_t bytes;
    std::int64_t stride;
  };

  std::array<Region, 2> regions_{};
  int count_ = 0;
  std::int64_t lines_ = 0;
  std::int64_t per_burst_ = 0;
  std::int64_t offset_ = 0;
};

/// Up to six rows of op(a): element (i, k) is first[i * row_step + k * k_step].
template <class T>
struct TileRows {
  const T* first;
  std::int64_t count;
  std::int64_t row_step;
  std::int64_t k_step;
};

/// c = (or +=) a b. Each row of `b` has kVectors whole vectors, and the tile `c` has no gaps.
template <int kVectors, class T>
HWY_NOINLINE void multiply_tile(const TileRows<T>& a, const Accumulator<T>* HWY_RESTRICT b,
                                std::int64_t b_ld, std::int64_t depth,
                                Accumulator<T>* HWY_RESTRICT c, bool accumulates,
                                Lookahead& lookahead) {
  const Tag<T> d;
  constexpr std::int64_t kVector = kLanes<Tag<T>>;
  const T* row[kTileRows];
  hn::Vec<Tag<T>> sum[kTileRows][kVectors];
  NEARHOP_UNROLL for (int i = 0; i < kTileRows; ++i) {
    // Missing rows repeat the last one. That is cheaper than a loop for each count.
    row[i] = a.first + std::min<std::int64_t>(i, a.count - 1) * a.row_step;
    NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
      sum[i][v] = accumulates ? hn::Load(d, c + (i * kVectors + v) * kVector) : hn::Zero(d);
    }
  }
  const std::int64_t k_step = a.k_step;
  std::int64_t at = 0;
  const auto step = [&]() HWY_ATTR NEARHOP_ALWAYS_INLINE {
    hn::Vec<Tag<T>> column[kVectors];
    NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) column[v] = load(d, b + v * kVector);
    NEARHOP_UNROLL for (int i = 0; i < kTileRows; ++i) {
      const auto factor = hn::Set(d, static_cast<Accumulator<T>>(row[i][at]));
      NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
        sum[i][v] = hn::MulAdd(factor, column[v], sum[i][v]);
      }
    }
    b += b_ld;
    at += k_step;
  };
  for (; depth >= Lookahead::kStepsPerBurst; depth -= Lookahead::kStepsPerBurst) {
    lookahead.burst();
#pragma GCC unroll 4
    for (int k = 0; k < Lookahead::kStepsPerBurst; ++k) step();
  }
  if (depth > 0) lookahead.burst();
  for (; depth > 0; --depth) step();
  NEARHOP_UNROLL for (int i = 0; i < kTileRows; ++i) {
    NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
      hn::Store(sum[i][v], d, c + (i * kVectors + v) * kVector);
    }
  }
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
