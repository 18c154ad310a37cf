// Internal: takes a subgraph on the CPU by filtering rows, where that leaves them sorted.
#pragma once

#include <nearhop/graph/graph.h>

#include <span>

namespace nearhop::cpu {

/// As subgraph(), for `nodes` that ascend. `new_id` is their inverse, and negative elsewhere.
Graph filter_rows(const Graph& graph, std::span<const NodeId> nodes, const NodeId* new_id);

}  // namespace nearhop::cpu
