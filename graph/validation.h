// Internal: the checks that a graph passes once, when it is built. Errors name the position.
#pragma once

#include <nearhop/graph/structure.h>

#include <string_view>

namespace nearhop {

/// `indices` made contiguous, if it is a vector of int32 or int64.
Tensor index_vector(std::string_view where, std::string_view name, const Tensor& indices);

void check_node_counts(std::string_view where, NodeCounts counts);

/// Requires every index to be in [0, limit), and returns one more than the largest.
std::int64_t check_nodes(std::string_view where, std::string_view name, const Tensor& indices,
                         std::int64_t limit);

/// Requires int64 offsets that run from 0 to `num_edges` and never fall.
void check_offsets(std::string_view where, const Tensor& offsets, std::int64_t num_edges);

/// Accepts an undefined weight, or one float per edge that needs no gradient.
void check_constant_weight(std::string_view where, const Tensor& weight, std::int64_t num_edges);

void check_square(std::string_view where, const Structure& structure);

}  // namespace nearhop
