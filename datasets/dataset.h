// A graph whose nodes have features and targets, and the files that hold one.
#pragma once

#include <nearhop/datasets/node_tables.h>
#include <nearhop/datasets/targets.h>
#include <nearhop/graph/features.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace nearhop {

struct Whole;

struct Dataset {
  Graph graph;
  /// float32. Undefined if the file has no features.
  Features x;
  /// In the form that `target` says. Undefined, like the masks, if the file has no labels.
  Tensor y;
  TargetKind target = TargetKind::kClasses;
  /// 0 unless the targets are classes.
  std::int64_t num_classes = 0;
  /// Disjoint bool masks of labelled nodes.
  Tensor train;
  Tensor val;
  Tensor test;
  /// How many splits the file holds. If none, the masks are a random_split().
  std::int64_t num_splits = 0;
  /// Optional, in the graph's edge order: float32 [edges, width], and int64 types from 0.
  Tensor edge_attr{};
  Tensor edge_type{};
  std::int64_t num_edge_types = 0;
  /// Null unless the files name their nodes.
  std::shared_ptr<const Provenance> source{};
  /// Null unless the graph is a part. All else here is then for that part's own nodes and edges.
  std::shared_ptr<const Whole> whole{};

  std::int64_t num_nodes() const { return graph.num_dst(); }
  /// The width of a model's output.
  std::int64_t num_outputs() const {
    return target == TargetKind::kClasses ? num_classes : y.cols();
  }
  Dataset to(Device device) const;
};

struct ReadOptions {
  /// Which of the file's splits to take.
  std::int64_t split = 0;
  /// For the split of a file that has none.
  std::uint64_t seed = 0;
  /// Left out, it is told from the file.
  std::optional<TargetKind> target{};
  /// If not, targets and splits are neither read nor judged.
  bool with_targets = true;
  NodeTables tables{};
};

/// Reads an .npz file in any of the layouts in docs/formats.md, an OGB folder, or any input of
/// read_graph() with tables of features and labels. Features that are mostly zeros come back
/// sparse. Throws FileError for a file that is missing, damaged or inconsistent.
Dataset read_dataset(const std::filesystem::path& path, const ReadOptions& options = {});

/// Writes an .npz file that read_dataset() and NumPy read. It appears whole or not at all.
void write_dataset(const Dataset& data, const std::filesystem::path& path);

/// By node. None unless the files name their nodes.
std::vector<std::string> ids_of(const Dataset& data);

/// The number of true values in a bool mask; 0 if it is undefined.
std::int64_t count_selected(const Tensor& mask);
/// Their positions, in order.
std::vector<std::int64_t> selected_rows(const Tensor& mask);

}  // namespace nearhop
