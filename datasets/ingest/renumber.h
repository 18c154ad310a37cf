// Internal: from provisional numbers to nodes.
#pragma once

#include <nearhop/graph/pairs/pair.h>

namespace nearhop {

/// Gives each record the key of its nodes, in place.
template <class Pair>
RowTally renumber(std::span<Pair> rows, const NodeId* node_of, const PairKeys keys) {
  constexpr PairKeys kProvisional;
  for (Pair& row : rows) {
    const NodeId src = node_of[kProvisional.src(row.key())];
    const NodeId dst = node_of[kProvisional.dst(row.key())];
    row = {keys.key(src, dst), row.weight()};
  }
  return RowTally::of<Pair>(rows, keys);
}

}  // namespace nearhop
