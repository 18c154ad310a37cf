// The TU format of Morris et al.: one text file for each array, with nodes and graphs numbered from
// 1 across the whole collection.
#include <nearhop/datasets/collection_formats.h>
#include <nearhop/datasets/growing.h>
#include <nearhop/datasets/number_rows.h>
#include <nearhop/graph/one_hot.h>

#include <cmath>
#include <set>

namespace nearhop {
namespace {

class TuFiles {
 public:
  TuFiles(const Folder& folder, const std::string& prefix) : folder_(folder), prefix_(prefix) {}

  std::string name(std::string_view part) const { return fmt::format("{}_{}.txt", prefix_, part); }
  bool has(std::string_view part) const { return folder_.contains(name(part)); }
  NumberRows rows(std::string_view part, bool may_lack = false) const {
    return NumberRows(folder_.open(name(part)), {.may_lack = may_lack});
  }

 private:
  const Folder& folder_;
  const std::string& prefix_;
};

std::vector<std::int64_t> read_offsets(NumberRows rows) {
  std::vector<std::int64_t> offsets{0};
  while (rows.next(1)) {
    const std::int64_t last = std::ssize(offsets) - 1;
    if (rows.whole(0, "a graph number", std::max<std::int64_t>(last, 1), last + 1) > last) {
      offsets.push_back(offsets.back());
    }
    ++offsets.back();
  }
  require<FileError>(offsets.size() > 1, rows.lines().name(), "it lists no nodes");
  return offsets;
}

std::int64_t graph_of(std::span<const std::int64_t> offsets, std::int64_t node) {
  return std::ranges::upper_bound(offsets, node) - offsets.begin() - 1;
}

// Nothing states the number of edges. But a list that was cut off shows: after many undirected
// graphs comes one that lacks a direction, or several nodes with no edges, and no edge follows.
void check_for_truncation(const std::string& name, const Graph& graph,
                          std::span<const std::int64_t> offsets) {
  constexpr std::int64_t kMany = 20;
  if (std::ssize(offsets) - 1 <= kMany) return;
  const Graph reversed = graph.transposed();
  const CsrView in(graph.structure());
  const CsrView out(reversed.structure());
  for (std::int64_t g = 0; g + 1 < std::ssize(offsets); ++g) {
    const std::int64_t begin = offsets[g];
    const std::int64_t end = offsets[g + 1];
    bool is_usual = end - begin == 1 || in.offsets[begin] < in.offsets[end];
    for (std::int64_t node = begin; node < end && is_usual; ++node) {
      is_usual = std::ranges::equal(in.row(node), out.row(node));
    }
    if (is_usual) continue;
    require<FileError>(g < kMany || in.offsets[end] < in.num_edges, name,
                       "it seems to be truncated: its edges stop at graph {} of {}", g + 1,
                       offsets.size() - 1);
    return;
  }
}

Graph read_edges(NumberRows rows, std::span<const std::int64_t> offsets) {
  Growing<NodeId> src;
  Growing<NodeId> dst;
  for (std::int64_t g = 0; rows.next(2);) {
    const std::int64_t from = rows.whole(0, "a node number", 1, offsets.back()) - 1;
    const std::int64_t to = rows.whole(1, "a node number", 1, offsets.back()) - 1;
    if (from < offsets[g] || from >= offsets[g + 1]) g = graph_of(offsets, from);
    if (to < offsets[g] || to >= offsets[g + 1])
      rows.lines().fail("the edge joins graph {} to graph {}", g + 1, graph_of(offsets, to) + 1);
    src.push_back(static_cast<NodeId>(from));
    dst.push_back(static_cast<NodeId>(to));
  }
  require<FileError>(src.size() > 0, rows.lines().name(), "it lists no edges");
  Graph graph = Graph::from_edges(src.tensor(), dst.tensor(), offsets.back());
  check_for_truncation(rows.lines().name(), graph, offsets);
  return graph;
}

// As in PyG, the smallest label of each column is its category 0.
std::vector<LabelRange> ranges_of(const Tensor& labels) {
  std::vector<LabelRange> ranges;
  for (std::int64_t column = 0; column < labels.cols(); ++column) {
    const auto [least, most] =
        std::ranges::minmax(labels.narrow(1, column, 1).to_vector<std::int64_t>());
    ranges.push_back({least, most - least + 1});
  }
  return ranges;
}

Tensor one_hot_labels(const std::string& name, Tensor labels, std::span<const LabelRange> ranges) {
  require(labels.cols() == std::ssize(ranges), name,
          "expected {} columns of labels, as in training; found {}", ranges.size(), labels.cols());
  const MutableMatrixRef matrix = labels.mutable_matrix();
  std::vector<std::int64_t> counts;
  for (std::int64_t column = 0; column < labels.cols(); ++column) {
    const auto [least, count] = ranges[column];
    counts.push_back(count);
    for (std::int64_t row = 0; row < labels.rows(); ++row) {
      std::int64_t& label = matrix.row<std::int64_t>(row)[column];
      require(label >= least && label < least + count, name,
              "row {} has the label {}, but those in training were from {} to {}", row + 1, label,
              least, least + count - 1);
      label -= least;
    }
  }
  return one_hot("the labels", labels, counts).to_dense();
}

// `of` is "node" or "edge". If there are no `ranges` yet, they become those of the labels.
Tensor read_features(const TuFiles& files, const std::string& of, const RowCount& count,
                     bool with_attributes, std::vector<LabelRange>& ranges) {
  Tensor labels;
  if (files.has(of + "_labels") || !ranges.empty()) {
    const Tensor values = read_table(files.rows(of + "_labels"), count, DType::kInt64);
    if (ranges.empty()) ranges = ranges_of(values);
    labels = one_hot_labels(files.name(of + "_labels"), values, ranges);
  }
  if (!files.has(of + "_attributes") || (labels.defined() && !with_attributes)) return labels;
  Tensor attributes = read_table(files.rows(of + "_attributes"), count, DType::kFloat32);
  if (!labels.defined()) return attributes;
  Tensor both = Tensor::empty({{count.count, attributes.cols() + labels.cols()}});
  both.narrow(1, 0, attributes.cols()).copy_from(attributes);
  both.narrow(1, attributes.cols(), labels.cols()).copy_from(labels);
  return both;
}

// Numbers the labels from 0, in their order. Returns them.
std::vector<std::int64_t> renumber(Tensor& labels) {
  const std::span values(labels.mutable_data<double>(), labels.numel());
  std::set<std::int64_t> distinct;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    if (value != std::trunc(value) || std::abs(value) > 0x1p53) return {};
    distinct.insert(static_cast<std::int64_t>(value));
  }
  std::vector<std::int64_t> originals(distinct.begin(), distinct.end());
  for (double& value : values) {
    if (std::isnan(value)) continue;
    value = static_cast<double>(
        std::ranges::lower_bound(originals, static_cast<std::int64_t>(value)) - originals.begin());
  }
  return originals;
}

void read_targets(const TuFiles& files, const RowCount& count, std::optional<TargetKind> kind,
                  GraphCollection& data) {
  const bool has_labels = files.has("graph_labels");
  const bool has_attributes = files.has("graph_attributes");
  if (!has_labels && !has_attributes) return;
  require(kind || !has_labels || !has_attributes, "targets",
          "there are both graph_labels (classes) and graph_attributes (regression); say which with "
          "the target option");
  if (!kind && has_attributes) kind = TargetKind::kRegression;
  const bool takes_attributes = !has_labels || (has_attributes && kind == TargetKind::kRegression);
  const std::string_view part = takes_attributes ? "graph_attributes" : "graph_labels";
  Tensor values = read_table(files.rows(part, true), count, DType::kFloat64);
  const bool is_numbered = values.cols() == 1 && kind != TargetKind::kRegression;
  const auto originals = is_numbered ? renumber(values) : std::vector<std::int64_t>();
  set_targets(data, make_targets(files.name(part), values, kind));
  if (data.target == TargetKind::kClasses && is_numbered) data.class_labels = originals;
}

}  // namespace

GraphCollection read_tu(const Folder& folder, const std::string& prefix,
                        const CollectionOptions& options) {
  const TuFiles files(folder, prefix);
  const std::vector<std::int64_t> offsets = read_offsets(files.rows("graph_indicator"));
  const std::string counted = files.name("graph_indicator");
  GraphCollection data;
  data.offsets = Tensor::of(offsets);
  data.labels = options.labels;
  for (const std::string of : {"node", "edge"}) {
    data.left_out_attributes |=
        !options.attributes && files.has(of + "_labels") && files.has(of + "_attributes");
  }
  if (options.with_targets)
    read_targets(files, {data.num_graphs(), "graphs in " + counted}, options.target, data);
  data.x = read_features(files, "node", {offsets.back(), "nodes in " + counted}, options.attributes,
                         data.labels.nodes);
  data.graph = read_edges(files.rows("A"), offsets);
  data.edge_attr =
      read_features(files, "edge", {data.graph.num_edges(), "edges in " + files.name("A")},
                    options.attributes, data.labels.edges);
  return data;
}

}  // namespace nearhop
