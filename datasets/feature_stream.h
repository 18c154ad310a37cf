// Internal: a dataset whose features come a block of rows at a time, so that no reader need hold
// them all.
#pragma once

#include <nearhop/datasets/dataset.h>
#include <nearhop/datasets/node_features.h>

#include <functional>

namespace nearhop {

struct FeatureStream {
  /// `nodes` is int32, and names the block's rows.
  using Visit = std::function<void(const Tensor& nodes, const Features& rows)>;

  bool defined() const { return each_block != nullptr; }

  std::int64_t rows = 0;
  std::int64_t cols = 0;
  DType dtype = DType::kFloat32;
  /// Whether the blocks are sparse, and then they come in order.
  bool is_sparse = false;
  /// Whether read_dataset() would make dense ones sparse if is_better_sparse() says so.
  bool may_become_sparse = false;
  /// Gives each node's row once, and may be called once.
  std::function<void(const Visit&)> each_block{};
};

struct StreamedDataset {
  /// Without its features.
  Dataset data;
  FeatureStream features{};
  /// Whether the graph is that of a graph store, node for node and edge for edge.
  bool is_stored = false;
};

/// As read_dataset(). The features that stream are the row-major and CSR arrays of an .npz file,
/// and tables that can be read twice. Others are read whole.
StreamedDataset stream_dataset(const std::filesystem::path& path, const ReadOptions& options);
/// Of features that are in memory.
StreamedDataset as_streamed(Dataset data);

/// Undefined if the file has no features, or none in a form that streams.
FeatureStream stream_npz_features(const std::filesystem::path& path);
/// As read_node_features(), but leaves x undefined. The stream reads the table a second time.
NodeFeatures list_node_features(const NodeTables& tables, FeatureStream& stream);

/// For features with this share of nonzeros.
bool is_better_sparse(double density);

}  // namespace nearhop
