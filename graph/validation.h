// Internal: the checks that a graph passes once, when it is built. Errors name the position.
#pragma once

#include <nearhop/graph/structure.h>

#include <string_view>

namespace nearhop {

/// `indices` made contiguous, if it is a vector of int32 or int64.
Tensor index_vector(std::string_view where, std::string_view name, const Tensor& indices);

void check_node_counts(std::string_view where, NodeCounts counts);

/// Requires every index to be in [0, limit), and returns one more than the largest. `noun` is what
/// an index numbers.
std::int64_t check_nodes(std::string_view where, std::string_view name, const Tensor& indices,
                         std::int64_t limit, std::string_view noun = "node");

/// An int64 copy of the offsets, on their device, if they run from 0 to the number of `things` and
/// never fall.
Tensor checked_offsets(std::string_view where, const Tensor& given, std::int64_t count,
                       std::string_view things);

/// For int64 offsets and int32 sources on the CPU.
bool has_sorted_rows(const Tensor& offsets, const Tensor& src);

/// Accepts an undefined weight, or one float per edge that needs no gradient.
void check_constant_weight(std::string_view where, const Tensor& weight, std::int64_t num_edges,
                           Device device);

/// Both refuse one rank's part of a graph.
void check_whole(std::string_view where, const Structure& structure);
void check_square(std::string_view where, const Structure& structure);

}  // namespace nearhop
