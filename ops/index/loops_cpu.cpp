#include <nearhop/ops/index/loops.h>
#include <nearhop/ops/rows/prefetch.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/index/loops_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/vector-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

using Whole = Tag<float>;
// Rows of up to this many columns have loops of their own.
constexpr int kFewCols = 3;
// The totals of a row of up to this many vectors stay in registers.
constexpr int kMostVectors = 8;

template <Reduce kReduce, class V>
HWY_INLINE V folded(V total, V x) {
  if constexpr (kReduce == Reduce::kSum) return hn::Add(total, x);
  const auto wins = kReduce == Reduce::kMax ? hn::Gt(x, total) : hn::Lt(x, total);
  return hn::IfThenElse(hn::Or(wins, hn::IsNaN(x)), x, total);
}

template <class Body>
HWY_INLINE void with_reducer(Reduce reduce, const Body& body) {
  if (reduce == Reduce::kMax) return body.template operator()<Reduce::kMax>();
  if (reduce == Reduce::kMin) return body.template operator()<Reduce::kMin>();
  body.template operator()<Reduce::kSum>();
}

// Calls body(d, col) on ever shorter vectors. None overlaps another or is masked, so a row that was
// just stored can be loaded again without a stall. kCols above kFewCols stands for any count.
template <int kCols, std::int64_t kWidth = kLanes<Whole>, class Body>
HWY_INLINE void each_piece(std::int64_t cols, const Body& body, std::int64_t col = 0) {
  if constexpr (kCols <= kFewCols) cols = kCols;
  if constexpr (kWidth == kLanes<Whole>) {
    for (; col + kWidth <= cols; col += kWidth) body(Whole(), col);
  } else if ((cols & kWidth) != 0) {
    body(hn::CappedTag<float, kWidth>(), col);
    col += kWidth;
  }
  if constexpr (kWidth > 1) each_piece<kCols, kWidth / 2>(cols, body, col);
}

template <Reduce kReduce, int kCols>
HWY_NOINLINE void fold_listed(std::int64_t count, const MutableRows total, const Rows x) {
  const auto fold = [&](float* to, const float* from) HWY_ATTR NEARHOP_ALWAYS_INLINE {
    each_piece<kCols>(x.cols, [&](auto d, std::int64_t col) HWY_ATTR NEARHOP_ALWAYS_INLINE {
      store(d, folded<kReduce>(load(d, to + col), load(d, from + col)), to + col);
    });
  };
  if (kCols <= kFewCols && x.is_dense() && total.matrix.ld == kCols) {
    float* const to = total.matrix.row<float>(0);
    const float* const from = x.matrix.row<float>(0);
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i) fold(to + total.index[i] * kCols, from + i * kCols);
    return;
  }
  const RowsAhead<float> total_ahead(total, count);
  const RowsAhead<float> x_ahead(x, count);
  for (std::int64_t i = 0; i < count; ++i) {
    total_ahead.fetch(i);
    x_ahead.fetch(i);
    fold(total.row<float>(i), x.row<float>(i));
  }
}

template <Reduce kReduce>
void fold_segments_by(const FoldSegmentsArgs& args);

// A long segment of narrow rows, as one of rows that are kNarrowCols times as wide. That leaves
// kNarrowCols rows, and fewer that did not fill a wide one, in `rest`. Returns their number.
template <Reduce kReduce>
HWY_NOINLINE std::int64_t shorten(const float* rows, std::int64_t count, std::int64_t cols,
                                  float* rest) {
  const std::int64_t wide = kNarrowCols * cols;
  const std::array<std::int64_t, 2> offsets{0, count / kNarrowCols};
  fold_segments_by<kReduce>({kReduce,
                             1,
                             offsets.data(),
                             {{rows, wide}, wide, DType::kFloat32},
                             {{rest, wide}, wide, DType::kFloat32}});
  std::copy(rows + offsets[1] * wide, rows + count * cols, rest + wide);
  return kNarrowCols + count % kNarrowCols;
}

// For rows of kVectors. The last vector may overlap the one before.
template <Reduce kReduce, int kVectors, class D>
HWY_NOINLINE void fold_in_registers(D d, const FoldSegmentsArgs args) {
  constexpr bool kIsNarrow = kLanes<D> < kLanes<Whole>;
  constexpr std::int64_t kLongSegment = 4 * kNarrowCols;
  const std::int64_t cols = args.x.cols;
  const std::int64_t last = cols - kLanes<D>;
  const auto at = [&](int k) { return k + 1 < kVectors || kLanes<D> == 1 ? k * kLanes<D> : last; };
  std::array<float, kIsNarrow ? 2 * kNarrowCols * kNarrowCols : 1> rest;
  for (std::int64_t s = 0; s < args.size; ++s) {
    std::int64_t count = args.offsets[s + 1] - args.offsets[s];
    const float* row = args.x.matrix.row<float>(args.offsets[s]);
    if (kIsNarrow && count >= kLongSegment) [[unlikely]] {
      count = shorten<kReduce>(row, count, cols, rest.data());
      row = rest.data();
    }
    std::array<hn::Vec<D>, kVectors> totals;
    const auto each = [&](const auto& body) HWY_ATTR NEARHOP_ALWAYS_INLINE {
      NEARHOP_UNROLL
      for (int k = 0; k < kVectors; ++k) body(totals[k], at(k));
    };
    each([&](auto& total, std::int64_t col) HWY_ATTR NEARHOP_ALWAYS_INLINE {
      total = count > 0 ? load(d, row + col) : hn::Zero(d);
    });
    for (std::int64_t i = 1; i < count; ++i) {
      row += args.x.matrix.ld;
      each([&](auto& total, std::int64_t col) HWY_ATTR NEARHOP_ALWAYS_INLINE {
        total = folded<kReduce>(total, load(d, row + col));
      });
    }
    if (kReduce == Reduce::kSum && args.divisors != nullptr && count > 0) {
      const auto divisor = hn::Set(d, static_cast<float>(args.divisors[s + 1] - args.divisors[s]));
      each([&](auto& total, std::int64_t /*col*/)
               HWY_ATTR NEARHOP_ALWAYS_INLINE { total = hn::Div(total, divisor); });
    }
    float* const out = args.out.matrix.row<float>(s);
    each([&](auto& total, std::int64_t col)
             HWY_ATTR NEARHOP_ALWAYS_INLINE { store(d, total, out + col); });
  }
}

// Wider rows are read from end to end, a few side by side, which the hardware's prefetcher can
// follow. Between such passes the totals wait in the result.
template <Reduce kReduce>
HWY_NOINLINE void fold_wide(const FoldSegmentsArgs args) {
  constexpr int kRowsAtOnce = 4;
  const std::int64_t cols = args.x.cols;
  const std::int64_t ld = args.x.matrix.ld;
  const auto each = [cols](const auto& body)
                        HWY_ATTR NEARHOP_ALWAYS_INLINE { each_piece<kFewCols + 1>(cols, body); };
  for (std::int64_t s = 0; s < args.size; ++s) {
    float* const out = args.out.matrix.row<float>(s);
    const std::int64_t end = args.offsets[s + 1];
    if (args.offsets[s] == end) {
      std::fill_n(out, cols, 0);
      continue;
    }
    const float* total = args.x.matrix.row<float>(args.offsets[s]);
    if (args.offsets[s] + 1 == end) std::copy_n(total, cols, out);
    for (std::int64_t i = args.offsets[s] + 1; i < end; i += kRowsAtOnce, total = out) {
      const float* const rows = args.x.matrix.row<float>(i);
      with_constant<kRowsAtOnce>(end - i, [&]<int kRows>() HWY_ATTR {
        each([total, rows, ld, out](auto d, std::int64_t col) HWY_ATTR NEARHOP_ALWAYS_INLINE {
          auto value = load(d, total + col);
          NEARHOP_UNROLL
          for (int k = 0; k < kRows; ++k) {
            if (kLanes<decltype(d)> == kLanes<Whole>) prefetch(rows + (k + kRows) * ld + col);
            value = folded<kReduce>(value, load(d, rows + k * ld + col));
          }
          store(d, value, out + col);
        });
      });
    }
    if (kReduce != Reduce::kSum || args.divisors == nullptr) continue;
    const auto divisor = static_cast<float>(args.divisors[s + 1] - args.divisors[s]);
    each([&](auto d, std::int64_t col) HWY_ATTR NEARHOP_ALWAYS_INLINE {
      store(d, hn::Div(load(d, out + col), hn::Set(d, divisor)), out + col);
    });
  }
}

template <Reduce kReduce>
void fold_segments_by(const FoldSegmentsArgs& args) {
  const std::int64_t cols = args.x.cols;
  const auto in_registers = [&]<class D>(D d) {
    constexpr int kMost = kLanes<D> == kLanes<Whole> ? kMostVectors : kNarrowCols / 4;
    with_constant<kMost>(ceil_div(cols, kLanes<D>),
                         [&]<int kVectors>() { fold_in_registers<kReduce, kVectors>(d, args); });
  };
  if (cols > kMostVectors * kLanes<Whole>) return fold_wide<kReduce>(args);
  if (cols >= kLanes<Whole>) return in_registers(Whole());
  if (cols > kFewCols) return in_registers(hn::CappedTag<float, 4>());
  if (cols > 0) in_registers(hn::CappedTag<float, 1>());
}

template <int kCols>
HWY_NOINLINE void spread_rows(const SpreadSegmentsArgs args) {
  const std::int64_t cols = kCols <= kFewCols ? kCols : args.out.cols;
  float* const out = args.out.matrix.row<float>(0);
  for (std::int64_t s = 0, i = args.begin; i < args.end; ++s) {
    const float* const from = args.values.matrix.row<float>(s);
    const std::int64_t end = std::min(args.offsets[s + 1], args.end);
    if constexpr (kCols == 1) {
      // The next segment overwrites what is stored past the end of this one.
      const auto value = hn::Set(Whole(), *from);
      for (; i < end; i += kLanes<Whole>) store(Whole(), value, out + i, args.end - i);
      i = end;
    }
    for (; i < end; ++i) {
      each_piece<kCols>(cols, [&](auto d, std::int64_t col) HWY_ATTR NEARHOP_ALWAYS_INLINE {
        store(d, load(d, from + col), out + i * cols + col);
      });
    }
  }
}

template <int kCols>
HWY_NOINLINE void claim_rows(const ClaimArgs args) {
  const RowsAhead<float> extreme_ahead(args.extreme, args.count);
  const RowsAhead<float> left_ahead(args.left, args.count);
  for (std::int64_t i = 0; i < args.count; ++i) {
    if constexpr (kCols > kFewCols) {
      extreme_ahead.fetch(i);
      left_ahead.fetch(i);
    }
    const std::int64_t row = args.x.index != nullptr ? args.x.index[i] : i;
    const std::int64_t group = args.left.index[i];
    const float* const x = args.x.matrix.row<float>(row);
    const float* const extreme = args.extreme.matrix.row<float>(group);
    float* const left = args.left.matrix.row<float>(group);
    float* const out = args.out.matrix.row<float>(row);
    each_piece<kCols>(args.x.cols, [&](auto d, std::int64_t col) HWY_ATTR NEARHOP_ALWAYS_INLINE {
      const auto value = load(d, x + col);
      const auto wins = hn::Or(hn::Eq(value, load(d, extreme + col)), hn::IsNaN(value));
      const auto grad = load(d, left + col);
      store(d, hn::IfThenElseZero(wins, grad), out + col);
      store(d, hn::IfThenZeroElse(wins, grad), left + col);
    });
  }
}

}  // namespace

void fold_rows_kernel(Reduce reduce, std::int64_t count, const MutableRows& total, const Rows& x) {
  with_reducer(reduce, [&]<Reduce kReduce>() {
    with_constant<kFewCols + 1>(x.cols,
                                [&]<int kCols>() { fold_listed<kReduce, kCols>(count, total, x); });
  });
}

void fold_segments_kernel(const FoldSegmentsArgs& args) {
  with_reducer(args.reduce, [&]<Reduce kReduce>() { fold_segments_by<kReduce>(args); });
}

void spread_kernel(const SpreadSegmentsArgs& args) {
  with_constant<kFewCols + 1>(args.out.cols, [&]<int kCols>() { spread_rows<kCols>(args); });
}

void claim_kernel(const ClaimArgs& args) {
  with_constant<kFewCols + 1>(args.x.cols, [&]<int kCols>() { claim_rows<kCols>(args); });
}

// These two gather the signs of differences, which the compiler vectorises for each target.
bool within_kernel(std::span<const std::int64_t> values, std::uint64_t low, std::uint64_t high) {
  std::uint64_t signs = 0;
  for (const std::uint64_t value : values) signs |= (value - low) | (high - value);
  return signs >> 63U == 0;
}

bool ascend_kernel(const std::int64_t* values, std::int64_t count) {
  std::uint64_t signs = count > 0 ? values[0] : 0;
  for (std::int64_t i = 1; i < count; ++i) {
    const auto value = static_cast<std::uint64_t>(values[i]);
    signs |= value | (value - values[i - 1]);
  }
  return signs >> 63U == 0;
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(fold_rows_kernel);
HWY_EXPORT(fold_segments_kernel);
HWY_EXPORT(spread_kernel);
HWY_EXPORT(claim_kernel);
HWY_EXPORT(within_kernel);
HWY_EXPORT(ascend_kernel);

void fold_rows(Reduce reduce, std::int64_t count, const MutableRows& total, const Rows& x) {
  HWY_DYNAMIC_DISPATCH(fold_rows_kernel)(reduce, count, total, x);
}

void fold_segments(const FoldSegmentsArgs& args) {
  HWY_DYNAMIC_DISPATCH(fold_segments_kernel)(args);
}

void spread_segments(const SpreadSegmentsArgs& args) { HWY_DYNAMIC_DISPATCH(spread_kernel)(args); }

void claim_gradients(const ClaimArgs& args) { HWY_DYNAMIC_DISPATCH(claim_kernel)(args); }

bool are_within(std::span<const std::int64_t> values, std::int64_t low, std::int64_t high) {
  return HWY_DYNAMIC_DISPATCH(within_kernel)(values, low, high);
}

bool ascend(std::span<const std::int64_t> values) {
  return HWY_DYNAMIC_DISPATCH(ascend_kernel)(values.data(), std::ssize(values));
}

}  // namespace nearhop::cpu
#endif
