#include <nearhop/engine/check.h>
#include <nearhop/ops/loss/classification.h>
#include <nearhop/ops/loss/targets.h>
#include <nearhop/ops/metrics/class_counts.h>
#include <nearhop/ops/metrics/counting.h>
#include <nearhop/ops/metrics/metrics.h>

#include <array>

namespace nearhop {
namespace {

Tensor on_host(const Tensor& x) { return x.defined() ? x.detach().to(Device{}) : x; }

// Calls visit(column, prediction, target) for each labelled entry in the mask.
template <class Visit>
void each_labelled(std::string_view op, const Tensor& predictions, const Tensor& targets,
                   const Tensor& mask, bool are_binary, const Visit& visit) {
  const Tensor labelled =
      masked_targets(op, predictions, on_host(targets), on_host(mask), DType::kFloat64);
  const Tensor converted = on_host(predictions).to(DType::kFloat64).contiguous();
  const auto* target = labelled.data<double>();
  const auto* prediction = converted.data<double>();
  const std::int64_t rows = labelled.rows();
  const std::int64_t cols = labelled.cols();
  bool found = false;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t col = 0; col < cols; ++col, ++target, ++prediction) {
      if (std::isnan(*target)) continue;
      require(!are_binary || *target == 0 || *target == 1, op,
              "targets[{}, {}] is {}; expected 0, 1, or NaN for no label", row, col, *target);
      visit(col, *prediction, *target);
      found = true;
    }
  }
  require(found, op, "none of the {} rows is both in the mask and labelled", rows);
}

std::int64_t columns_of(std::string_view op, const Tensor& predictions) {
  require_real(op, "the predictions", predictions);
  return predictions.cols();
}

struct ClassCounts {
  double f1() const { return predicted + actual > 0 ? 2 * correct / (predicted + actual) : 0; }

  double correct = 0;
  double predicted = 0;
  double actual = 0;
};

double average_f1(std::span<const ClassCounts> classes, Average average) {
  ClassCounts all;
  double total = 0;
  for (const ClassCounts& counts : classes) {
    all = {all.correct + counts.correct, all.predicted + counts.predicted,
           all.actual + counts.actual};
    total += counts.f1();
  }
  return average == Average::kMicro ? all.f1() : total / static_cast<double>(classes.size());
}

template <class Measure>
double mean_error(std::string_view op, const Tensor& predictions, const Tensor& targets,
                  const Tensor& mask, const Measure& measure) {
  double total = 0;
  double count = 0;
  each_labelled(op, predictions, targets, mask, false,
                [&](std::int64_t /*col*/, double prediction, double target) {
                  total += measure(prediction - target);
                  ++count;
                });
  return total / count;
}

}  // namespace

Tensor count_classes(const Tensor& logits, const Tensor& labels, const Tensor& mask) {
  constexpr std::string_view kName = "f1_score";
  require_real(kName, "logits", logits);
  require(logits.rank() == 2, kName, "logits must be [rows, classes], found shape {}",
          logits.shape());
  const std::int64_t rows = logits.rows();
  const bool is_narrow = labels.defined() && labels.dtype() == DType::kInt32;
  require_spec(kName, "labels", labels, {{rows}, is_narrow ? DType::kInt32 : DType::kInt64});
  if (mask.defined()) require_spec(kName, "mask", mask, {{rows}, DType::kBool});
  const auto label = labels.to_vector<std::int64_t>();
  const auto is_kept = mask.defined() ? mask.to_vector<bool>() : std::vector(rows, true);
  const auto scores = logits.to_vector<double>();

  std::vector<ClassCounts> classes(logits.cols());
  for (std::int64_t row = 0; row < rows; ++row) {
    if (!is_kept[row] || label[row] == kNoLabel) continue;
    require(label[row] >= 0 && label[row] < std::ssize(classes), kName,
            "labels[{}] is {}; expected a class below {}, or -1 for no label", row, label[row],
            classes.size());
    ++classes[label[row]].actual;
    const auto own = std::span(scores).subspan(row * classes.size(), classes.size());
    if (has_nan(own)) continue;
    const std::int64_t predicted = std::ranges::max_element(own) - own.begin();
    ++classes[predicted].predicted;
    if (predicted == label[row]) ++classes[predicted].correct;
  }
  std::vector<double> counts;
  for (const ClassCounts& one : classes)
    counts.insert(counts.end(), {one.correct, one.predicted, one.actual});
  return Tensor::of(counts, {logits.cols(), 3});
}

double f1_of_counts(const Tensor& counts, Average average) {
  std::vector<ClassCounts> classes;
  for (std::int64_t row = 0; row < counts.rows(); ++row) {
    const double* const one = counts.matrix().row<double>(row);
    if (one[1] + one[2] > 0) classes.push_back({one[0], one[1], one[2]});
  }
  return classes.empty() ? kNotANumber : average_f1(classes, average);
}

double f1_score(const Tensor& logits, const Tensor& labels, Average average, const Tensor& mask) {
  const double score = f1_of_counts(count_classes(logits, labels, mask), average);
  require(!std::isnan(score), "f1_score", "none of the {} rows is both in the mask and labelled",
          logits.rows());
  return score;
}

double multilabel_f1_score(const Tensor& logits, const Tensor& targets, Average average,
                           const Tensor& mask) {
  constexpr std::string_view kName = "multilabel_f1_score";
  std::vector<ClassCounts> classes(columns_of(kName, logits));
  each_labelled(kName, logits, targets, mask, true,
                [&](std::int64_t col, double logit, double target) {
                  const double predicted = logit > 0 ? 1 : 0;
                  classes[col].correct += predicted * target;
                  classes[col].predicted += predicted;
                  classes[col].actual += target;
                });
  return average_f1(classes, average);
}

double roc_auc(const Tensor& scores, const Tensor& targets, const Tensor& mask) {
  constexpr std::string_view kName = "roc_auc";
  std::vector<std::array<std::vector<double>, 2>> columns(columns_of(kName, scores));
  each_labelled(kName, scores, targets, mask, true,
                [&](std::int64_t col, double score, double target) {
                  columns[col][target == 1 ? 1 : 0].push_back(score);
                });
  double total = 0;
  double count = 0;
  for (auto& [negative, positive] : columns) {
    if (negative.empty() || positive.empty()) continue;
    if (has_nan(negative) || has_nan(positive)) return kNotANumber;
    std::ranges::sort(negative);
    double wins = 0;
    for (const double score : positive) wins += count_below(negative, score);
    total += wins / static_cast<double>(negative.size()) / static_cast<double>(positive.size());
    ++count;
  }
  require(count > 0, kName, "no column of the targets has both a 0 and a 1 in the mask");
  return total / count;
}

double mean_absolute_error(const Tensor& predictions, const Tensor& targets, const Tensor& mask) {
  return mean_error("mean_absolute_error", predictions, targets, mask,
                    [](double error) { return std::abs(error); });
}

double root_mean_squared_error(const Tensor& predictions, const Tensor& targets,
                               const Tensor& mask) {
  return std::sqrt(mean_error("root_mean_squared_error", predictions, targets, mask,
                              [](double error) { return error * error; }));
}

}  // namespace nearhop
