// Orders the nodes of a square graph so that each community, at every scale, is contiguous.
//
// This is the Louvain method on a sample of the edges: nodes move to the neighbouring cluster that
// raises modularity most, and then clusters move as wholes. Plain label propagation is cheaper, but
// on sparse power-law graphs one label spreads through the hubs and takes everything.
#pragma once

#include <nearhop/graph/structure.h>

namespace nearhop {

/// A permutation of the nodes. Threads race to move them, so it may differ from run to run, unless
/// it is to be `repeatable`, for which one thread moves them all.
Buffer<NodeId> community_order(const CsrView& csr, bool repeatable = false);

}  // namespace nearhop
