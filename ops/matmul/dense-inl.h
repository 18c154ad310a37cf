// Internal, compiled once per SIMD target: the dense product's inner loop, six rows by a few
// vectors of columns, held in registers. Tall operands of the sums' type are read where they lie.
#if defined(NEARHOP_OPS_MATMUL_DENSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_MATMUL_DENSE_INL_H
#undef NEARHOP_OPS_MATMUL_DENSE_INL_H
#else
#define NEARHOP_OPS_MATMUL_DENSE_INL_H
#endif

#include <nearhop/ops/matmul/blocks-inl.h>
#include <nearhop/ops/matmul/dots-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kVectorRegisters / 8;
inline constexpr std::int64_t kStepsPerBurst = 16;

/// c = (or +=) a b, for up to six rows. Each row of `b` has kVectors whole vectors, and the tile
/// `c` has no gaps.
template <int kVectors, class Dot, class T>
HWY_NOINLINE void multiply_tile(const RowsOfA<T>& a, std::int64_t rows, const T* HWY_RESTRICT b,
                                std::int64_t b_ld, std::int64_t depth, T* HWY_RESTRICT c,
                                bool accumulates, Lookahead& lookahead) {
  const Tag<T> d;
  constexpr std::int64_t kVector = kLanes<Tag<T>>;
  const T* row[kTileRows];
  hn::Vec<Tag<T>> sum[kTileRows][kVectors];
  NEARHOP_UNROLL for (int i = 0; i < kTileRows; ++i) {
    // Missing rows repeat the last one. That is cheaper than a loop for each count.
    row[i] = a.first + std::min<std::int64_t>(i, rows - 1) * a.row_step;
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
      const auto factor = hn::Set(d, row[i][at]);
      NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
        sum[i][v] = Dot::add(factor, column[v], sum[i][v]);
      }
    }
    b += b_ld;
    at += k_step;
  };
  for (; depth >= kStepsPerBurst; depth -= kStepsPerBurst) {
    lookahead.burst();
#pragma GCC unroll 4
    for (int k = 0; k < kStepsPerBurst; ++k) step();
  }
  if (depth > 0) lookahead.burst();
  for (; depth > 0; --depth) step();
  NEARHOP_UNROLL for (int i = 0; i < kTileRows; ++i) {
    NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
      hn::Store(sum[i][v], d, c + (i * kVectors + v) * kVector);
    }
  }
}

template <class Dot, class T>
void multiply_dense_step(const Blocks<T>& blocks, const Task<T>& task, std::int64_t step) {
  constexpr std::int64_t kVector = kLanes<Tag<T>>;
  const MatmulArgs& args = blocks.args();
  const Range depth = blocks.depth(step);
  const std::int64_t slots = blocks.slots(depth.size);
  const Axis panels = blocks.panels_of(task.cols);
  const Axis bands{task.rows.size, kTileRows};
  const std::int64_t bursts_per_band = panels.count() * ceil_div(slots, kStepsPerBurst);

  // A block that only this task reads does not repay packing, unless it needs the padding.
  const bool is_packed = !blocks.reads_in_place() || blocks.has_packed_b() || args.trans_b ||
                         task.cols.size % kVector != 0;
  const T* const b =
      is_packed ? blocks.packed_b(task, step) : args.b.row<T>(depth.begin) + task.cols.begin;
  // A band of a transposed `a` is too narrow to be converted by itself.
  const auto all_bands = args.trans_a ? blocks.rows_of_a(task, task.rows, depth) : RowsOfA<T>{};

  Lookahead lookahead = blocks.toward_next_step(task, step);
  lookahead.spread_over(bands.count() * bursts_per_band);
  for (std::int64_t band = 0; band < bands.count(); ++band) {
    const std::int64_t row = task.rows.begin + bands[band].begin;
    const std::int64_t count = bands[band].size;
    const RowsOfA<T> a = args.trans_a ? all_bands.from(bands[band].begin)
                                      : blocks.rows_of_a(task, {row, count}, depth);
    if (const Range next{row + count, std::min<std::int64_t>(kTileRows, args.m - row - count)};
        !args.trans_a && next.size > 0) {
      lookahead = {};
      lookahead.add(blocks.block_of_a(next, depth));
      blocks.look_toward_epilogue(next, task.cols, lookahead);
      lookahead.spread_over(bursts_per_band);
    }
    // Sums that are finished in one step can all pass through the same cache lines.
    T* const sums =
        task.c + (task.steps.size == 1 ? 0 : bands[band].begin) * round_up(task.cols.size, kVector);
    for (std::int64_t p = 0; p < panels.count(); ++p) {
      const Range panel = panels[p];
      const std::int64_t ld = round_up(panel.size, kVector);
      T* const c = sums + panel.begin * kTileRows;
      with_constant<kTileVectors>(ld / kVector, [&]<int kVectors>() {
        multiply_tile<kVectors, Dot>(a, count, b + panel.begin * (is_packed ? slots : 1),
                                     is_packed ? ld : args.b.ld, slots, c, step > task.steps.begin,
                                     lookahead);
      });
      if (step + 1 == task.steps.begin + task.steps.size) {
        blocks.write({row, task.cols.begin + panel.begin, count, panel.size}, task.part, c, ld);
      }
    }
  }
}

template <class T, class Dot = SingleProduct>
void multiply_dense(const Context& context, const MatmulArgs& args) {
  const std::int64_t max_slots = args.trans_a ? 128 : 384;
  const Blocks<T> blocks(
      context, args,
      {kTileRows, max_slots * (Dot::kHasPairs ? 2 : 1), kTileVectors, Dot::kHasPairs});
  blocks.run([&](const Task<T>& task, std::int64_t step) {
    multiply_dense_step<Dot>(blocks, task, step);
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
