#include <nearhop/engine/check.h>
#include <nearhop/engine/op.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/scaling.h>

#include <cmath>

namespace nearhop {
namespace {

double inverse_or_zero(double value) { return value > 0 ? 1 / value : 0; }

// Without a factor, each row is divided by the sum of its absolute values.
class ScaleFeatures final : public Op {
 public:
  enum : std::uint8_t { kValues, kShift, kFactor };

  explicit ScaleFeatures(const Features& x) {
    if (x.is_sparse()) pattern_ = x.pattern().shared_structure();
  }

  std::string_view name() const override { return "scale_features"; }
  OpTraits traits() const override {
    return {.by_rows = pattern_ != nullptr ? Positions{} : Positions{kValues}};
  }
  std::vector<TensorSpec> infer(Inputs in) const override { return {in[kValues].spec()}; }

  void run_cpu(const Context& /*context*/, Inputs in, Outputs out) const override {
    dispatch_float(out[0].dtype(), [&]<class T>() { scale<T>(in, out[0]); });
  }

 private:
  template <class T>
  void scale(Inputs in, Tensor& out) const {
    const MatrixRef from = in[kValues].matrix();
    const MutableMatrixRef to = out.mutable_matrix();
    const auto* const shift = in[kShift].data<double>();
    const auto* const factor = in[kFactor].data<double>();
    const auto scale_row = [&](std::int64_t first, std::int64_t count, const NodeId* columns) {
      const T* const x = from.row<T>(first);
      T* const y = to.row<T>(first);
      if (factor == nullptr) {
        double total = 0;
        for (std::int64_t i = 0; i < count; ++i) total += std::abs(x[i]);
        const double inverse = inverse_or_zero(total);
        for (std::int64_t i = 0; i < count; ++i) y[i] = static_cast<T>(x[i] * inverse);
        return;
      }
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t j = columns != nullptr ? columns[i] : i;
        y[i] = static_cast<T>((x[i] - (shift != nullptr ? shift[j] : 0)) * factor[j]);
      }
    };
    if (pattern_ == nullptr) {
      const std::int64_t cols = out.cols();
      parallel_each(out.rows(), cols, [&](std::int64_t row) { scale_row(row, cols, nullptr); });
      return;
    }
    const CsrView csr(*pattern_);
    parallel_each(csr.num_dst, csr.typical_degree(), [&](std::int64_t row) {
      scale_row(csr.offsets[row], csr.degree(row), csr.row(row).data());
    });
  }

  std::shared_ptr<const Structure> pattern_;
};

template <class T>
Scaler fit_sparse_columns(const CsrView& csr, const T* values) {
  std::vector<double> largest(csr.num_src);
  for (std::int64_t e = 0; e < csr.num_edges; ++e) {
    largest[csr.src[e]] = std::max<double>(largest[csr.src[e]], std::abs(values[e]));
  }
  std::ranges::transform(largest, largest.begin(), inverse_or_zero);
  return {.scaling = Scaling::kColumns, .factor = Tensor::of(largest)};
}

template <class T>
Scaler fit_dense_columns(const Tensor& x) {
  const std::int64_t rows = x.rows();
  const std::int64_t cols = x.cols();
  const MatrixRef values = x.matrix();
  // Sums of differences from the first row lose nothing to a large offset, such as a timestamp's.
  std::vector<double> shift(cols);
  if (rows > 0) std::copy_n(values.row<T>(0), cols, shift.begin());
  std::vector<double> sums(cols);
  std::vector<double> squares(cols);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t j = 0; j < cols; ++j) {
      const double difference = values.row<T>(row)[j] - shift[j];
      sums[j] += difference;
      squares[j] += difference * difference;
    }
  }
  const auto count = static_cast<double>(std::max<std::int64_t>(rows, 1));
  std::vector<double> factor(cols);
  for (std::int64_t j = 0; j < cols; ++j) {
    const double mean = sums[j] / count;
    shift[j] += mean;
    factor[j] = inverse_or_zero(std::sqrt(std::max(squares[j] / count - mean * mean, 0.0)));
  }
  return {Scaling::kColumns, Tensor::of(shift), Tensor::of(factor)};
}

}  // namespace

Scaling parse_scaling(std::string_view name) {
  return parse_enum<Scaling>("scaling", kScalingNames, name);
}

std::string_view name_of(Scaling scaling) {
  return kScalingNames.at(static_cast<std::size_t>(scaling));
}

Features Scaler::operator()(const Features& x) const {
  if (scaling == Scaling::kNone) return x;
  constexpr std::string_view kWhere = "scale_features";
  require(!x.is_quantized(), kWhere,
          "features must be scaled before they are quantised; give those to a model's on_scaled()");
  require_real(kWhere, "x", x.values());
  if (is_half(x.dtype())) return (*this)(x.to(DType::kFloat32)).to(x.dtype());
  if (const Device device = x.values().device(); !device.is_cpu()) {
    const Features scaled = (*this)(x.to(Device{}));
    return scaled.is_sparse() ? x.with_values(scaled.values().to(device)) : scaled.to(device);
  }
  if (scaling == Scaling::kRows) {
    return x.with_values(call(ScaleFeatures(x), x.values().detach(), Tensor(), Tensor()));
  }
  require_float(kWhere, "factor", factor);
  require(x.cols() == factor.numel(), kWhere, "x must have {} columns, found shape [{}, {}]",
          factor.numel(), x.rows(), x.cols());
  const TensorSpec per_column{{x.cols()}, DType::kFloat64};
  require_spec(kWhere, "factor", factor, per_column);
  if (shift.defined()) require_spec(kWhere, "shift", shift, per_column);
  const Features input = shift.defined() ? Features(x.to_dense()) : x;
  return input.with_values(call(ScaleFeatures(input), input.values().detach(),
                                shift.defined() ? shift.contiguous() : shift, factor.contiguous()));
}

Scaler fit_scaler(const Features& x, Scaling scaling) {
  if (scaling != Scaling::kColumns) return {scaling};
  require_float("scale_features", "x", x.values());
  const Features here = x.to(Device{});
  return dispatch_float(x.dtype(), [&]<class T>() {
    return here.is_sparse()
               ? fit_sparse_columns(CsrView(here.pattern().structure()), here.values().data<T>())
               : fit_dense_columns<T>(here.values());
  });
}

Features scale_features(const Features& x, Scaling scaling) { return fit_scaler(x, scaling)(x); }

}  // namespace nearhop
