// Internal: lets one walk leave a row for each edge, in its own order, for a walk of the transpose.
#pragma once

#include <nearhop/ops/edges/walk.h>

namespace nearhop::cpu {

/// `reverse` walks forward.graph().sorted().transposed(). For each of its visits, the number of the
/// visit that `forward` pays to that edge. Remembered, and undefined for the identity.
const Tensor& matching_visits(const EdgeWalk& forward, const EdgeWalk& reverse);

}  // namespace nearhop::cpu
