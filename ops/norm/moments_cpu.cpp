#include <nearhop/ops/norm/kernels.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/norm/moments_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/norm/sums-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

// From a centre for each column, or from one for all.
template <class Stored, Per kPer>
struct Deviations {
  using T = Accumulator<Stored>;

  HWY_INLINE Terms<T> operator()(std::int64_t row, std::int64_t j, std::int64_t count) const {
    const Tag<T> d;
    const auto from = kPer == Per::kColumn ? load(d, centre + j, count) : hn::Set(d, *centre);
    const auto deviation = hn::Sub(load(d, x.row<Stored>(row) + j, count), from);
    return {deviation, deviation};
  }

  MatrixRef x;
  const T* centre;
};

template <class Stored, class T = Accumulator<Stored>>
void column_moments(const Context& context, const MomentsArgs& args) {
  using FromMean = Deviations<Stored, Per::kColumn>;
  T* const mean = static_cast<T*>(args.mean);
  std::fill_n(mean, args.cols, T{0});
  const RowSample sample(args);
  const auto guess = column_sums<T>(context, sample.rows, args.cols, FromMean{sample.x, mean});
  for (std::int64_t j = 0; j < args.cols; ++j) {
    mean[j] = static_cast<T>(guess[j].values / static_cast<double>(sample.rows));
  }
  const auto sums = column_sums<T>(context, args.rows, args.cols, FromMean{args.x, mean});
  for (std::int64_t j = 0; j < args.cols; ++j) {
    correct_moments<T>(mean[j], static_cast<T*>(args.variance)[j], args.rows, sums[j].values,
                       sums[j].products);
  }
}

template <class Stored, class T = Accumulator<Stored>>
void row_moments(const MomentsArgs& args, std::int64_t begin, std::int64_t end) {
  for (std::int64_t row = begin; row < end; ++row) {
    T mean = 0;
    const Deviations<Stored, Per::kRow> from_mean{args.x, &mean};
    mean =
        static_cast<T>(row_sums<T>(row, args.cols, from_mean).values) / static_cast<T>(args.cols);
    const Sums sums = row_sums<T>(row, args.cols, from_mean);
    correct_moments<T>(mean, static_cast<T*>(args.variance)[row], args.cols, sums.values,
                       sums.products);
    static_cast<T*>(args.mean)[row] = mean;
  }
}

}  // namespace

void moments_kernel(const Context& context, const MomentsArgs& args) {
  dispatch_real(args.dtype, [&]<class T>() {
    if (args.per == Per::kColumn) return column_moments<T>(context, args);
    parallel_for(args.rows, grain_for(args.cols),
                 [&](std::int64_t begin, std::int64_t end) { row_moments<T>(args, begin, end); });
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(moments_kernel);

void moments(const Context& context, const MomentsArgs& args) {
  HWY_DYNAMIC_DISPATCH(moments_kernel)(context, args);
}

void track_moments(const Context& /*context*/, const TrackMomentsArgs& args) {
  dispatch_float(args.dtype, [&]<class T>() {
    for (std::int64_t j = 0; j < args.cols; ++j) args.update<T>(j);
  });
}

}  // namespace nearhop::cpu
#endif
