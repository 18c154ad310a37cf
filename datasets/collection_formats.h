// Internal: the readers behind read_collection(), which adds default features and a split.
#pragma once

#include <nearhop/datasets/collection.h>
#include <nearhop/datasets/folder.h>

namespace nearhop {

/// How the name of the file that marks each format ends.
inline constexpr std::string_view kTuMark = "_graph_indicator.txt";
inline constexpr std::string_view kOgbMark = "num-node-list.csv";

/// `prefix` is what comes before the mark.
GraphCollection read_tu(const Folder& folder, const std::string& prefix,
                        const CollectionOptions& options);
GraphCollection read_ogb(const std::filesystem::path& path, const CollectionOptions& options);
/// An OGB folder of one graph. Its edges become undirected.
Dataset read_ogb_nodes(const std::filesystem::path& path, const ReadOptions& options);

void set_targets(GraphCollection& data, const Targets& targets);
/// If a float32 matrix holds only categories, makes it int64 and returns how many each column has.
std::vector<std::int64_t> find_categories(Tensor& features, bool of_edges);

}  // namespace nearhop
