// Internal: the formats that number their nodes. Each gives the edges as they are stored.
#pragma once

#include <nearhop/datasets/input.h>
#include <nearhop/graph/graph.h>

namespace nearhop {

/// As SciPy's mmread gives the entries, with rows as destinations. Weights are float64, and a
/// pattern has none. Of a dense array, only the nonzeros are edges.
Graph read_matrix_market(const std::filesystem::path& path);

/// A SciPy matrix, or the edges of a dataset.
Graph read_npz_graph(const std::filesystem::path& path);

/// The graphs of a collection come as one.
Graph read_ogb_graph(const std::filesystem::path& path);

/// Throws FileError if a file declares more nodes than the limits allow, before they take memory.
void check_declared_nodes(std::string_view where, std::int64_t num_nodes, std::int64_t num_edges);

}  // namespace nearhop
