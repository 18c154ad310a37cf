// Any of the kinds of data that a job can take.
#pragma once

#include <nearhop/datasets/collection.h>
#include <nearhop/datasets/interactions.h>
#include <nearhop/datasets/triples.h>

#include <variant>

namespace nearhop {

using Data = std::variant<Dataset, GraphCollection, KnowledgeGraph, Interactions>;

struct DataOptions {
  /// Which of the file's splits, or of the folds, to take.
  std::int64_t split = 0;
  std::uint64_t seed = 0;
  /// As in CollectionOptions.
  std::optional<TargetKind> target{};
  bool attributes = true;
  /// If positive, the labelled nodes or graphs are dealt into this many folds, whatever splits the
  /// file has. Fold `split` is the test set, and the next one validates.
  int folds = 0;
  /// With folds: fold `split` validates, all others train, and there is no test set.
  bool no_test = false;
  /// As in CollectionOptions.
  bool with_targets = true;
  LabelRanges labels{};
  /// For one graph, as in ReadOptions.
  NodeTables tables{};
};

/// With the reader that data_kind() names. An option that this kind has no use for is an error.
Data read_data(const std::filesystem::path& path, const DataOptions& options = {});

/// 16 hexadecimal digits that depend on all edges, features, targets and splits.
std::string fingerprint(const Data& data);

}  // namespace nearhop
