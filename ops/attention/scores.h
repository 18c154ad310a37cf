// Internal: the three scores of attention and their gradients, for one batch of edges at a time.
#pragma once

#include <nearhop/ops/attention/kernels.h>
#include <nearhop/ops/edges/walk.h>

namespace nearhop::cpu {

/// A sum over edges of `rows`, each head of which is multiplied by its weight, if there are any.
struct Terms {
  Rows rows;
  Rows weights{};
};

/// Holds one thread's scratch rows.
class BatchScores {
 public:
  BatchScores(const AttentionInputs& in, EdgeBatch& batch);

  void compute(const MutableRows& scores);

  /// After compute(): makes `grad` the gradient of what the leaky ReLU took or the scale
  /// multiplied, if that has one value for each head. The functions below take this form.
  void carry_back(const MutableRows& grad) const;

  /// After compute(). The edge features of a dot product get this as well as their part as values.
  Terms grad_of_q(const Rows& grad);
  Terms grad_of_edge(const Rows& grad);
  Terms grad_of_att(const Rows& grad) const { return {activated_, grad}; }

  /// For a batch of the transposed graph, with no compute() before.
  Terms grad_of_k(const Rows& grad);

 private:
  void activate(bool is_transposed);
  Terms grad_of_sum(const Rows& grad);

  const AttentionInputs& in_;
  const AttentionSettings& settings_;
  EdgeBatch& batch_;
  MutableRows activated_{};
  MutableRows spare_{};
  // For dot products, and with edge features.
  Rows q_{};
  Rows k_{};  // with the edge features added
};

}  // namespace nearhop::cpu
