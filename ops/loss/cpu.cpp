#include <nearhop/engine/parallel.h>
#include <nearhop/ops/loss/kernels.h>
#include <nearhop/ops/simd/targets.h>

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/loss/cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/simd/lane_sums-inl.h>
#include <nearhop/ops/simd/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

// The softmax of a vector's worth of the rows that count, one in each lane of its results.
template <class T>
class SoftmaxBatch {
  static constexpr std::int64_t kVector = kLanes<Tag<T>>;

 public:
  SoftmaxBatch(const LabelledRows& input, std::int64_t begin, std::int64_t end)
      : input_(input), next_(begin), end_(end) {}

  /// Moves to the next rows, if there are any. If `out` is given, it may be used to hold their
  /// exponentials.
  bool next(MutableMatrixRef out = {}) {
    std::int64_t count = 0;
    std::int64_t row = next_;
    for (; row < end_ && count < kVector; ++row) {
      rows_[count] = row;
      count += input_.counts(row) ? 1 : 0;
    }
    next_ = row;
    size_ = count;
    if (count > 0) input_.classes < kVector ? sum_across() : sum_along(out);
    return count > 0;
  }

  double loss() const {
    // A sum is from 1 to the number of classes, so one logarithm serves for all.
    double product = 1;
    double total = 0;
    for (std::int64_t i = 0; i < size_; ++i) {
      const T logit = input_.logits.row<T>(rows_[i])[input_.labels[rows_[i]]];
      // Only a row that is all -inf has a sum of 0.
      product *= sums_[i] == 0 ? 1 : sums_[i];
      total += static_cast<double>(shifts_[i]) - logit;
    }
    return total + std::log(product);
  }

  /// `out` is what next() was given.
  void write_grad(T scale, MutableMatrixRef out) {
    const Tag<T> d;
    const std::int64_t classes = input_.classes;
    const auto sums = hn::Load(d, sums_);
    HWY_ALIGN T factors[kVector];
    hn::Store(hn::IfThenZeroElse(hn::Eq(sums, hn::Zero(d)), hn::Div(hn::Set(d, scale), sums)), d,
              factors);
    for (std::int64_t i = 0; i < size_; ++i) {
      T* const grad = out.row<T>(rows_[i]);
      const std::int64_t label = input_.labels[rows_[i]];
      if (classes < kVector) {
        for (std::int64_t j = 0; j < classes; ++j) grad[j] = lanes_[j * kVector + i] * factors[i];
        grad[label] -= scale;
        continue;
      }
      const T of_label = grad[label] * factors[i] - scale;
      const auto factor = hn::Set(d, factors[i]);
      const std::int64_t last = classes - kVector;
      const auto end = hn::Mul(load(d, grad + last), factor);
      for (std::int64_t j = 0; j < last; j += kVector)
        store(d, hn::Mul(load(d, grad + j), factor), grad + j);
      store(d, end, grad + last);
      grad[label] = of_label;
    }
  }

 private:
  // For rows shorter than a vector. It leaves the exponentials in lanes_, class by class.
  void sum_across() {
    const Tag<T> d;
    const std::int64_t classes = input_.classes;
    for (std::int64_t j = 0; j < classes; ++j) {
      for (std::int64_t i = 0; i < size_; ++i)
        lanes_[j * kVector + i] = input_.logits.row<T>(rows_[i])[j];
    }
    auto shift = hn::Set(d, std::numeric_limits<T>::lowest());
    for (std::int64_t j = 0; j < classes; ++j)
      shift = hn::Max(shift, hn::Load(d, lanes_ + j * kVector));
    auto sum = hn::Zero(d);
    for (std::int64_t j = 0; j < classes; ++j) {
      const auto term = exp_nonpositive(d, hn::Sub(hn::Load(d, lanes_ + j * kVector), shift));
      hn::Store(term, d, lanes_ + j * kVector);
      sum = hn::Add(sum, term);
    }
    hn::Store(shift, d, shifts_);
    hn::Store(sum, d, sums_);
  }

  // A row's last vector overlaps the one before it, since without masks a partial one would stall.
  void sum_along(const MutableMatrixRef out) {
    const Tag<T> d;
    const std::int64_t last = input_.classes - kVector;
    const auto is_repeated = hn::FirstN(d, round_up(last, kVector) - last);
    for (std::int64_t i = 0; i < size_; ++i) {
      const T* const row = input_.logits.row<T>(rows_[i]);
      auto shift = hn::Max(hn::Set(d, std::numeric_limits<T>::lowest()), load(d, row + last));
      for (std::int64_t j = 0; j < last; j += kVector) shift = hn::Max(shift, load(d, row + j));
      shifts_[i] = hn::GetLane(hn::MaxOfLanes(d, shift));
    }
    for (std::int64_t i = 0; i < size_; ++i) {
      const T* const row = input_.logits.row<T>(rows_[i]);
      T* const terms = out.data != nullptr ? out.row<T>(rows_[i]) : nullptr;
      const auto shift = hn::Set(d, shifts_[i]);
      const auto term_at = [&](std::int64_t j) HWY_ATTR NEARHOP_ALWAYS_INLINE {
        const auto term = exp_nonpositive(d, hn::Sub(load(d, row + j), shift));
        if (terms != nullptr) store(d, term, terms + j);
        return term;
      };
      auto sum = hn::Zero(d);
      for (std::int64_t j = 0; j < last; j += kVector) sum = hn::Add(sum, term_at(j));
      sum = hn::Add(sum, hn::IfThenZeroElse(is_repeated, term_at(last)));
      hn::Store(sum, d, lanes_ + i * kVector);
    }
    hn::Store(sums_of_groups<kVector>(d, lanes_), d, sums_);
  }

  HWY_ALIGN T lanes_[kVector * kVector] = {};
  HWY_ALIGN T shifts_[kVector];  // what is subtracted, so that no exponential overflows
  HWY_ALIGN T sums_[kVector];
  std::int64_t rows_[kVector];
  LabelledRows input_;
  std::int64_t next_;
  std::int64_t end_;
  std::int64_t size_ = 0;
};

template <class T>
bool is_correct(const T* row, std::int64_t classes, std::int64_t label) {
  int rivals = 0;
  for (std::int64_t j = 0; j < label; ++j) rivals += row[j] < row[label] ? 0 : 1;
  for (std::int64_t j = label; j < classes; ++j) rivals += row[j] <= row[label] ? 0 : 1;
  return rivals == 0;
}

template <class T>
double score_rows(const MeanScoreArgs& args, std::int64_t begin, std::int64_t end) {
  const LabelledRows& input = args.input;
  double total = 0;
  if (args.measure == Measure::kCrossEntropy) {
    for (SoftmaxBatch<T> batch(input, begin, end); batch.next();) total += batch.loss();
    return total;
  }
  for (std::int64_t i = begin; i < end; ++i) {
    if (input.counts(i) && is_correct(input.logits.row<T>(i), input.classes, input.labels[i]))
      ++total;
  }
  return total;
}

template <class T>
void grad_rows(const CrossEntropyGradArgs& args, std::int64_t begin, std::int64_t end) {
  const LabelledRows input = args.input;
  const MutableMatrixRef out = args.grad_logits;
  for (std::int64_t i = begin; i < end && *input.count < input.rows; ++i) {
    if (!input.counts(i)) std::fill_n(out.row<T>(i), input.classes, 0);
  }
  const auto scale = static_cast<T>(*args.grad / static_cast<double>(*input.count));
  for (SoftmaxBatch<T> batch(input, begin, end); batch.next(out);) batch.write_grad(scale, out);
}

// An exponential costs as much as moving several values, and a row as several exponentials.
std::int64_t rows_per_task(std::int64_t classes) { return grain_for(4 * (classes + 4)); }

}  // namespace

void mean_score_kernel(const MeanScoreArgs& args) {
  const LabelledRows& input = args.input;
  const double total = dispatch_float(input.dtype, [&]<class T>() {
    return parallel_reduce(
        input.rows, rows_per_task(input.classes), 0.0,
        [&](std::int64_t begin, std::int64_t end) { return score_rows<T>(args, begin, end); });
  });
  *args.mean = total / static_cast<double>(*input.count);
}

void cross_entropy_grad_kernel(const CrossEntropyGradArgs& args) {
  dispatch_float(args.input.dtype, [&]<class T>() {
    parallel_for(args.input.rows, rows_per_task(args.input.classes),
                 [&](std::int64_t begin, std::int64_t end) { grad_rows<T>(args, begin, end); });
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(mean_score_kernel);
HWY_EXPORT(cross_entropy_grad_kernel);

LabelTally tally_labels(const Context& /*context*/, const Labels& labels) {
  return parallel_reduce(labels.rows, grain_for(1), LabelTally{},
                         [&](std::int64_t row, std::int64_t end) {
                           LabelTally tally;
                           for (; row < end; ++row) tally = tally + LabelTally::of_row(labels, row);
                           return tally;
                         });
}

void mean_score(const Context& /*context*/, const MeanScoreArgs& args) {
  HWY_DYNAMIC_DISPATCH(mean_score_kernel)(args);
}

void cross_entropy_grad(const Context& /*context*/, const CrossEntropyGradArgs& args) {
  HWY_DYNAMIC_DISPATCH(cross_entropy_grad_kernel)(args);
}

}  // namespace nearhop::cpu
#endif
