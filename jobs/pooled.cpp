#include <nearhop/jobs/pooled.h>
#include <nearhop/models/precision.h>
#include <nearhop/ops/concat/concat.h>

#include <cmath>

namespace nearhop {
namespace {

std::vector<double> combined(const Ranks& ranks, const std::vector<double>& own,
                             AllReduce how = AllReduce::kSum) {
  return ranks.all_reduce(Tensor::of(own), how).to_vector<double>();
}

}  // namespace

ColumnMoments pooled_moments(const Ranks& ranks, ColumnMoments own) {
  if (ranks.size() == 1) return own;
  const std::size_t cols = own.mean.size();
  // Means are taken relative to one of them, so that equal ones cancel exactly.
  std::vector<double> origin(cols);
  for (std::size_t j = 0; j < cols; ++j) origin[j] = own.count[j] > 0 ? own.mean[j] : -HUGE_VAL;
  origin = combined(ranks, origin, AllReduce::kMax);
  std::vector<double> offsets(cols);
  for (std::size_t j = 0; j < cols; ++j) {
    if (own.count[j] == 0) continue;
    const double offset = own.mean[j] - origin[j];
    offsets[j] = own.count[j] * offset;
    own.squares[j] += offsets[j] * offset;
  }
  ColumnMoments all{combined(ranks, own.count), combined(ranks, offsets),
                    combined(ranks, own.squares)};
  for (std::size_t j = 0; j < cols; ++j) {
    if (all.count[j] == 0) continue;
    const double offset = all.mean[j] / all.count[j];
    all.squares[j] = std::max(all.squares[j] - all.mean[j] * offset, 0.0);
    all.mean[j] = origin[j] + offset;
  }
  return all;
}

FeatureStatistics pooled_statistics(const Ranks& ranks, const Features& own) {
  const FeatureStatistics here = feature_statistics(own);
  const auto entries = static_cast<double>(own.rows() * own.cols());
  const std::vector<double> all = combined(
      ranks, {std::round(here.density * entries), entries, here.is_nonnegative ? 0.0 : 1.0});
  return {all[0] / std::max(all[1], 1.0), all[2] == 0};
}

Scaler fit_pooled_scaler(const Ranks& ranks, const Features& own, Scaling scaling) {
  Scaler here = fit_scaler(own, scaling);
  if (scaling != Scaling::kColumns || ranks.size() == 1) return here;
  // A factor is the inverse of a column's deviation or, if it is sparse, of its largest value.
  const auto inverted = [](std::vector<double> values) {
    for (double& value : values) value = value > 0 ? 1 / value : 0;
    return values;
  };
  std::vector<double> spread = inverted(here.factor.to_vector<double>());
  if (own.is_sparse())
    return {scaling, {}, Tensor::of(inverted(combined(ranks, spread, AllReduce::kMax)))};

  const auto rows = static_cast<double>(own.rows());
  for (double& value : spread) value *= value * rows;
  const ColumnMoments all = pooled_moments(
      ranks, {std::vector(spread.size(), rows), here.shift.to_vector<double>(), spread});
  for (std::size_t j = 0; j < spread.size(); ++j)
    spread[j] = std::sqrt(all.squares[j] / std::max(all.count[j], 1.0));
  return {scaling, Tensor::of(all.mean), Tensor::of(inverted(spread))};
}

bool is_smaller_in_int8(const Ranks& ranks, const Features& own, const Scaler& scaler) {
  return ranks.all_reduce(bytes_saved_by_int8(own, scaler)) > 0;
}

Features quantize_pooled(const Ranks& ranks, const Features& own, const Scaler& scaler) {
  return quantize_features(
      own, scaler, [&](const Tensor& scale) { return ranks.all_reduce(scale, AllReduce::kMax); });
}

Tensor rows_on_first(const Ranks& ranks, const Tensor& own) {
  if (ranks.size() == 1) return own;
  std::vector<Tensor> all = ranks.gather(own);
  return ranks.is_first() ? concat(std::move(all), 0) : Tensor();
}

}  // namespace nearhop
