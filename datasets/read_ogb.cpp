// The raw CSV files of the Open Graph Benchmark. Nodes are numbered from 0 within each graph, and
// two lists of counts say which rows belong to which graph.
#include <nearhop/datasets/collection_formats.h>
#include <nearhop/datasets/edge_rows.h>
#include <nearhop/datasets/number_rows.h>

#include <array>
#include <cmath>

namespace nearhop {
namespace {

using Counts = std::vector<std::int64_t>;

// The categories of OGB's molecules. Taking these wherever they fit gives all of its collections
// features of one width, so that a model from one can run on another.
constexpr std::array<std::int64_t, 9> kAtomCategories{119, 5, 12, 12, 10, 6, 6, 2, 2};
constexpr std::array<std::int64_t, 3> kBondCategories{5, 6, 2};
// Larger whole numbers are taken for quantities.
constexpr float kMaxCategory = 1 << 14;

Counts read_offsets(NumberRows& rows) {
  Counts offsets{0};
  while (rows.next(1)) offsets.push_back(offsets.back() + rows.whole(0, "a count", 0, kMaxNodes));
  return offsets;
}

Graph read_edges(NumberRows rows, const Counts& nodes, const Counts& edges, const RowCount& count) {
  Counts src;
  Counts dst;
  for (std::size_t g = 0; rows.next(2);) {
    if (std::ssize(src) == count.count) count.check(rows.lines(), count.count + 1);
    while (edges[g + 1] <= std::ssize(src)) ++g;
    const std::int64_t last = nodes[g + 1] - nodes[g] - 1;
    src.push_back(nodes[g] + rows.whole(0, "a node of its own graph", 0, last));
    dst.push_back(nodes[g] + rows.whole(1, "a node of its own graph", 0, last));
  }
  count.check(rows.lines(), std::ssize(src));
  return Graph::from_edges(Tensor::of(src), Tensor::of(dst), nodes.back());
}

// Columns of 0 and 1 are binary tasks, even if there is only one.
std::optional<TargetKind> kind_of(const Tensor& labels) {
  const auto is_flag = [](double value) { return value == 0 || value == 1 || std::isnan(value); };
  if (std::ranges::all_of(labels.to_vector<double>(), is_flag)) return TargetKind::kMultiLabel;
  return std::nullopt;
}

// `prefix` names the split's folder.
void read_split(const Folder& folder, const std::string& prefix, GraphCollection& data) {
  const std::array<std::pair<const char*, Tensor*>, 3> sets{
      {{"train.csv", &data.train}, {"valid.csv", &data.val}, {"test.csv", &data.test}}};
  const Tensor labelled = labelled_rows(data.y);
  std::vector<const char*> listed_in(data.num_graphs());
  for (const auto& [name, mask] : sets) {
    *mask = Tensor::zeros(labelled.spec());
    for (NumberRows rows(folder.open(prefix + name)); rows.next(1);) {
      const std::int64_t g = rows.whole(0, "a graph number", 0, data.num_graphs() - 1);
      if (listed_in[g] != nullptr) rows.lines().fail("graph {} is already in {}", g, listed_in[g]);
      listed_in[g] = name;
      mask->mutable_data<bool>()[g] = labelled.data<bool>()[g];
    }
  }
}

// Such as split/scaffold/.
std::vector<std::string> split_folders(const Folder& folder) {
  std::vector<std::string> found;
  for (const std::string& name : folder.ending_in(".csv")) {
    if (("/" + name).find("/split/") == std::string::npos) continue;
    found.push_back(name.substr(0, name.rfind('/') + 1));
  }
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

}  // namespace

Counts find_categories(Tensor& features, bool of_edges) {
  const std::span<const std::int64_t> standard =
      of_edges ? std::span<const std::int64_t>(kBondCategories) : kAtomCategories;
  Counts counts(features.cols());
  const auto* value = features.data<float>();
  for (std::int64_t row = 0; row < features.rows(); ++row) {
    for (std::int64_t& count : counts) {
      if (*value < 0 || *value > kMaxCategory || *value != std::trunc(*value)) return {};
      count = std::max(count, static_cast<std::int64_t>(*value++) + 1);
    }
  }
  if (!counts.empty()) features = features.to(DType::kInt64);
  const bool fits = std::ranges::equal(counts, standard, std::less_equal{});
  return fits ? Counts(standard.begin(), standard.end()) : counts;
}

GraphCollection read_ogb(const Folder& folder, const std::string& prefix,
                         const CollectionOptions& options) {
  const auto has = [&](const char* name) { return folder.contains(prefix + name); };
  const auto rows_of = [&](const char* name, bool may_lack = false) {
    return NumberRows(folder.open(prefix + name), may_lack);
  };
  require(!has("node-label.csv"), prefix + "node-label.csv",
          "only OGB's collections of graphs (ogbg) are read; save a node dataset as an .npz file");
  NumberRows node_counts = rows_of("num-node-list.csv");
  NumberRows edge_counts = rows_of("num-edge-list.csv");
  const Counts nodes = read_offsets(node_counts);
  const Counts edges = read_offsets(edge_counts);
  const RowCount num_graphs{std::ssize(nodes) - 1, "graphs in num-node-list.csv"};
  const RowCount num_nodes{nodes.back(), "nodes in num-node-list.csv"};
  const RowCount num_edges{edges.back(), "edges in num-edge-list.csv"};
  require<FileError>(num_graphs.count > 0, node_counts.lines().name(), "it lists no graphs");
  num_graphs.check(edge_counts.lines(), std::ssize(edges) - 1);

  GraphCollection data;
  data.offsets = Tensor::of(nodes);
  if (options.with_targets && has("graph-label.csv")) {
    const Tensor y = read_table(rows_of("graph-label.csv", true), num_graphs, DType::kFloat64);
    set_targets(data, make_targets(prefix + "graph-label.csv", y,
                                   options.target ? options.target : kind_of(y)));
    const std::vector<std::string> splits = split_folders(folder);
    data.num_splits = std::ssize(splits);
    if (options.split >= 0 && options.split < data.num_splits) {
      read_split(folder, splits[options.split], data);
    }
  }
  if (has("node-feat.csv")) {
    data.x = read_table(rows_of("node-feat.csv"), num_nodes, DType::kFloat32);
    data.node_categories = find_categories(data.x, /*of_edges=*/false);
  }
  if (has("edge-feat.csv")) {
    data.edge_attr = read_table(rows_of("edge-feat.csv"), num_edges, DType::kFloat32);
    data.edge_categories = find_categories(data.edge_attr, /*of_edges=*/true);
  }
  data.graph = read_edges(rows_of("edge.csv"), nodes, edges, num_edges);
  add_reverse_edges(data.graph, {&data.edge_attr});
  return data;
}

}  // namespace nearhop
