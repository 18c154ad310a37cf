// Internal: the softmax of each row in a batch of edges, and its gradient.
//
// A hub spans batches, so its pieces are surveyed first: the kernel runs its usual steps on them,
// and each leaves a few numbers for each head. Those are merged in order, and then stand in for
// what a piece would find from its own edges alone.
#pragma once

#include <nearhop/ops/edges/walk.h>

namespace nearhop::cpu {

class RowSoftmax {
 public:
  /// What is kept for each piece and head.
  enum Statistic : std::uint8_t {
    kMax,    // of the scores
    kTotal,  // of exp(score - max)
    kDot,    // of the weights with their gradient
    kNumStatistics
  };

  RowSoftmax(const EdgeWalk& walk, std::int64_t heads);

  /// Runs `worker` on the hubs' pieces and then on all edges. While is_surveying(), the results of
  /// the functions below are not final, and the worker must write nothing.
  void run(const EdgeWalk::Worker& worker);
  bool is_surveying() const { return is_surveying_; }

  /// All rows are a batch's scratch rows. Turns scores into weights, in place.
  void normalize(const EdgeBatch& batch, const MutableRows& scores, const MutableRows& spare) const;
  /// out = weights * (grad - the sum over the row of weights * grad). `out` is neither of them.
  void differentiate(const EdgeBatch& batch, const MutableRows& out, const Rows& weights,
                     const Rows& grad) const;

  template <class T>
  T* statistic(std::int64_t piece, Statistic which) const {
    return pieces_.row<T>(piece * kNumStatistics + which);
  }

 private:
  template <class T>
  void merge(const Hub& hub) const;

  const EdgeWalk& walk_;
  std::int64_t heads_;
  Buffer<std::byte> memory_;
  MutableMatrixRef pieces_;
  bool is_surveying_ = true;
};

}  // namespace nearhop::cpu
