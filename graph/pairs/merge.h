// Internal: from edges as records in memory to a graph.
#pragma once

#include <nearhop/graph/pairs/pair.h>

#include <span>
#include <vector>

namespace nearhop {

template <class Pair>
struct PairList {
  std::vector<std::span<const Pair>> pieces{};
  /// What the pieces lie in. It is freed before the graph is allocated.
  std::vector<Buffer<Pair>> memory{};
  PairKeys keys{};
  RowTally tally{};
};

template <class Pair>
PairedGraph merge_pairs(PairList<Pair> rows, NodeCounts nodes, Pairing pairing);

}  // namespace nearhop
