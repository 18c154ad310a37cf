// Internal: checks, by trying it, that a message function can be run block by block and repeated.
#pragma once

#include <nearhop/ops/propagate/blocks.h>

#include <functional>

namespace nearhop {

/// Whether two runs gave the same messages, up to rounding.
bool messages_agree(const Tensor& a, const Tensor& b);

/// Throws if the messages of some edges change when the edges around them are swapped for others.
/// `messages_of` takes the rows of each argument, and must use the same random keys at each call.
void require_edge_wise(const Graph& graph,
                       const std::function<Tensor(const PerArgument& rows)>& messages_of);

}  // namespace nearhop
