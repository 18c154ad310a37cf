#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/ops/loss/classification.h>

namespace nearhop {

struct LabelledRows {
  bool counts(std::int64_t row) const {
    return (mask == nullptr || mask[row]) && labels[row] != kNoLabel;
  }

  DType dtype;
  std::int64_t rows;
  std::int64_t classes;
  MatrixRef logits;
  const std::int64_t* labels;
  const bool* mask;  // optional
};

enum class Score : std::uint8_t { kCrossEntropy, kAccuracy };

/// Averages a score over the rows that count, and checks their labels.
struct MeanScoreArgs {
  std::string_view op;
  Score score;
  LabelledRows input;
  double* mean;
  std::int64_t* count;
};

struct CrossEntropyGradArgs {
  LabelledRows input;
  const double* grad;
  const std::int64_t* count;
  MutableMatrixRef grad_logits;
};

namespace cpu {
void mean_score(const Context& context, const MeanScoreArgs& args);
void cross_entropy_grad(const Context& context, const CrossEntropyGradArgs& args);
}  // namespace cpu

}  // namespace nearhop
