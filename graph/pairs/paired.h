// Internal: finds out that a graph needs no pairing, which is far cheaper than sorting its edges.
#pragma once

#include <nearhop/graph/pairing.h>

#include <optional>

namespace nearhop {

/// The counts of pair_edges(), if that would give the same edges. The graph is square and on the
/// CPU, and any weights are finite float32.
std::optional<EdgeCounts> counts_if_paired(const Graph& graph, Pairing pairing);

}  // namespace nearhop
