// New graphs from old. Each costs time and memory in proportion to the edges.
//
// Unless a function says otherwise, the edges that remain keep their order and new ones follow
// them, so values held per edge can be carried along.
#pragma once

#include <nearhop/graph/graph.h>

namespace nearhop {

/// Adds the reverse of each edge that is not a loop, with the same weight.
Graph mirror(const Graph& graph);

enum class Merge : std::uint8_t { kSum, kMax };

/// One edge for each joined pair, in CSR order. An unweighted graph stays unweighted.
Graph merge_duplicates(const Graph& graph, Merge merge = Merge::kSum);

/// Both directions of each joined pair, once, in CSR order, with the largest of its weights. So a
/// list of both directions gives the same graph as a list of one.
Graph to_undirected(const Graph& graph);

/// Adds a loop to every node, even one that has a loop already. An unweighted graph stays
/// unweighted if `weight` is 1.
Graph add_self_loops(const Graph& graph, double weight = 1);

Graph remove_self_loops(const Graph& graph);

/// The edges among `nodes`, a vector of distinct node numbers. Node i of the result is nodes[i].
Graph subgraph(const Graph& graph, const Tensor& nodes);

}  // namespace nearhop
