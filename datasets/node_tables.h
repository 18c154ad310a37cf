// A dataset from a user's own files: edges in any format, and tables keyed by id.
#pragma once

#include <nearhop/datasets/input.h>
#include <nearhop/graph/ids.h>

namespace nearhop {

struct NodeTables {
  /// Files of edges beyond the first.
  InputPaths more_edges{};
  /// The rows of a table are undirected unless this says otherwise. Other formats are as stored.
  InputOptions edges{};
  /// Either may be left out, and they may be one file.
  std::filesystem::path features{};
  std::filesystem::path labels{};
  /// By name or by position from 1. Left empty, they are found as docs/formats.md says.
  std::string id_column{};
  std::string label_column{};
  std::vector<std::string> feature_columns{};

  /// Whether any option is set.
  bool is_given() const;
};

/// What the files called things, and how they were read.
struct Provenance {
  Ids ids{};
  /// Empty for regression.
  std::vector<std::string> classes{};
  /// With the columns of features that were taken, so that new files can be read alike.
  NodeTables tables{};
  InputSummary summary{};
};

}  // namespace nearhop
