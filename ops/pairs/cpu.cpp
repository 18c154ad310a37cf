// Each thread takes some of the columns of all pairs. So none waits for another, and their number
// changes no sum.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/pairs/kernels.h>
#include <nearhop/ops/rows/prefetch.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/pairs/cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/runs-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

template <class T>
void add_rows(const AddScaledRowsArgs args) {
  const Tag<T> d;
  const std::int64_t cols = args.x.cols;
  const RowsAhead<T> x_ahead(args.x, args.count);
  const RowsAhead<T> total_ahead(args.total, args.count);
  for (std::int64_t i = 0; i < args.count; ++i) {
    x_ahead.fetch(i);
    total_ahead.fetch(i);
    const T* const x = args.x.row<T>(i);
    T* const total = args.total.row<T>(i);
    const auto factor = hn::Set(d, static_cast<const T*>(args.factors)[i]);
    each_vector<T>(cols, [&](std::int64_t j, std::int64_t count) HWY_ATTR NEARHOP_ALWAYS_INLINE {
      const auto sum = hn::MulAdd(load(d, x + j, count), factor, load(d, total + j, count));
      store(d, sum, total + j, count);
    });
  }
}

// A masked store would stall the next load of its row.
template <class T, int kCols>
void add_short_rows(const AddScaledRowsArgs args) {
  for (std::int64_t i = 0; i < args.count; ++i) {
    const T* const x = args.x.row<T>(i);
    T* const total = args.total.row<T>(i);
    const T factor = static_cast<const T*>(args.factors)[i];
    for (int j = 0; j < kCols; ++j) total[j] += factor * x[j];
  }
}

}  // namespace

// `row_cols` is that of whole rows, so that how threads slice them changes no rounding.
void add_rows_kernel(const AddScaledRowsArgs& args, std::int64_t row_cols) {
  constexpr int kShortCols = 4;
  dispatch_float(args.dtype, [&]<class T>() {
    if (row_cols > kShortCols) return add_rows<T>(args);
    with_constant<kShortCols>(args.x.cols, [&]<int kCols>() { add_short_rows<T, kCols>(args); });
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(add_rows_kernel);

void add_scaled_rows(const AddScaledRowsArgs& args) {
  const std::int64_t cols = args.x.cols;
  if (args.count == 0 || cols == 0) return;
  // Threads fight over a cache line in which their slices meet, which only a wide one outweighs.
  const auto row_bytes = args.total.matrix.ld * static_cast<std::int64_t>(size_of(args.dtype));
  const std::int64_t least_cols = row_bytes % kCacheLine == 0 ? 32 : 128;
  const auto threads = std::clamp<std::int64_t>(args.count / grain_for(cols) / 3, 1, num_threads());
  const std::int64_t slice = round_up(ceil_div(cols, threads), least_cols);
  run_workers(ceil_div(cols, slice), [&](TaskQueue& queue) {
    while (const auto task = queue.next()) {
      const std::int64_t first = *task * slice;
      AddScaledRowsArgs part = args;
      part.x = args.x.columns(first, std::min(slice, cols - first));
      part.total = args.total.columns(first, part.x.cols);
      HWY_DYNAMIC_DISPATCH(add_rows_kernel)(part, cols);
    }
  });
}

}  // namespace nearhop::cpu
#endif
