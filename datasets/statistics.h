// Figures that describe a dataset. The trainer's defaults are chosen from these alone.
#pragma once

#include <nearhop/datasets/dataset.h>

#include <optional>

namespace nearhop {

struct GraphStatistics {
  std::int64_t max_in_degree = 0;
  /// Nodes that no edge enters.
  std::int64_t num_isolated = 0;
  std::int64_t num_self_loops = 0;
  bool is_symmetric = false;
  /// Among edges between two different labelled nodes, the share that join one class.
  std::optional<double> homophily{};
};

GraphStatistics graph_statistics(const Dataset& data);

struct FeatureStatistics {
  /// The share of entries that are not zero.
  double density = 0;
  bool is_nonnegative = true;
};

FeatureStatistics feature_statistics(const Features& x);

}  // namespace nearhop
