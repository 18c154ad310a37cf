#include <nearhop/datasets/node_features.h>
#include <nearhop/datasets/table/reader.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>

namespace nearhop {
namespace {

struct Block {
  std::int64_t sequence;
  std::vector<std::string> ids;
  std::vector<float> values;
};

std::vector<Block> read_blocks(table::Reader& reader) {
  std::vector<std::vector<Block>> by_worker(kMaxThreads);
  const auto keep = [&](const table::Rows& rows, std::int64_t sequence, int worker) {
    by_worker[worker].push_back({sequence, {rows.first.begin(), rows.first.end()}, rows.numbers});
  };
  while (reader.read_round(keep)) {
  }
  std::vector<Block> blocks;
  for (std::vector<Block>& part : by_worker) std::ranges::move(part, std::back_inserter(blocks));
  std::ranges::sort(blocks, {}, &Block::sequence);
  return blocks;
}

}  // namespace

NodeFeatures read_node_features(const NodeTables& tables) {
  const std::string name = tables.features.string();
  std::error_code ignored;
  const bool has_labels = std::filesystem::equivalent(tables.features, tables.labels, ignored);
  table::Reader reader(
      {has_labels ? table::Kind::kLabelledFeatures : table::Kind::kFeatures,
       {.source = tables.id_column, .target = has_labels ? tables.label_column : ""},
       tables.feature_columns},
      InputPaths{tables.features});
  std::vector<Block> blocks = read_blocks(reader);
  const std::int64_t width = reader.schema().num_numbers();
  require<FileError>(width > 0, name, "it has no columns of features");

  std::vector<std::string_view> listed;
  for (const Block& block : blocks) listed.insert(listed.end(), block.ids.begin(), block.ids.end());
  NodeFeatures features{Ids::of(listed), {}, reader.schema().number_columns(), reader.summary()};
  features.x = Tensor::empty({{features.ids.size(), width}});
  auto* const x = features.x.mutable_data<float>();
  std::vector<bool> is_filled(features.ids.size());
  for (Block& block : blocks) {
    for (std::int64_t row = 0; row < std::ssize(block.ids); ++row) {
      const std::int64_t node = features.ids.find(block.ids[row]).value_or(0);
      if (is_filled[node]) fail<FileError>(name, "it has two rows for {}", excerpt(block.ids[row]));
      is_filled[node] = true;
      std::copy_n(block.values.begin() + row * width, width, x + node * width);
    }
    block = {};
  }
  return features;
}

}  // namespace nearhop
