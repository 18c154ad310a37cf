#include <nearhop/ops/attention/scores.h>

namespace nearhop::cpu {

BatchScores::BatchScores(const AttentionInputs& in, EdgeBatch& batch)
    : in_(in), settings_(in.settings), batch_(batch) {
  const std::int64_t cols = in.operands.k.cols;
  if (settings_.score != Score::kDot) activated_ = batch.scratch(cols);
  if (settings_.score == Score::kGatv2 || in.operands.edge.exists()) spare_ = batch.scratch(cols);
}

void BatchScores::activate(bool is_transposed) {
  const AttentionOperands<Rows>& whole = in_.operands;
  if (settings_.score != Score::kDot && !whole.edge.exists()) {
    batch_.combine_ends({activated_.dtype, Combine::kLeakySum, batch_.size(), activated_, whole.k,
                         whole.q, settings_.negative_slope},
                        /*a_is_at_src=*/!is_transposed);
    return;
  }
  q_ = is_transposed ? batch_.at_src(whole.q) : batch_.at_dst(whole.q);
  k_ = is_transposed ? batch_.at_dst(whole.k) : batch_.at_src(whole.k);
  if (whole.edge.exists()) {
    const Rows edge = is_transposed ? batch_.at_edge(whole.edge, in_.graph->edge_order())
                                    : batch_.at_edge(whole.edge);
    k_ = batch_.combine(spare_, Combine::kAdd, k_, edge);
  }
  if (settings_.score == Score::kDot) return;
  batch_.combine(activated_, Combine::kLeakySum, k_, q_, settings_.negative_slope);
}

void BatchScores::compute(const MutableRows& scores) {
  activate(/*is_transposed=*/false);
  if (settings_.score == Score::kDot) {
    batch_.dots(scores, q_, k_, settings_.scale);
  } else if (settings_.score == Score::kGatv2) {
    batch_.dots(scores, in_.operands.att, activated_);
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
  return {batch_.combine(spare_, Combine::kLeakyGrad, activated_, in_.operands.att,
                         settings_.negative_slope),
          grad};
}

Terms BatchScores::grad_of_q(const Rows& grad) {
  return settings_.score == Score::kDot ? Terms{k_, grad} : grad_of_sum(grad);
}

Terms BatchScores::grad_of_edge(const Rows& grad) {
  return settings_.score == Score::kDot ? Terms{q_, grad} : grad_of_sum(grad);
}

Terms BatchScores::grad_of_k(const Rows& grad) {
  if (settings_.score == Score::kDot) return {batch_.at_src(in_.operands.q), grad};
  if (settings_.score == Score::kGatv2) activate(/*is_transposed=*/true);
  return grad_of_sum(grad);
}

}  // namespace nearhop::cpu
