// The labels of nodes, from a table keyed by id.
#pragma once

#include <nearhop/datasets/input.h>

namespace nearhop {

struct NodeLabels {
  /// Distinct. Both are sorted by length and then by bytes, so whole numbers are in order.
  std::vector<std::string> ids;
  std::vector<std::string> classes;
  /// ids[i] has the classes labels[offsets[i]] to labels[offsets[i + 1] - 1]: at least one, rising.
  std::vector<std::int64_t> offsets;
  std::vector<std::int32_t> labels;
  InputSummary summary;

  bool is_multilabel() const { return labels.size() > ids.size(); }
};

/// Reads rows of id and label, as text or Parquet. A node with several labels has several rows, and
/// one with an empty label has none. `options.source` and `options.target` choose the two columns.
NodeLabels read_labels(const std::filesystem::path& path, const InputOptions& options = {});

}  // namespace nearhop
