// A seeded division of the labelled nodes into training, validation and test sets.
#pragma once

#include <nearhop/engine/tensor.h>

#include <cstdint>

namespace nearhop {

/// Bool masks.
struct Split {
  Tensor train;
  Tensor val;
  Tensor test;
};

struct SplitOptions {
  /// Shares of the labelled nodes. The rest are for testing.
  double train = 0.6;
  double val = 0.2;
  std::uint64_t seed = 0;
};

/// Each class is divided in the same shares, as nearly as its size allows, and its first node goes
/// to training. Nodes with a negative label are in no set.
Split random_split(const Tensor& labels, const SplitOptions& options = {});

}  // namespace nearhop
