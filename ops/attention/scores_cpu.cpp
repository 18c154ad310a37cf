#include <nearhop/ops/attention/scores.h>

namespace nearhop::cpu {

BatchScores::BatchScores(const AttentionInputs& in, EdgeBatch& batch)
    : settings_(in.settings), att_(in.operands.att), batch_(batch) {
  const std::int64_t cols = in.operands.k.cols;
  if (settings_.score != Score::kDot) activated_ = batch.scratch(cols);
  if (settings_.score == Score::kGatv2 || in.operands.edge.exists()) spare_ = batch.scratch(cols);
}

void BatchScores::activate(const ScoreOperands& operands) {
  q_ = operands.q;
  k_ = operands.edge.exists() ? batch_.combine(spare_, Combine::kAdd, operands.k, operands.edge)
                              : operands.k;
  if (settings_.score == Score::kDot) return;
  batch_.combine(activated_, Combine::kLeakySum, k_, q_, settings_.negative_slope);
}

void BatchScores::compute(const MutableRows& scores, const ScoreOperands& operands) {
  activate(operands);
  if (settings_.score == Score::kDot) {
    batch_.dots(scores, q_, k_, settings_.scale);
  } else if (settings_.score == Score::kGatv2) {
    batch_.dots(scores, att_, activated_);
  } else {
    batch_.copy(scores, activated_);
  }
}

void BatchScores::carry_back(const MutableRows& grad) const {
  if (settings_.score == Score::kDot) {
    batch_.scale(grad, settings_.scale);
  } else if (settings_.score == Score::kGat) {
    batch_.combine(grad, Combine::kLeakyGrad, activated_, grad, settings_.negative_slope);
  }
}

// The leaky ReLU takes q + k + edge, so all three have this gradient.
Terms BatchScores::grad_of_sum(const Rows& grad) {
  if (settings_.score == Score::kGat) return {grad};
  return {batch_.combine(spare_, Combine::kLeakyGrad, activated_, att_, settings_.negative_slope),
          grad};
}

Terms BatchScores::grad_of_q(const Rows& grad) {
  return settings_.score == Score::kDot ? Terms{k_, grad} : grad_of_sum(grad);
}

Terms BatchScores::grad_of_edge(const Rows& grad) {
  return settings_.score == Score::kDot ? Terms{q_, grad} : grad_of_sum(grad);
}

Terms BatchScores::grad_of_k(const Rows& grad, const ScoreOperands& operands) {
  if (settings_.score == Score::kDot) return {operands.q, grad};
  if (settings_.score == Score::kGatv2) activate(operands);
  return grad_of_sum(grad);
}

}  // namespace nearhop::cpu
