// Internal: how one training step is shared among ranks. Each computes its term of the batch's mean
// loss, within a Share that gives its rows the whole batch's dropout and norms, and the gradients
// are then summed. With several ranks, all of this is collective.
#pragma once

#include <nearhop/graph/batch.h>
#include <nearhop/graph/sampling/loader.h>
#include <nearhop/jobs/pooled.h>
#include <nearhop/ops/share/share.h>

namespace nearhop {

inline Portion portion_of(const Ranks& ranks) { return {ranks.rank(), ranks.size()}; }

/// Empty unless `graph` is a part.
Share share_of_part(const Ranks& ranks, const Graph& graph);
/// Rows are numbered by node, and also on one rank, since their order in a sample depends on what
/// else is in it.
Share share_of_sample(const Ranks& ranks, const Sample& sample);
/// Each rank's graphs follow those of the ranks before it. Empty for one rank.
Share share_of_graphs(const Ranks& ranks, const GraphBatch& batch);

/// This rank's term of a mean over the examples of all.
class Term {
 public:
  /// The rank has `examples`, and its own mean is over `values`.
  Term(const Ranks& ranks, std::int64_t examples, std::int64_t values);

  /// Of all ranks.
  std::int64_t examples() const { return examples_; }
  /// `mean` is called unless this rank has no values. The result depends on `outputs` even then, so
  /// that all ranks have one backward pass.
  Tensor of(const Tensor& outputs, const std::function<Tensor()>& mean) const;

 private:
  std::int64_t examples_;
  double weight_ = 1;
};

/// Replaces the parameters' gradients by their sums over the ranks, in one all-reduce, which a Plan
/// can record. One that has a gradient on no rank gets none, so that an optimiser leaves it alone.
/// Returns the sum of the losses.
Tensor sum_gradients(const Ranks& ranks, const std::vector<Tensor>& parameters, const Tensor& loss);

}  // namespace nearhop
