// Moves rows between the ranks that hold the parts of a graph (graph/parts/halo.h).
//
// spmm(), sddmm(), attention and the layers take a part as they take a whole graph, and call these
// themselves. Every rank must make the same calls, in the same order and with the same widths.
#pragma once

#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {

/// `x` has a row for each own node. The result has those and then the ghosts' rows: one for each
/// source of part.local(). Any type; differentiable, by sum_at_owners(). An undefined `x`, or a
/// graph that is not a part, gives `x` itself.
Tensor with_ghosts(const Graph& part, const Tensor& x);

/// The reverse, for floats: adds each ghost's row to its owner's, in the order of the ranks.
Tensor sum_at_owners(const Graph& part, const Tensor& x);

/// What spmm() calls for a part. A slice of the columns crosses between the ranks while the slice
/// before it is multiplied, in buffers of about the size of `x` together. If `x` is moved in and
/// has no other owner, the result takes its memory.
Tensor spmm_of_part(const Graph& part, Tensor x, SpmmOptions options = {});

}  // namespace nearhop
