#include <nearhop/ops/norm/kernels.h>
#include <nearhop/ops/simd/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/norm/moments_cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/norm/sums-inl.h>
#include <nearhop/ops/simd/lane_sums-inl.h>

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

// A vector's worth of rows at a time, so that their lanes are added up together.
template <class Stored, class T = Accumulator<Stored>>
void row_moments(const MomentsArgs args, std::int64_t begin, std::int64_t end) {
  const Tag<T> d;
  constexpr std::int64_t kVector = kLanes<Tag<T>>;
  const auto cols = hn::Set(d, static_cast<T>(args.cols));
  HWY_ALIGN T values[kVector * kVector] = {};
  HWY_ALIGN T products[kVector * kVector] = {};
  HWY_ALIGN T centres[kVector];
  for (; begin < end; begin += kVector) {
    const std::int64_t rows = std::min(kVector, end - begin);
    auto mean = hn::Zero(d);
    auto spread = hn::Zero(d);
    // The second pass corrects the mean of the first, as correct_moments() does.
    for (int pass = 0; pass < 2; ++pass) {
      hn::Store(mean, d, centres);
      for (std::int64_t i = 0; i < rows; ++i) {
        const Deviations<Stored, Per::kRow> deviations{args.x, centres + i};
        const LaneSums<T> sums = lane_sums<T>(begin + i, args.cols, deviations);
        hn::Store(sums.values, d, values + i * kVector);
        hn::Store(sums.products, d, products + i * kVector);
      }
      const auto error = hn::Div(sums_of_groups<kVector>(d, values), cols);
      mean = hn::Add(mean, error);
      if (pass == 0) continue;
      spread = hn::NegMulAdd(error, error, hn::Div(sums_of_groups<kVector>(d, products), cols));
    }
    store(d, mean, static_cast<T*>(args.mean) + begin, rows);
    store(d, hn::IfThenZeroElse(hn::Lt(spread, hn::Zero(d)), spread),
          static_cast<T*>(args.variance) + begin, rows);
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
