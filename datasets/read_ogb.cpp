// The raw CSV files of the Open Graph Benchmark. Nodes are numbered from 0 within each graph, and
// two lists of counts say which rows belong to which graph.
#include <nearhop/datasets/collection_formats.h>
#include <nearhop/datasets/edge_rows.h>
#include <nearhop/datasets/growing.h>
#include <nearhop/datasets/matrix_files.h>
#include <nearhop/datasets/number_rows.h>
#include <nearhop/datasets/split.h>
#include <nearhop/graph/transforms.h>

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
  Growing<NodeId> src(count.count);
  Growing<NodeId> dst(count.count);
  for (std::size_t g = 0; rows.next(2);) {
    if (src.size() == count.count) count.check(rows.lines(), count.count + 1);
    while (edges[g + 1] <= src.size()) ++g;
    const std::int64_t last = nodes[g + 1] - nodes[g] - 1;
    src.push_back(
        static_cast<NodeId>(nodes[g] + rows.whole(0, "a node of its own graph", 0, last)));
    dst.push_back(
        static_cast<NodeId>(nodes[g] + rows.whole(1, "a node of its own graph", 0, last)));
  }
  count.check(rows.lines(), src.size());
  check_declared_nodes(rows.lines().name(), nodes.back(), count.count);
  return Graph::from_edges(src.tensor(), dst.tensor(), nodes.back());
}

// Columns of 0 and 1 are binary tasks, even if there is only one.
std::optional<TargetKind> kind_of(const Tensor& labels) {
  const auto is_flag = [](double value) { return value == 0 || value == 1 || std::isnan(value); };
  if (std::ranges::all_of(labels.to_vector<double>(), is_flag)) return TargetKind::kMultiLabel;
  return std::nullopt;
}

// `prefix` names the split's folder, and `thing` is what a row of the targets is for.
template <class Data>
void read_split(const Folder& folder, const std::string& prefix, std::string_view thing,
                Data& data) {
  const std::array<std::pair<const char*, Tensor*>, 3> sets{
      {{"train.csv", &data.train}, {"valid.csv", &data.val}, {"test.csv", &data.test}}};
  const Tensor labelled = labelled_rows(data.y);
  const std::string what = fmt::format("a {} number", thing);
  std::vector<const char*> listed_in(labelled.rows());
  for (const auto& [name, mask] : sets) {
    *mask = Tensor::zeros(labelled.spec());
    for (NumberRows rows(folder.open(prefix + name)); rows.next(1);) {
      const std::int64_t i = rows.whole(0, what, 0, labelled.rows() - 1);
      if (listed_in[i] != nullptr)
        rows.lines().fail("{} {} is already in {}", thing, i, listed_in[i]);
      listed_in[i] = name;
      mask->template mutable_data<bool>()[i] = labelled.data<bool>()[i];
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

// With what comes before the mark.
std::pair<Folder, std::string> open_ogb(const std::filesystem::path& path) {
  Folder folder(path);
  const std::optional<std::string> prefix = folder.prefix_of(kOgbMark);
  if (!prefix)
    fail<FileError>(path.string(), "expected TU's NAME{} or OGB's raw/{} in it", kTuMark, kOgbMark);
  // The split lies beside the raw folder.
  if (prefix->empty() && std::filesystem::is_directory(path / ".." / "split") &&
      std::filesystem::canonical(path).filename() == "raw") {
    return {Folder(path / ".."), "raw/"};
  }
  return {std::move(folder), *prefix};
}

// The files under raw/, and the counts that they must agree with.
class RawFiles {
 public:
  RawFiles(const Folder& folder, std::string prefix) : folder_(folder), prefix_(std::move(prefix)) {
    NumberRows node_counts = rows_of("num-node-list.csv");
    NumberRows edge_counts = rows_of("num-edge-list.csv");
    nodes_ = read_offsets(node_counts);
    edges_ = read_offsets(edge_counts);
    require<FileError>(nodes_.size() > 1, node_counts.lines().name(), "it lists no graphs");
    graphs().check(edge_counts.lines(), std::ssize(edges_) - 1);
  }

  bool has(const char* name) const { return folder_.contains(prefix_ + name); }
  NumberRows rows_of(const char* name, bool may_lack = false) const {
    return NumberRows(folder_.open(prefix_ + name), {.may_lack = may_lack});
  }

  const Counts& node_offsets() const { return nodes_; }
  RowCount graphs() const { return {std::ssize(nodes_) - 1, "graphs in num-node-list.csv"}; }
  RowCount nodes() const { return {nodes_.back(), "nodes in num-node-list.csv"}; }
  RowCount edges() const { return {edges_.back(), "edges in num-edge-list.csv"}; }

  Graph graph() const { return read_edges(rows_of("edge.csv"), nodes_, edges_, edges()); }

 private:
  const Folder& folder_;
  std::string prefix_;
  Counts nodes_;
  Counts edges_;
};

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

GraphCollection read_ogb(const std::filesystem::path& path, const CollectionOptions& options) {
  const auto [folder, prefix] = open_ogb(path);
  require(!folder.contains(prefix + "node-label.csv"), prefix + "node-label.csv",
          "this is a dataset of nodes; read it with read_dataset");
  const RawFiles raw(folder, prefix);
  GraphCollection data;
  data.offsets = Tensor::of(raw.node_offsets());
  if (options.with_targets && raw.has("graph-label.csv")) {
    const Tensor y =
        read_table(raw.rows_of("graph-label.csv", true), raw.graphs(), DType::kFloat64);
    set_targets(data, make_targets(prefix + "graph-label.csv", y,
                                   options.target ? options.target : kind_of(y)));
    const std::vector<std::string> splits = split_folders(folder);
    data.num_splits = std::ssize(splits);
    if (options.split >= 0 && options.split < data.num_splits) {
      read_split(folder, splits[options.split], "graph", data);
    }
  }
  if (raw.has("node-feat.csv")) {
    data.x = read_table(raw.rows_of("node-feat.csv"), raw.nodes(), DType::kFloat32);
    data.node_categories = find_categories(data.x, /*of_edges=*/false);
  }
  if (raw.has("edge-feat.csv")) {
    data.edge_attr = read_table(raw.rows_of("edge-feat.csv"), raw.edges(), DType::kFloat32);
    data.edge_categories = find_categories(data.edge_attr, /*of_edges=*/true);
  }
  data.graph = raw.graph();
  add_reverse_edges(data.graph, {&data.edge_attr});
  return data;
}

Dataset read_ogb_nodes(const std::filesystem::path& path, const ReadOptions& options) try {
  const auto [folder, prefix] = open_ogb(path);
  const RawFiles raw(folder, prefix);
  require(raw.graphs().count == 1, "num-node-list.csv",
          "this is a collection of graphs; read it with read_collection");
  Dataset data;
  if (raw.has("node-feat.csv"))
    data.x = read_table(raw.rows_of("node-feat.csv"), raw.nodes(), DType::kFloat32);
  data.graph = raw.graph();
  if (raw.has("edge-feat.csv")) {
    data.edge_attr = read_table(raw.rows_of("edge-feat.csv"), raw.edges(), DType::kFloat32);
    add_reverse_edges(data.graph, {&data.edge_attr});
  } else {
    data.graph = to_undirected(data.graph);
  }
  if (!options.with_targets || !raw.has("node-label.csv")) return data;
  const Tensor y = read_table(raw.rows_of("node-label.csv", true), raw.nodes(), DType::kFloat64);
  const Targets targets = make_targets(prefix + "node-label.csv", y, options.target);
  std::tie(data.y, data.target, data.num_classes) =
      std::tie(targets.y, targets.kind, targets.num_classes);
  const std::vector<std::string> splits = split_folders(folder);
  data.num_splits = std::ssize(splits);
  require(options.split >= 0 && options.split < std::max<std::int64_t>(data.num_splits, 1), "split",
          "number {} was asked for, but there are {}, from 0", options.split, data.num_splits);
  if (splits.empty()) {
    const Split split = random_split(data.y, {.seed = options.seed});
    std::tie(data.train, data.val, data.test) = std::tie(split.train, split.val, split.test);
  } else {
    read_split(folder, splits[options.split], "node", data);
  }
  return data;
} catch (const InvalidArgument& error) {
  fail<FileError>(path.string(), "{}", error.what());
}

Graph read_ogb_graph(const std::filesystem::path& path) try {
  const auto [folder, prefix] = open_ogb(path);
  return RawFiles(folder, prefix).graph();
} catch (const InvalidArgument& error) {
  fail<FileError>(path.string(), "{}", error.what());
}

}  // namespace nearhop
