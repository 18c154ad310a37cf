// Down a column, a lane sums a band of rows. Along a row, a lane group sums all of it.
#include <nearhop/engine/gpu/lanes.h>
#include <nearhop/engine/gpu/stored.h>
#include <nearhop/ops/epilogue/kernels.h>
#include <nearhop/ops/norm/kernels.h>

namespace nearhop::gpu {
namespace {

constexpr std::int64_t kBandRows = 32;

using Input = Typed<const void>;

// Terms come in pairs, and both are summed at once.
template <class T>
using Pair = Pack<T, 2>;

template <class T, class Terms>
struct SumBands {
  __device__ __forceinline__ void operator()(std::int64_t band, std::int64_t col) const {
    const std::int64_t end = std::min(rows, (band + 1) * kBandRows);
    Pair<T> total{};
#pragma unroll 4
    for (std::int64_t row = band * kBandRows; row < end; ++row) total = total + terms(row, col);
    sums[band * cols + col] = total;
  }

  Terms terms;
  std::int64_t rows;
  std::int64_t cols;
  Pair<T>* sums;
};

template <class T, class Terms>
Buffer<Pair<T>> column_sums(const Context& context, std::int64_t rows, std::int64_t cols,
                            const Terms& terms) {
  const std::int64_t bands = ceil_div(std::max<std::int64_t>(rows, 1), kBandRows);
  auto parts = context.scratch<Pair<T>>(bands * cols);
  for_each_cell(context, bands, cols, SumBands<T, Terms>{terms, rows, cols, parts.data()});
  if (bands == 1) return parts;
  auto sums = context.scratch<Pair<T>>(cols);
  sum_columns(context, dtype_of<T>(), bands, 2 * cols, {parts.data(), 2 * cols}, sums.data());
  return sums;
}

template <class T, class Terms>
__device__ __forceinline__ Pair<T> row_sums(const LaneGroup& group, std::int64_t row,
                                            std::int64_t cols, const Terms& terms) {
  Pair<T> total{};
  for (std::int64_t col = group.rank(); col < cols; col += group.size()) {
    total = total + terms(row, col);
  }
  return group.sum(total);
}

// The deviation and its square: from a centre for each column, or else from one for all.
template <class T>
struct Deviations {
  __device__ __forceinline__ Pair<T> operator()(std::int64_t row, std::int64_t col) const {
    const T deviation = load<1>(x.at(row, col))[0] - (centres != nullptr ? centres[col] : centre);
    return {{deviation, deviation * deviation}};
  }

  StoredMatrix<const T> x;
  const T* centres = nullptr;
  T centre = 0;
};

template <class T>
void column_moments(const Context& context, const MomentsArgs& args) {
  T* const mean = static_cast<T*>(args.mean);
  T* const variance = static_cast<T*>(args.variance);
  const RowSample sample(args);
  const auto sampled =
      column_sums<T>(context, sample.rows, args.cols, Deviations<T>{Input{sample.x, args.dtype}});
  const Pair<T>* const guess = sampled.data();
  const auto sample_rows = static_cast<T>(sample.rows);
  for_each(context, args.cols,
           [=] __device__(std::int64_t col) { mean[col] = guess[col][0] / sample_rows; });
  const std::int64_t rows = args.rows;
  const auto totals =
      column_sums<T>(context, rows, args.cols, Deviations<T>{Input{args.x, args.dtype}, mean});
  const Pair<T>* const sums = totals.data();
  for_each(context, args.cols, [=] __device__(std::int64_t col) {
    correct_moments<T>(mean[col], variance[col], rows, sums[col][0], sums[col][1]);
  });
}

template <class T>
struct RowMoments {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t rank) const {
    const LaneGroup group(lanes);
    T mean = row_sums<T>(group, row, args.cols, Deviations<T>{x})[0] / static_cast<T>(args.cols);
    const Pair<T> sums = row_sums<T>(group, row, args.cols, Deviations<T>{x, nullptr, mean});
    if (rank != 0) return;
    correct_moments<T>(mean, static_cast<T*>(args.variance)[row], args.cols, sums[0], sums[1]);
    static_cast<T*>(args.mean)[row] = mean;
  }

  MomentsArgs args;
  int lanes;
  StoredMatrix<const T> x = Input{args.x, args.dtype};
};

template <class T>
struct TrackMoments {
  __device__ __forceinline__ void operator()(std::int64_t col) const { args.update<T>(col); }
  TrackMomentsArgs args;
};

// Reads x with mean 0 and variance 1.
template <class T>
struct Standardized {
  __device__ __forceinline__ T at(const void* moment, std::int64_t row, std::int64_t col) const {
    return static_cast<const T*>(moment)[of.per == Per::kColumn ? col : row];
  }
  __device__ __forceinline__ T scale(std::int64_t row, std::int64_t col) const {
    return 1 / std::sqrt(at(of.variance, row, col) + static_cast<T>(of.eps));
  }
  __device__ __forceinline__ T weight(std::int64_t col) const {
    return of.weight != nullptr ? static_cast<const T*>(of.weight)[col] : 1;
  }
  __device__ __forceinline__ T operator()(std::int64_t row, std::int64_t col) const {
    return (load<1>(x.at(row, col))[0] - at(of.mean, row, col)) * scale(row, col);
  }
  // The result before any ReLU.
  __device__ __forceinline__ T affine(T standardized, std::int64_t col) const {
    return std::fma(standardized, weight(col),
                    of.bias != nullptr ? static_cast<const T*>(of.bias)[col] : T{0});
  }
  // `value`, but 0 where a ReLU would zero `result`.
  __device__ __forceinline__ T gated(T value, T result) const {
    return of.rectifies && result <= 0 ? 0 : value;
  }

  Standardization of;
  StoredMatrix<const T> x = Input{of.x, of.dtype};
};

template <class T>
struct Standardize {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t col) const {
    const T result = x.affine(x(row, col), col);
    store(out.at(row, col), x.gated(result, result));
  }

  Standardized<T> x;
  StoredMatrix<T> out;
};

// The gradient, or that of the standardized x, and its product with the standardized x.
template <class T>
struct GradTerms {
  __device__ __forceinline__ Pair<T> operator()(std::int64_t row, std::int64_t col) const {
    const T standardized = x(row, col);
    const T value = x.gated(load<1>(grad.at(row, col))[0], x.affine(standardized, col)) *
                    (is_weighted ? x.weight(col) : 1);
    return {{value, value * standardized}};
  }

  StoredMatrix<const T> grad;
  Standardized<T> x;
  bool is_weighted;
};

// Takes out of the gradient the parts that would only move the mean and the variance.
template <class T>
struct GradOfX {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t rank) const {
    const Standardized<T>& x = terms.x;
    const std::int64_t cols = x.of.cols;
    Pair<T> means{};
    if (x.of.per == Per::kRow) {
      means = row_sums<T>(LaneGroup(lanes), row, cols, terms) * (1 / static_cast<T>(cols));
    }
    for (std::int64_t col = rank; col < cols; col += lanes) {
      if (sums != nullptr) means = sums[col] * (x.weight(col) / static_cast<T>(x.of.rows));
      store(grad_x.at(row, col),
            std::fma(-x(row, col), means[1], terms(row, col)[0] - means[0]) * x.scale(row, col));
    }
  }

  GradTerms<T> terms;
  const Pair<T>* sums;  // of each column, if the moments are those of the columns of x
  StoredMatrix<T> grad_x;
  int lanes;
};

template <class T>
void grad_typed(const Context& context, const StandardizeGradArgs& args) {
  const Standardization& of = args.of;
  const Input grad{args.grad, of.dtype};
  const Typed<void> grad_x{args.grad_x, of.dtype};
  const auto totals = column_sums<T>(context, of.rows, of.cols, GradTerms<T>{grad, {of}, false});
  const Pair<T>* const sums = totals.data();
  T* const grad_bias = static_cast<T*>(args.grad_bias);
  T* const grad_weight = static_cast<T*>(args.grad_weight);
  for_each(context, of.cols, [=] __device__(std::int64_t col) {
    grad_bias[col] = sums[col][0];
    grad_weight[col] = sums[col][1];
  });
  const bool reads_sums = of.per == Per::kColumn && args.has_own_moments;
  const int lanes = lanes_for(of.cols);
  for_each_cell(context, of.rows, lanes,
                GradOfX<T>{{grad, {of}, true}, reads_sums ? sums : nullptr, grad_x, lanes});
}

}  // namespace

void moments(const Context& context, const MomentsArgs& args) {
  dispatch_float(accumulator_of(args.dtype), [&]<class T>() {
    if (args.per == Per::kColumn) return column_moments<T>(context, args);
    const int lanes = lanes_for(args.cols / 4);
    for_each_cell(context, args.rows, lanes, RowMoments<T>{args, lanes});
  });
}

void track_moments(const Context& context, const TrackMomentsArgs& args) {
  dispatch_float(args.dtype,
                 [&]<class T>() { for_each(context, args.cols, TrackMoments<T>{args}); });
}

void standardize(const Context& context, const StandardizeArgs& args) {
  dispatch_float(accumulator_of(args.of.dtype), [&]<class T>() {
    for_each_cell(context, args.of.rows, args.of.cols,
                  Standardize<T>{{args.of}, Typed<void>{args.out, args.of.dtype}});
  });
}

void standardize_grad(const Context& context, const StandardizeGradArgs& args) {
  dispatch_float(accumulator_of(args.of.dtype), [&]<class T>() { grad_typed<T>(context, args); });
}

}  // namespace nearhop::gpu
