#include <nearhop/datasets/feature_stream.h>
#include <nearhop/datasets/id_list.h>
#include <nearhop/datasets/node_features.h>
#include <nearhop/datasets/table/reader.h>
#include <nearhop/datasets/text.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>

namespace nearhop {
namespace {

struct FeatureBlock {
  std::int64_t sequence;
  std::vector<std::string> ids;
  std::vector<float> values;
};

table::Schema feature_schema(const NodeTables& tables) {
  std::error_code ignored;
  const bool has_labels = std::filesystem::equivalent(tables.features, tables.labels, ignored);
  return {has_labels ? table::Kind::kLabelledFeatures : table::Kind::kFeatures,
          {.source = tables.id_column, .target = has_labels ? tables.label_column : ""},
          tables.feature_columns};
}

// In the order of the file, and holding only one round of the reader's.
void each_feature_block(table::Reader& reader, const std::function<void(FeatureBlock&)>& use) {
  std::vector<std::vector<FeatureBlock>> by_worker(kMaxThreads);
  const auto keep = [&](const table::Rows& rows, std::int64_t sequence, int worker) {
    by_worker[worker].push_back({sequence, {rows.first.begin(), rows.first.end()}, rows.numbers});
  };
  for (bool has_more = true; has_more;) {
    has_more = reader.read_round(keep);
    std::vector<FeatureBlock> blocks;
    for (std::vector<FeatureBlock>& part : by_worker) {
      std::ranges::move(part, std::back_inserter(blocks));
      part.clear();
    }
    std::ranges::sort(blocks, {}, &FeatureBlock::sequence);
    for (FeatureBlock& block : blocks) use(block);
  }
}

// Finds the node of each row, when a table is read a second time.
class RowPlacer {
 public:
  RowPlacer(const Ids& ids, std::string name)
      : ids_(ids), name_(std::move(name)), is_filled_(ids.size()) {}

  NodeId operator()(const std::string& id) {
    const std::optional<NodeId> node = ids_.find(id);
    if (!node || is_filled_[*node]) refuse_change();
    is_filled_[*node] = true;
    return *node;
  }
  void require_all() const {
    if (std::ranges::count(is_filled_, false) > 0) refuse_change();
  }
  [[noreturn]] void refuse_change() const {
    fail<FileError>(name_, "it changed while it was read");
  }

 private:
  Ids ids_;
  std::string name_;
  std::vector<bool> is_filled_;
};

struct FeatureRow {
  std::string_view id;
  const float* values;
};

struct FeatureTable {
  NodeFeatures features;  // without x
  std::int64_t width;
  std::vector<FeatureBlock> blocks;
  std::vector<FeatureRow> rows;  // by node
};

FeatureTable read_feature_table(const NodeTables& tables, bool keeps_values) {
  table::Reader reader(feature_schema(tables), InputPaths{tables.features});
  std::vector<FeatureBlock> blocks;
  each_feature_block(reader, [&](FeatureBlock& block) {
    if (!keeps_values) block.values = std::vector<float>();
    blocks.push_back(std::move(block));
  });
  const std::int64_t width = reader.schema().num_numbers();
  require<FileError>(width > 0, tables.features.string(), "it has no columns of features");
  std::vector<FeatureRow> rows;
  for (const FeatureBlock& block : blocks) {
    for (std::size_t row = 0; row < block.ids.size(); ++row)
      rows.push_back({block.ids[row], keeps_values ? &block.values[row * width] : nullptr});
  }
  std::ranges::sort(rows, [](const auto& a, const auto& b) { return id_precedes(a.id, b.id); });
  if (const auto twin = std::ranges::adjacent_find(rows, {}, &FeatureRow::id); twin != rows.end())
    fail<FileError>(tables.features.string(), "it has two rows for {}", excerpt(twin->id));
  IdList ids;
  for (const FeatureRow& row : rows) ids.add(row.id, Side::kSource);
  return {{std::move(ids).finish(false), {}, reader.schema().number_columns(), reader.summary()},
          width,
          std::move(blocks),
          std::move(rows)};
}

}  // namespace

NodeFeatures read_node_features(const NodeTables& tables) {
  FeatureTable table = read_feature_table(tables, /*keeps_values=*/true);
  Tensor& x = table.features.x = Tensor::empty({{std::ssize(table.rows), table.width}});
  parallel_each(x.rows(), table.width, [&, out = x.mutable_matrix()](std::int64_t node) {
    std::copy_n(table.rows[node].values, table.width, out.row<float>(node));
  });
  return table.features;
}

NodeFeatures list_node_features(const NodeTables& tables, FeatureStream& stream) {
  const FeatureTable listed = read_feature_table(tables, /*keeps_values=*/false);
  stream = {.rows = listed.features.ids.size(), .cols = listed.width, .may_become_sparse = true};
  stream.each_block = [tables, ids = listed.features.ids,
                       width = listed.width](const FeatureStream::Visit& visit) {
    table::Reader reader(feature_schema(tables), InputPaths{tables.features});
    RowPlacer place(ids, tables.features.string());
    each_feature_block(reader, [&](const FeatureBlock& block) {
      const std::int64_t rows = std::ssize(block.ids);
      if (std::ssize(block.values) != rows * width) place.refuse_change();
      std::vector<NodeId> nodes(rows);
      std::ranges::transform(block.ids, nodes.begin(), std::ref(place));
      visit(Tensor::of(nodes), Tensor::borrow(block.values.data(), {{rows, width}}));
    });
    place.require_all();
  };
  return listed.features;
}

}  // namespace nearhop
