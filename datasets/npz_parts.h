// Internal: the parts of an .npz file that one graph and a collection of graphs have in common.
#pragma once

#include <nearhop/datasets/collection.h>
#include <nearhop/datasets/dataset.h>
#include <nearhop/datasets/feature_stream.h>
#include <nearhop/datasets/npz.h>

namespace nearhop {

/// The array that marks a collection.
inline constexpr const char* kGraphOffsets = "graph_offsets";

void read_labels(const NpzReader& file, std::optional<TargetKind> kind, Dataset& data);
/// Also reads the values per edge. The file's own edges are read unless a graph is `given`.
void read_edges(const NpzReader& file, std::optional<NodeCounts> num_nodes,
                const std::optional<Graph>& given, Dataset& data);
/// Masks over the rows of data.y, each of which errors call a `unit`.
void read_split(const NpzReader& file, const ReadOptions& options, std::string_view unit,
                Dataset& data);

StreamedDataset read_npz_dataset(const std::filesystem::path& path, const ReadOptions& options,
                                 bool streams);
bool holds_npz_collection(const std::filesystem::path& path);
GraphCollection read_npz_collection(const NpzReader& file, const CollectionOptions& options,
                                    const std::optional<Graph>& graph);

}  // namespace nearhop
