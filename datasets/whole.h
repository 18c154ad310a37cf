// For a Dataset that is one process's part: what is known of the whole. Defaults are chosen from
// this, so that they do not depend on the parts.
#pragma once

#include <nearhop/datasets/statistics.h>

#include <array>

namespace nearhop {

struct Whole {
  /// int32, ascending: the whole's number for each node of the part.
  Tensor nodes{};
  std::int64_t num_nodes = 0;
  std::int64_t num_edges = 0;
  /// The nodes for training, validation and testing.
  std::array<std::int64_t, 3> split{};
  FeatureStatistics features{};
};

/// Of the whole, whether `data` is that or a part of it.
std::array<std::int64_t, 3> split_sizes(const Dataset& data);

}  // namespace nearhop
