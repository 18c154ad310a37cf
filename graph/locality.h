// Predicts how often a walk over the rows of a graph finds a source's features in cache.
//
// One pass records the time, in edges, between successive reads of each source. A window of w edges
// then touches mean(min(time, w)) different sources, and a cache of that many rows misses exactly
// the reads whose time is longer than w. So the one histogram answers for every cache size.
#pragma once

#include <nearhop/graph/structure.h>

#include <array>

namespace nearhop {

class Locality {
 public:
  /// For rows visited in `order`, or by number if that is empty.
  explicit Locality(const CsrView& csr, std::span<const NodeId> order = {});

  /// The share of edges, 0 to 1, whose source is not in a cache that holds `rows` sources.
  double miss_share(double rows) const;

 private:
  // Entry b: the share of reads whose source was not read in the 2^b edges before.
  std::array<double, 64> share_older_{};
};

}  // namespace nearhop
