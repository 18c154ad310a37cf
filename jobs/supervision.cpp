#include <nearhop/datasets/dataset.h>
#include <nearhop/jobs/pooled.h>
#include <nearhop/jobs/supervision.h>
#include <nearhop/jobs/tasks.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/loss/classification.h>
#include <nearhop/ops/loss/pointwise.h>
#include <nearhop/ops/metrics/class_counts.h>

#include <cmath>

namespace nearhop {
namespace {

// A small set may well hold one class only, and then has no ROC curve.
std::optional<double> auc_if_defined(const Tensor& scores, const Tensor& targets) {
  const std::vector<float> target = targets.to_vector<float>();
  const std::int64_t width = targets.cols();
  std::vector<bool> has_zero(width);
  std::vector<bool> has_one(width);
  for (std::int64_t i = 0; i < std::ssize(target); ++i) {
    if (target[i] == 0) has_zero[i % width] = true;
    if (target[i] == 1) has_one[i % width] = true;
    if (has_zero[i % width] && has_one[i % width]) return roc_auc(scores, targets);
  }
  return {};
}

std::optional<double> score_classes(Metric metric, const Tensor& logits, const Tensor& y,
                                    const Ranks& ranks) {
  if (metric == Metric::kMacroF1)
    return f1_of_counts(ranks.all_reduce(count_classes(logits, y)), Average::kMacro);
  if (logits.cols() != 2) return {};
  const Tensor margins = rows_on_first(ranks, sub(logits.narrow(1, 1, 1), logits.narrow(1, 0, 1)));
  const Tensor labels = rows_on_first(ranks, y);
  return ranks.is_first() ? auc_if_defined(margins, labels) : std::nullopt;
}

std::optional<double> score_labels(Metric metric, const Tensor& own_logits, const Tensor& own_y,
                                   const Ranks& ranks) {
  const Tensor logits = rows_on_first(ranks, own_logits);
  const Tensor y = rows_on_first(ranks, own_y);
  if (!ranks.is_first()) return {};
  if (metric == Metric::kAuc) return auc_if_defined(logits, y);
  return multilabel_f1_score(logits, y,
                             metric == Metric::kMicroF1 ? Average::kMicro : Average::kMacro);
}

// The mean over the values of all ranks, from each one's own, which is not asked of one without
// any.
double pooled_mean(const Ranks& ranks, std::int64_t values, const std::function<double()>& mean) {
  if (ranks.size() == 1) return mean();
  const auto count = static_cast<double>(values);
  const Tensor totals =
      ranks.all_reduce(Tensor::of<double>({values > 0 ? count * mean() : 0, count}));
  return totals.data<double>()[0] / std::max(totals.data<double>()[1], 1.0);
}

// Shifts cancel in an error, so only the scale is undone.
Tensor times_columns(const Tensor& x, const std::vector<double>& factors) {
  if (factors.empty()) return x;
  std::vector<double> values = x.to_vector<double>();
  for (std::size_t i = 0; i < values.size(); ++i) values[i] *= factors[i % factors.size()];
  return Tensor::of(values, x.shape());
}

}  // namespace

std::vector<Metric> metrics_for(TargetKind kind) {
  using enum Metric;
  if (kind == TargetKind::kClasses) return {kAccuracy, kMacroF1, kAuc, kLoss};
  if (kind == TargetKind::kMultiLabel) return {kAuc, kMicroF1, kMacroF1, kLoss};
  return {kRmse, kMae, kLoss};
}

Tensor Supervision::loss(const Tensor& outputs, const Tensor& y, const Tensor& mask) const {
  if (kind == TargetKind::kClasses) return cross_entropy(outputs, y, mask);
  if (kind == TargetKind::kMultiLabel) return binary_cross_entropy_with_logits(outputs, y, mask);
  return mse_loss(outputs, y, mask);
}

std::int64_t Supervision::num_values(const Tensor& y) const {
  if (kind == TargetKind::kClasses) return y.rows();
  return std::ranges::count_if(y.to_vector<float>(),
                               [](float value) { return !std::isnan(value); });
}

Scores Supervision::score(const Tensor& outputs, const Tensor& y, std::span<const Metric> wanted,
                          const Ranks& ranks) const {
  const std::int64_t values = num_values(y);
  Scores scores;
  for (const Metric metric : wanted) {
    if (metric == Metric::kLoss) {
      scores.loss = pooled_mean(ranks, values, [&] { return loss(outputs, y).item(); });
    } else if (metric == Metric::kAccuracy) {
      // From a whole number of rows, so that equal accuracies are equal on any ranks, and tie.
      const double right =
          values > 0 ? std::round(accuracy(outputs, y) * static_cast<double>(values)) : 0;
      scores.accuracy = ranks.all_reduce(right) / static_cast<double>(ranks.all_reduce(values));
    } else if (kind == TargetKind::kClasses) {
      scores[metric] = score_classes(metric, outputs, y, ranks);
    } else if (kind == TargetKind::kMultiLabel) {
      scores[metric] = score_labels(metric, outputs, y, ranks);
    } else {
      const auto error = metric == Metric::kMae ? mean_absolute_error : root_mean_squared_error;
      const double power = metric == Metric::kMae || ranks.size() == 1 ? 1 : 2;
      const double mean = pooled_mean(ranks, values, [&] {
        return std::pow(error(times_columns(outputs, target_std), times_columns(y, target_std), {}),
                        power);
      });
      scores[metric] = std::pow(mean, 1 / power);
    }
  }
  return scores;
}

Standardized standardize_targets(const Tensor& y, const Tensor& mask, const Ranks& ranks) {
  const std::int64_t width = y.cols();
  const std::vector<std::int64_t> rows = selected_rows(mask);
  std::vector<double> values = y.to_vector<double>();
  ColumnMoments own;
  for (std::int64_t column = 0; column < width; ++column) {
    double& count = own.count.emplace_back();
    double& mean = own.mean.emplace_back();
    double& squares = own.squares.emplace_back();
    for (const std::int64_t row : rows) {
      const double value = values[row * width + column];
      if (std::isnan(value)) continue;
      const double deviation = value - mean;
      mean += deviation / ++count;
      squares += deviation * (value - mean);
    }
  }
  const auto [count, mean, squares] = pooled_moments(ranks, std::move(own));
  Standardized result{{}, mean, {}};
  for (std::int64_t column = 0; column < width; ++column)
    result.std.push_back(squares[column] > 0 ? std::sqrt(squares[column] / count[column]) : 1);
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = (values[i] - result.mean[i % width]) / result.std[i % width];
  result.y = Tensor::of(values, y.shape()).to(y.dtype()).to(y.device());
  return result;
}

}  // namespace nearhop
