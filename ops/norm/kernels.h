#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/ops/norm/norm.h>

namespace nearhop {

/// Checks x and the options, and makes their vectors contiguous.
void check_norm(std::string_view op, const Tensor& x, NormOptions& options);

/// What has a mean and a variance of its own.
enum class Per : std::uint8_t { kColumn, kRow };

// Matrices have the type `dtype`, which may have 16 bits. Vectors have its accumulator's type.

/// The variance is the biased one.
struct MomentsArgs {
  DType dtype;
  Per per;
  std::int64_t rows;
  std::int64_t cols;
  MatrixRef x;
  void* mean;
  void* variance;
};

/// Evenly spaced rows of a matrix. A column is summed relative to their mean, which is near enough
/// to its own that one pass gives the variance without cancellation.
struct RowSample {
  explicit RowSample(const MomentsArgs& args)
      : step(ceil_div(args.rows, 64)),
        rows(ceil_div(args.rows, step)),
        x{args.x.data, args.x.ld * step} {}

  std::int64_t step;
  std::int64_t rows;
  MatrixRef x;
};

/// `mean` arrives as a guess, and the sums are of the deviations from it and of their squares.
template <class T>
constexpr void correct_moments(T& mean, T& variance, std::int64_t count, double sum,
                               double squares) {
  const double error = sum / static_cast<double>(count);
  const double spread = squares / static_cast<double>(count) - error * error;
  mean += static_cast<T>(error);
  variance = static_cast<T>(spread < 0 ? 0 : spread);
}

/// Moves running statistics towards a batch's moments.
struct TrackMomentsArgs {
  template <class T>
  constexpr void update(std::int64_t j) const {
    const auto blend = [&](void* running, const void* batch, double factor) {
      T& value = static_cast<T*>(running)[j];
      value = static_cast<T>((1 - momentum) * value +
                             momentum * factor * static_cast<const T*>(batch)[j]);
    };
    blend(running_mean, mean, 1);
    blend(running_variance, variance, unbias);
    if (j == 0 && num_batches != nullptr) ++*num_batches;
  }

  DType dtype;
  std::int64_t cols;
  double momentum;
  double unbias;
  const void* mean;
  const void* variance;
  void* running_mean;
  void* running_variance;
  std::int64_t* num_batches;  // optional
};

/// (x - mean) / sqrt(variance + eps) * weight + bias, and perhaps a ReLU.
struct Standardization {
  DType dtype;
  Per per;
  std::int64_t rows;
  std::int64_t cols;
  MatrixRef x;
  const void* mean;
  const void* variance;
  const void* weight;  // optional
  const void* bias;    // optional
  double eps;
  bool rectifies;
};

struct StandardizeArgs {
  Standardization of;
  MutableMatrixRef out;  // may be x
};

struct StandardizeGradArgs {
  Standardization of;
  /// Whether the moments are those of x, and so move with it. Those of rows always are.
  bool has_own_moments;
  MatrixRef grad;
  MutableMatrixRef grad_x;  // may be grad
  void* grad_weight;
  void* grad_bias;
};

namespace cpu {
void moments(const Context& context, const MomentsArgs& args);
void track_moments(const Context& context, const TrackMomentsArgs& args);
void standardize(const Context& context, const StandardizeArgs& args);
void standardize_grad(const Context& context, const StandardizeGradArgs& args);
}  // namespace cpu

namespace gpu {
void moments(const Context& context, const MomentsArgs& args);
void track_moments(const Context& context, const TrackMomentsArgs& args);
void standardize(const Context& context, const StandardizeArgs& args);
void standardize_grad(const Context& context, const StandardizeGradArgs& args);
}  // namespace gpu

}  // namespace nearhop
