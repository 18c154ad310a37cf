// The layouts differ only in the names and forms of their arrays, so each part of a dataset is
// looked for under all of its names, and parts of different layouts may be mixed.
#include <nearhop/datasets/dataset.h>
#include <nearhop/datasets/edge_rows.h>
#include <nearhop/datasets/feature_stream.h>
#include <nearhop/datasets/from_arrays.h>
#include <nearhop/datasets/join_tables.h>
#include <nearhop/datasets/matrix_files.h>
#include <nearhop/datasets/npz_arrays.h>
#include <nearhop/datasets/npz_parts.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/transforms.h>
#include <nearhop/graph/validation.h>

namespace nearhop {
namespace {

Features read_features(const NpzReader& file) {
  if (file.contains("attr_indptr")) return Features(read_scipy_matrix(file, "attr_"));
  const NamedArray array = read_any(file, {"x", "node_features", "attr_matrix"});
  if (!array.defined()) return {};
  require(array.values.rank() == 1 || array.values.rank() == 2, array.name,
          "expected [nodes, features], found shape {}", array.values.shape());
  const Tensor x = finite_floats(array).view({array.values.rows(), array.values.cols()});
  return as_features(x);
}

NamedArray label_array(const NpzReader& file) {
  return read_any(file, {"y", "node_labels", "labels", "y_multilabel", "y_regression"});
}

// What the arrays with a row per node agree on.
std::optional<NodeCounts> agreed_num_nodes(const NpzReader& file, const Dataset& data,
                                           const FeatureStream& stream = {}) {
  std::vector<std::pair<std::string_view, std::int64_t>> claims;
  if (data.x.defined()) claims.emplace_back("the features", data.x.rows());
  if (stream.defined()) claims.emplace_back("the features", stream.rows);
  if (data.y.defined()) claims.emplace_back("the labels", data.y.rows());
  for (const char* name : {"num_nodes", "adj_shape"}) {
    const NamedArray array = read_any(file, {name});
    if (!array.defined()) continue;
    for (const auto count : whole_numbers(array).to_vector<std::int64_t>())
      claims.emplace_back(name, count);
  }
  if (claims.empty()) {
    // Labels that are not wanted may still be all that counts the nodes without edges.
    const NamedArray labels = label_array(file);
    if (!labels.defined() || labels.values.rank() == 0) return std::nullopt;
    return labels.values.rows();
  }
  for (const auto& [name, count] : claims) {
    require(count == claims[0].second, "the number of nodes", "it is {} in {}, but {} in {}",
            claims[0].second, claims[0].first, count, name);
  }
  return claims[0].second;
}

Graph without_unit_weights(const Graph& graph) {
  const auto* const weight = graph.csr_weight().data<float>();
  const auto is_scaled = [=](std::int64_t e) { return weight[e] != 1; };
  if (weight == nullptr || find_first(graph.num_edges(), is_scaled)) return graph;
  return Graph(graph.shared_structure(), {}, graph.edge_order());
}

// A row for each edge that the file lists.
NamedArray read_per_edge(const NpzReader& file, const std::string& name, std::int64_t num_edges) {
  NamedArray array = read_any(file, {name});
  if (!array.defined()) return array;
  const int rank = array.values.rank();
  require((rank == 1 || rank == 2) && array.values.rows() == num_edges, name,
          "expected a row for each of {} edges, found shape {}", num_edges, array.values.shape());
  return array;
}

void read_edge_values(const NpzReader& file, Dataset& data) {
  const std::int64_t count = data.graph.num_edges();
  if (const NamedArray array = read_per_edge(file, "edge_attr", count); array.defined()) {
    data.edge_attr = finite_floats(array).view({count, array.values.cols()});
  }
  if (const NamedArray array = read_per_edge(file, "edge_type", count); array.defined()) {
    require(array.values.cols() == 1, array.name, "expected one type for each edge, found shape {}",
            array.values.shape());
    data.edge_type = whole_numbers(array).to(DType::kInt64).view({count});
    data.num_edge_types = check_nodes("edge types", array.name, data.edge_type,
                                      std::max<std::int64_t>(count, 1 << 16), "type");
  }
}

// What comes before the names of the matrix's arrays.
std::string matrix_prefix(const NpzReader& file) {
  const bool is_scipy = file.contains("format") || file.contains("indptr");
  require(is_scipy || file.contains("adj_indptr"), "no graph",
          "expected an array named edge_index, edges, adj_indptr or indptr; found: {}",
          fmt::join(std::span(file.names()).first(std::min(file.names().size(), 20UL)), ", "));
  return is_scipy ? "" : "adj_";
}

Graph read_matrix(const NpzReader& file, std::optional<NodeCounts> num_nodes) {
  const std::string prefix = matrix_prefix(file);
  for (const char* name : {"edge_attr", "edge_type"}) {
    require(!file.contains(name), name, "it needs the edges as a list, in edge_index or edges");
  }
  Graph graph = without_unit_weights(read_scipy_matrix(file, prefix)).sorted();
  if (!prefix.empty()) return to_undirected(graph);
  const std::int64_t count = num_nodes ? num_nodes->num_dst : graph.num_dst();
  require(graph.is_square() && graph.num_dst() == count, "shape",
          "expected a matrix of {0} by {0} nodes, found {1} by {2}", count, graph.num_dst(),
          graph.num_src());
  return graph;
}

Graph listed_edges(const NpzReader& file, const NamedArray& array,
                   std::optional<NodeCounts> num_nodes) {
  const bool is_directed = array.name == "edge_index";
  const int pair_axis = is_directed ? 0 : 1;
  require(array.values.rank() == 2 && array.values.shape()[pair_axis] == 2, array.name,
          "expected shape {}, found {}", is_directed ? "[2, edges]" : "[edges, 2]",
          array.values.shape());
  const Tensor pairs = whole_numbers(array);
  const auto ends = [&](int side) {
    return pairs.narrow(pair_axis, side, 1).view({pairs.numel() / 2});
  };
  const NamedArray weight = read_any(file, {"edge_weight"});
  const Tensor weights = weight.defined() ? finite_floats(weight) : Tensor();
  return build_from(array.name,
                    [&] { return Graph::from_edges(ends(0), ends(1), num_nodes, weights); });
}

// Features that are in `stream` are not read.
Dataset read_parts(const NpzReader& file, const ReadOptions& options,
                   const std::optional<Graph>& graph, const FeatureStream& stream = {}) {
  require(!file.contains(kGraphOffsets), kGraphOffsets,
          "this is a collection of graphs; read it with read_collection");
  Dataset data;
  if (!stream.defined()) data.x = read_features(file);
  if (options.with_targets) read_labels(file, options.target, data);
  read_edges(file, agreed_num_nodes(file, data, stream), graph, data);
  if (data.y.defined()) read_split(file, options, "node", data);
  return data;
}

}  // namespace

void read_labels(const NpzReader& file, std::optional<TargetKind> kind, Dataset& data) {
  const NamedArray array = label_array(file);
  if (!array.defined()) return;
  if (!kind && array.name.starts_with("y_")) kind = parse_target_kind(array.name.substr(2));
  const Targets targets = make_targets(array.name, array.values, kind);
  data.y = targets.y;
  data.target = targets.kind;
  data.num_classes = targets.num_classes;
}

void read_edges(const NpzReader& file, std::optional<NodeCounts> num_nodes,
                const std::optional<Graph>& given, Dataset& data) {
  if (given) {
    const std::int64_t count = num_nodes ? num_nodes->num_dst : given->num_dst();
    require(given->is_square() && given->num_dst() == count, "graph",
            "expected {0} sources and {0} destinations, found {1} and {2}", count, given->num_src(),
            given->num_dst());
    data.graph = given->to(Device{});
    read_edge_values(file, data);
    return;
  }
  const NamedArray array = read_any(file, {"edge_index", "edges"});
  if (!array.defined()) {
    data.graph = read_matrix(file, num_nodes);
    return;
  }
  const bool is_directed = array.name == "edge_index";
  data.graph = listed_edges(file, array, num_nodes);
  read_edge_values(file, data);
  if (!data.edge_attr.defined() && !data.edge_type.defined()) {
    // Nothing depends on the file's order of edges, so it need not be kept.
    data.graph = is_directed ? data.graph.sorted() : to_undirected(data.graph);
  } else if (!is_directed) {
    add_reverse_edges(data.graph, {&data.edge_attr, &data.edge_type});
  }
}

Dataset make_dataset(const NpzArrays& arrays, const ReadOptions& options,
                     const std::optional<Graph>& graph) {
  require(options.split >= 0, "split", "it must not be negative, found {}", options.split);
  return read_parts(NpzReader(arrays), options, graph);
}

StreamedDataset read_npz_dataset(const std::filesystem::path& path, const ReadOptions& options,
                                 bool streams) {
  const NpzReader file(path);
  try {
    const FeatureStream stream = streams ? stream_npz_features(path) : FeatureStream();
    return {read_parts(file, options, std::nullopt, stream), stream};
  } catch (const InvalidArgument& error) {
    fail<FileError>(path.string(), "{}", error.what());
  }
}

Graph read_npz_graph(const std::filesystem::path& path) try {
  const NpzReader file(path);
  const NamedArray array = read_any(file, {"edge_index", "edges"});
  if (!array.defined()) return read_scipy_matrix(file, matrix_prefix(file), true);
  Dataset data;
  // Features only count the nodes here, so most need not be read.
  const FeatureStream features = stream_npz_features(path);
  if (!features.defined()) data.x = read_features(file);
  const bool is_collection = file.contains(kGraphOffsets);
  std::optional<NodeCounts> num_nodes =
      is_collection ? std::nullopt : agreed_num_nodes(file, data, features);
  const Tensor bounds =
      whole_numbers(is_collection ? read_any(file, {std::string(kGraphOffsets)}) : array);
  std::int64_t declared = num_nodes ? num_nodes->num_dst : 0;
  dispatch_index(bounds.dtype(), [&]<class Index>() {
    for (const Index node : std::span(bounds.data<Index>(), bounds.numel())) {
      declared = std::max<std::int64_t>(declared, node);
    }
  });
  if (is_collection) num_nodes = declared;
  if (!data.x.defined() && !features.defined())
    check_declared_nodes(file.path(), declared, array.values.numel() / 2);
  return listed_edges(file, array, num_nodes);
} catch (const InvalidArgument& error) {
  fail<FileError>(path.string(), "{}", error.what());
}

}  // namespace nearhop
