#include <nearhop/engine/check.h>
#include <nearhop/engine/random.h>
#include <nearhop/jobs/evaluate/evaluate.h>
#include <nearhop/jobs/evaluate/logistic.h>
#include <nearhop/jobs/evaluate/vectors.h>
#include <nearhop/ops/concat/concat.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/metrics/metrics.h>

#include <numeric>

namespace nearhop {
namespace {

constexpr double kInverseRegularization = 10;
// Classes that are fitted together. It bounds the memory of a fit.
constexpr std::int64_t kClassesAtOnce = 64;
// More are most likely a column of ids or of measurements, and would take hours.
constexpr std::int64_t kMaxClasses = 10'000;

// For each of some nodes, its classes.
using Classes = std::vector<std::span<const std::int32_t>>;

Classes classes_at(const Classes& all, const Tensor& nodes) {
  Classes chosen;
  for (const std::int32_t node : nodes.to_vector<std::int32_t>()) chosen.push_back(all[node]);
  return chosen;
}

// 1 where a node has one of the `count` classes from `first` on.
Tensor indicators(const Classes& classes, std::int64_t first, std::int64_t count) {
  Tensor result = Tensor::zeros({{std::ssize(classes), count}});
  auto* row = result.mutable_data<float>();
  for (const auto& own : classes) {
    for (const std::int32_t label : own) {
      if (label >= first && label < first + count) row[label - first] = 1;
    }
    row += count;
  }
  return result;
}

// 1 for as many of each node's best classes as it truly has. `scores` has a row for each node, or
// one for all.
Tensor top_classes(const Tensor& scores, const Classes& truth) {
  const std::int64_t count = scores.cols();
  Tensor result = Tensor::zeros({{std::ssize(truth), count}});
  std::vector<std::int64_t> order(count);
  for (std::int64_t node = 0; node < result.rows(); ++node) {
    const float* const own = scores.data<float>() + node % scores.rows() * count;
    std::iota(order.begin(), order.end(), 0);
    const std::span best(order.data(), truth[node].size());
    std::ranges::partial_sort(order, order.begin() + std::ssize(best), {},
                              [&](std::int64_t label) { return std::pair(-own[label], label); });
    for (const std::int64_t label : best) result.mutable_data<float>()[node * count + label] = 1;
  }
  return result;
}

double f1_of(const Tensor& scores, const Classes& truth, bool is_multilabel, Average average) {
  const Tensor predicted = top_classes(scores, truth);
  if (is_multilabel) {
    return multilabel_f1_score(predicted, indicators(truth, 0, scores.cols()), average);
  }
  std::vector<std::int32_t> labels;
  for (const auto& own : truth) labels.push_back(own.front());
  return f1_score(predicted, Tensor::of(labels), average);
}

Tensor class_counts(const Classes& classes, std::int64_t num_classes) {
  std::vector<double> counts(num_classes);
  for (const auto& own : classes) {
    for (const std::int32_t label : own) ++counts[label];
  }
  return Tensor::of(counts, {1, num_classes}).to(DType::kFloat32);
}

}  // namespace

LabelScores score_labels(const IdVectors& embedding, const NodeLabels& labels,
                         const LabelOptions& options) {
  require(options.train_share > 0 && options.train_share < 1, kEvaluate,
          "train_share must be between 0 and 1, found {}", options.train_share);
  require(options.splits > 0, kEvaluate, "splits must be positive, found {}", options.splits);
  const RowsById by_id(embedding);
  std::vector<std::int64_t> rows;
  std::vector<std::int32_t> numbers = labels.labels;
  Classes classes;
  for (std::size_t i = 0; i < labels.ids.size(); ++i) {
    if (const auto row = by_id.find(labels.ids[i], options.side)) {
      rows.push_back(*row);
      classes.emplace_back(&numbers[labels.offsets[i]], labels.offsets[i + 1] - labels.offsets[i]);
    }
  }
  const std::int64_t count = std::ssize(rows);
  require(count >= 2, kEvaluate, "at least 2 of the {} labelled ids must have a vector, found {}",
          labels.ids.size(), count);
  // A class that only ids without vectors have would count as a 0 in the macro average.
  std::vector<std::int32_t> kept_before(labels.classes.size() + 1);
  for (const auto& own : classes) {
    for (const std::int32_t label : own) kept_before[label + 1] = 1;
  }
  std::partial_sum(kept_before.begin(), kept_before.end(), kept_before.begin());
  for (std::int32_t& label : numbers) label = kept_before[label];
  const std::int64_t num_classes = kept_before.back();
  require(num_classes >= 2 && num_classes <= kMaxClasses, kEvaluate,
          "the labels must have from 2 to {} classes, found {}", kMaxClasses, num_classes);
  const Tensor x = unit_vectors(gather(embedding.vectors, Tensor::of(rows)));
  const auto num_train = std::clamp<std::int64_t>(
      static_cast<std::int64_t>(options.train_share * static_cast<double>(count)), 1, count - 1);

  LabelScores scores{.num_nodes = count,
                     .num_missing = std::ssize(labels.ids) - count,
                     .num_classes = num_classes};
  for (int split = 0; split < options.splits; ++split) {
    const Tensor order = random_permutation(count, RandomKey(options.seed).fork(split));
    const Tensor train = order.narrow(0, 0, num_train);
    const Tensor test = order.narrow(0, num_train, count - num_train);
    const Classes known = classes_at(classes, train);
    const Classes truth = classes_at(classes, test);
    const Tensor x_train = gather(x, train);
    const Tensor x_test = gather(x, test);
    std::vector<Tensor> parts;
    for (std::int64_t first = 0; first < num_classes; first += kClassesAtOnce) {
      const Tensor targets =
          indicators(known, first, std::min(kClassesAtOnce, num_classes - first));
      parts.push_back(logistic_regression(x_train, targets, kInverseRegularization, x_test));
    }
    const Tensor logits = concat(std::move(parts));
    const auto f1 = [&](const Tensor& by, Average average) {
      return f1_of(by, truth, labels.is_multilabel(), average);
    };
    scores.micro_f1 += f1(logits, Average::kMicro);
    scores.macro_f1 += f1(logits, Average::kMacro);
    scores.baseline_micro_f1 += f1(class_counts(known, num_classes), Average::kMicro);
  }
  for (double* total : {&scores.micro_f1, &scores.macro_f1, &scores.baseline_micro_f1}) {
    *total /= options.splits;
  }
  return scores;
}

}  // namespace nearhop
