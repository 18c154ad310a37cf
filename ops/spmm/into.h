// Internal: spmm() for ops that fill their result a slice at a time.
#pragma once

#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {

/// Writes `out`, which may be a view, in its own type. For the graph's own weights or the message
/// kEdge, without dropout and without a gradient.
void spmm_into(const Graph& graph, const Tensor& x, SpmmOptions options, Tensor out);

}  // namespace nearhop
