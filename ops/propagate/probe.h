// Internal: checks, by trying it, that a message function can be run block by block and repeated.
#pragma once

#include <nearhop/engine/random.h>
#include <nearhop/ops/propagate/blocks.h>

#include <functional>

namespace nearhop {

/// Whether two runs gave the same values, to within that share of the largest in each column.
bool agree(const Tensor& a, const Tensor& b, double tolerance = 1e-3);

/// Two numbers for each row, which any change to that row is likely to change.
Tensor fingerprint(const Tensor& rows);

/// Throws if the messages of some edges change when the edges around them are swapped for others.
/// `messages_of` takes the rows of each argument, and the key for its random draws.
void require_edge_wise(const Graph& graph, RandomKey key,
                       const std::function<Tensor(const PerArgument&, RandomKey)>& messages_of);

}  // namespace nearhop
