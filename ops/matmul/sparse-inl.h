// Internal, compiled once per SIMD target: the product's inner loop for an `a` that is mostly
// zeros, as activations and their gradients are after ReLU and dropout.
//
// A panel of b stays in L1. For each row of a, a bit mask of its nonzeros says which rows of the
// panel to add. Zero times infinity is NaN, so a panel that is not all finite skips nothing.
#if defined(NEARHOP_OPS_MATMUL_SPARSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_MATMUL_SPARSE_INL_H
#undef NEARHOP_OPS_MATMUL_SPARSE_INL_H
#else
#define NEARHOP_OPS_MATMUL_SPARSE_INL_H
#endif

#include <nearhop/ops/matmul/blocks-inl.h>
#include <nearhop/ops/matmul/dots-inl.h>

#include <bit>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

inline constexpr std::int64_t kMaskBits = 64;
/// Enough independent sums to cover a multiply-add's latency.
inline constexpr int kMinSparseVectors = 8;
/// Wider panels leave no narrow one over at widths such as 100 and 200, but must fit in L1.
inline constexpr int kSparseVectors = HWY_TARGET == HWY_AVX2 ? 13 : kMinSparseVectors;

/// By its bits, since a pair of bfloat16 values may look like a subnormal number.
template <class D>
HWY_INLINE auto is_nonzero_slot(D /*d*/, hn::Vec<D> slots) {
  const hn::RebindToUnsigned<D> du;
  return hn::Not(hn::Eq(hn::ShiftLeft<1>(hn::BitCast(du, slots)), hn::Zero(du)));
}

/// Bit k of masks[i] says whether slot (i, k) of `a` is not zero.
template <class T>
HWY_NOINLINE void find_nonzeros(const RowsOfA<T> a, bool is_transposed, std::int64_t rows,
                                std::int64_t depth, std::uint64_t* masks) {
  const Tag<T> d;
  const hn::RebindToUnsigned<Tag<T>> du;
  using Lane = hn::TFromD<decltype(du)>;
  constexpr std::int64_t kVector = kLanes<Tag<T>>;
  if (!is_transposed) {
    for (std::int64_t i = 0; i < rows; ++i) {
      const T* const row = a.from(i).first;
      std::uint64_t mask = 0;
      each_vector<T>(depth, [&](std::int64_t k, std::int64_t count) HWY_ATTR NEARHOP_ALWAYS_INLINE {
        std::uint64_t bits = 0;
        hn::StoreMaskBits(du, is_nonzero_slot(d, load(d, row + k, count)),
                          reinterpret_cast<std::uint8_t*>(&bits));
        mask |= bits << k;
      });
      masks[i] = mask;
    }
    return;
  }
  std::fill_n(masks, rows, 0);
  // Each lane follows one row of op(a), and holds 32 bits of its mask at a time.
  for (std::int64_t first = 0; first < depth; first += 32) {
    for (std::int64_t i = 0; i < rows; i += kVector) {
      auto bits = hn::Zero(du);
      for (std::int64_t k = std::min(first + 32, depth) - 1; k >= first; --k) {
        const auto values = load(d, a.first + k * a.k_step + i, rows - i);
        bits = hn::Or(hn::ShiftLeft<1>(bits),
                      hn::IfThenElseZero(is_nonzero_slot(d, values), hn::Set(du, 1)));
      }
      HWY_ALIGN Lane lanes[kVector];
      hn::Store(bits, du, lanes);
      for (std::int64_t j = 0; j < std::min(kVector, rows - i); ++j) {
        masks[i + j] |= std::uint64_t{lanes[j]} << first;
      }
    }
  }
}

/// Zero times any other value is NaN.
template <int kVectors, class Dot, class T>
HWY_INLINE bool is_finite(const T* panel, std::int64_t slots) {
  const Tag<T> d;
  hn::Vec<Tag<T>> sum[kVectors];
  NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) sum[v] = hn::Zero(d);
  for (std::int64_t k = 0; k < slots; ++k) {
    NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v, panel += kLanes<Tag<T>>) {
      sum[v] = Dot::add(hn::Zero(d), hn::Load(d, panel), sum[v]);
    }
  }
  NEARHOP_UNROLL for (int v = 1; v < kVectors; ++v) sum[0] = hn::Add(sum[0], sum[v]);
  return hn::AllTrue(d, hn::Eq(sum[0], hn::Zero(d)));
}

/// Takes every row of a task through one panel of one step.
template <int kVectors, class Dot, class T>
HWY_NOINLINE void multiply_sparse_panel(const Blocks<T>& blocks, const Task<T>& task,
                                        std::int64_t step, Range panel, const RowsOfA<T> a,
                                        const T* b, const std::uint64_t* masks,
                                        Lookahead& lookahead) {
  const Tag<T> d;
  constexpr std::int64_t kVector = kLanes<Tag<T>>;
  constexpr std::int64_t kWidth = kVectors * kVector;
  constexpr std::int64_t kRowsPerWrite = 4;
  const Range rows = task.rows;
  const std::int64_t slots = blocks.slots(blocks.depth(step).size);
  const std::uint64_t always =
      is_finite<kVectors, Dot>(b, slots) ? 0 : ~std::uint64_t{0} >> (kMaskBits - slots);
  const bool is_first = step == task.steps.begin;
  const bool is_last = step + 1 == task.steps.begin + task.steps.size;

  T* c = task.c + panel.begin * rows.size;
  for (std::int64_t i = 0; i < rows.size; ++i, c += kWidth) {
    lookahead.burst();
    hn::Vec<Tag<T>> sum[kVectors];
    NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
      sum[v] = is_first ? hn::Zero(d) : hn::Load(d, c + v * kVector);
    }
    for (std::uint64_t mask = masks[i] | always; mask != 0; mask &= mask - 1) {
      const std::int64_t k = std::countr_zero(mask);
      const auto factor = hn::Set(d, a.first[i * a.row_step + k * a.k_step]);
      NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) {
        sum[v] = Dot::add(factor, hn::Load(d, b + k * kWidth + v * kVector), sum[v]);
      }
    }
    NEARHOP_UNROLL for (int v = 0; v < kVectors; ++v) hn::Store(sum[v], d, c + v * kVector);
    if (const std::int64_t before = i % kRowsPerWrite;
        is_last && (before + 1 == kRowsPerWrite || i + 1 == rows.size)) {
      blocks.write({rows.begin + i - before, task.cols.begin + panel.begin, before + 1, panel.size},
                   task.part, c - before * kWidth, kWidth);
    }
  }
}

template <class Dot, class T>
void multiply_sparse_step(const Blocks<T>& blocks, const Task<T>& task, std::int64_t step) {
  const Range depth = blocks.depth(step);
  const std::int64_t slots = blocks.slots(depth.size);
  const Axis panels = blocks.panels_of(task.cols);
  std::array<std::uint64_t, Blocks<T>::kMaxRows> masks;
  const RowsOfA<T> a = blocks.rows_of_a(task, task.rows, depth);
  find_nonzeros(a, blocks.args().trans_a, task.rows.size, slots, masks.data());
  const T* const b = blocks.packed_b(task, step);
  Lookahead lookahead = blocks.toward_next_step(task, step);
  if (!blocks.args().trans_a && step + 2 == task.steps.begin + task.steps.size &&
      blocks.has_packed_b()) {
    blocks.look_toward_epilogue(task.rows, task.cols, lookahead);
  }
  lookahead.spread_over(task.rows.size * panels.count());
  for (std::int64_t p = 0; p < panels.count(); ++p) {
    const Range panel = panels[p];
    with_constant<kSparseVectors>(ceil_div(panel.size, kLanes<Tag<T>>), [&]<int kVectors>() {
      multiply_sparse_panel<kVectors, Dot>(blocks, task, step, panel, a, b + panel.begin * slots,
                                           masks.data(), lookahead);
    });
  }
}

template <class T, class Dot>
void multiply_sparse(const Context& context, const MatmulArgs& args) {
  const Blocks<T> blocks(context, args,
                         {1, kMaskBits * (Dot::kHasPairs ? 2 : 1), kSparseVectors, Dot::kHasPairs});
  blocks.run([&](const Task<T>& task, std::int64_t step) {
    multiply_sparse_step<Dot>(blocks, task, step);
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
