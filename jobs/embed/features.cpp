#include <nearhop/datasets/collection_formats.h>
#include <nearhop/datasets/data_kind.h>
#include <nearhop/datasets/folder.h>
#include <nearhop/datasets/join_tables.h>
#include <nearhop/datasets/node_features.h>
#include <nearhop/datasets/npz.h>
#include <nearhop/engine/check.h>
#include <nearhop/graph/sampling/rows.h>
#include <nearhop/jobs/embed/features.h>

namespace nearhop {
namespace {

// By the names of its arrays or files alone.
bool holds_features(const std::filesystem::path& path) {
  const InputFormat format = input_format({path});
  if (format != InputFormat::kNpz && format != InputFormat::kOgb) return false;
  if (data_kind(path) != DataKind::kNodes) return false;
  if (format == InputFormat::kOgb) {
    const Folder folder(path);
    return folder.contains(folder.prefix_of(kOgbMark).value_or("") + "node-feat.csv");
  }
  const NpzReader file(path);
  return std::ranges::any_of(std::array{"x", "node_features", "attr_matrix", "attr_indptr"},
                             [&](const char* name) { return file.contains(name); });
}

}  // namespace

MethodSettings with_features_of(const InputPaths& inputs, MethodSettings settings) {
  const bool lacks_them = settings.method == "sage" && !settings.files.contains("features");
  if (lacks_them && inputs.size() == 1 && holds_features(inputs[0])) {
    settings.files["features"] = inputs[0];
  }
  return settings;
}

Features read_features_of(const Ids& ids, const NodeTables& tables) {
  const std::string name = tables.features.string();
  require<FileError>(!ids.is_bipartite(), name,
                     "the graph is bipartite, so an id in this file could name two nodes");
  Ids known;
  Features x;
  if (input_format({tables.features}) == InputFormat::kTable) {
    const NodeFeatures table = read_node_features(tables);
    known = table.ids;
    x = as_features(table.x);
  } else {
    x = read_dataset(tables.features, {.with_targets = false}).x;
    require<FileError>(x.defined(), name, "it has no node features");
    known = Ids::numbered(x.rows());
  }
  if (known == ids) return x;
  std::vector<NodeId> rows(ids.size());
  for (std::int64_t node = 0; node < ids.size(); ++node) {
    const std::optional<NodeId> row = known.find(ids[node]);
    if (!row) fail<FileError>(name, "it has no features for the id '{}'", ids[node]);
    rows[node] = *row;
  }
  return take_rows(x, Tensor::of(rows));
}

}  // namespace nearhop
