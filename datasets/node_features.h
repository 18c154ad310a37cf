// The features of nodes, from a table keyed by id.
#pragma once

#include <nearhop/datasets/node_tables.h>
#include <nearhop/engine/tensor.h>

namespace nearhop {

struct NodeFeatures {
  Ids ids;
  /// float32, with a row for each id.
  Tensor x;
  /// Names, or else positions if the table holds labels too, or else nothing.
  std::vector<std::string> columns;
  InputSummary summary;
};

/// Reads `tables.features`. A malformed row, or a second row for an id, is a FileError.
NodeFeatures read_node_features(const NodeTables& tables);

}  // namespace nearhop
