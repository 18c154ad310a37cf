// Internal: the loss and the scores that go with each kind of target, for nodes and graphs alike.
#pragma once

#include <nearhop/datasets/targets.h>
#include <nearhop/jobs/ranks/ranks.h>
#include <nearhop/jobs/scores.h>

#include <span>
#include <vector>

namespace nearhop {

struct Supervision {
  TargetKind kind;
  /// Empty, or what each column of a regression's targets was divided by.
  std::vector<double> target_std;

  Tensor loss(const Tensor& outputs, const Tensor& y, const Tensor& mask = {}) const;
  /// The number of values that this loss is the mean over. `y` has only labelled rows.
  std::int64_t num_values(const Tensor& y) const;
  /// Collective: of the rows of all ranks. Only the first gets those scores that need all in one
  /// place.
  Scores score(const Tensor& outputs, const Tensor& y, std::span<const Metric> wanted,
               const Ranks& ranks) const;
};

struct Standardized {
  Tensor y;
  std::vector<double> mean;
  std::vector<double> std;
};

/// Gives each column mean 0 and variance 1 among the known values in the rows of `mask`, on
/// all of `ranks` together.
Standardized standardize_targets(const Tensor& y, const Tensor& mask, const Ranks& ranks);

}  // namespace nearhop
