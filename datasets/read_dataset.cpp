// The layouts differ only in the names and forms of their arrays, so each part of a dataset is
// looked for under all of its names, and parts of different layouts may be mixed.
#include <nearhop/datasets/dataset.h>
#include <nearhop/datasets/npz.h>
#include <nearhop/datasets/split.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/transforms.h>

#include <array>
#include <cmath>

namespace nearhop {
namespace {

// Below this share of nonzeros, an SpMM beats the dense product.
constexpr double kSparseBelow = 0.1;

struct Array {
  bool defined() const { return values.defined(); }

  std::string name;
  Tensor values;
};

// The first of `names` that the file has.
Array read_any(const NpzReader& file, std::initializer_list<std::string> names) {
  for (const std::string& name : names) {
    if (file.contains(name)) return {name, file.read(name)};
  }
  return {};
}

// Spreadsheets and loadtxt make floats of whole numbers.
Tensor whole_numbers(const Array& array) {
  if (array.values.dtype() == DType::kBool) return array.values.to(DType::kInt32);
  if (!is_floating(array.values.dtype())) return array.values;
  const Tensor values = array.values.to(DType::kFloat64);
  const auto* const value = values.data<double>();
  const auto is_bad = [=](std::int64_t i) {
    return !(std::abs(value[i]) <= 0x1p53) || value[i] != std::trunc(value[i]);
  };
  if (const auto i = find_first(values.numel(), is_bad)) {
    fail(array.name, "entry {} is {}; expected a whole number", *i, value[*i]);
  }
  return values.to(DType::kInt64);
}

Tensor finite_floats(const Array& array) {
  Tensor values = array.values.to(DType::kFloat32);
  const auto* const value = values.data<float>();
  if (const auto i = find_first(values.numel(), [=](auto j) { return !std::isfinite(value[j]); })) {
    fail(array.name, "row {} holds {}; expected finite float32 values", *i / values.cols(),
         array.values.view({values.numel()}).narrow(0, *i, 1).item());
  }
  return values;
}

// Names the array in the errors of a graph's factory.
template <class Build>
Graph build_from(std::string_view name, const Build& build) {
  try {
    return build();
  } catch (const InvalidArgument& error) {
    const std::string_view message = error.what();
    fail(name, "{}", message.substr(message.find(": ") + 2));
  }
}

// A SciPy CSR matrix, stored as PREFIX_data, PREFIX_indices, PREFIX_indptr and PREFIX_shape.
Graph read_csr(const NpzReader& file, const std::string& prefix) {
  const auto part = [&](const char* suffix) {
    return Array{prefix + suffix, file.read(prefix + suffix)};
  };
  const auto shape = whole_numbers(part("_shape")).to_vector<std::int64_t>();
  require(shape.size() == 2, prefix + "_shape", "expected 2 numbers, found {}", shape.size());
  const Tensor offsets = whole_numbers(part("_indptr"));
  require(offsets.numel() - 1 == shape[0], prefix + "_indptr",
          "it has {} entries, but {}_shape says {} rows", offsets.numel(), prefix, shape[0]);
  const Tensor columns = whole_numbers(part("_indices"));
  const Tensor values = finite_floats(part("_data"));
  return build_from(prefix + "_*",
                    [&] { return Graph::from_csr(offsets, columns, shape[1], values); });
}

Features read_features(const NpzReader& file) {
  if (file.contains("attr_indptr")) return Features(read_csr(file, "attr"));
  const Array array = read_any(file, {"x", "node_features", "attr_matrix"});
  if (!array.defined()) return {};
  require(array.values.rank() == 1 || array.values.rank() == 2, array.name,
          "expected [nodes, features], found shape {}", array.values.shape());
  const Tensor x = finite_floats(array).view({array.values.rows(), array.values.cols()});
  const auto* const value = x.data<float>();
  const std::int64_t zeros = parallel_reduce(
      x.numel(), grain_for(1), std::int64_t{0},
      [=](auto begin, auto end) { return std::count(value + begin, value + end, 0.0F); });
  const bool is_sparse =
      static_cast<double>(x.numel() - zeros) < kSparseBelow * static_cast<double>(x.numel());
  return is_sparse ? Features::sparse_from(x) : Features(x);
}

void read_labels(const NpzReader& file, Dataset& data) {
  const Array array = read_any(file, {"y", "node_labels", "labels"});
  if (!array.defined()) return;
  const std::int64_t count = array.values.rows();
  require(array.values.rank() > 0 && array.values.cols() == 1, array.name,
          "expected one class number for each node, found shape {}", array.values.shape());
  data.y = whole_numbers(array).to(DType::kInt64).view({count});
  // A subgraph may hold fewer nodes than its parent has classes, but ids are not class numbers.
  const std::int64_t limit = std::max<std::int64_t>(count, 1 << 16);
  const auto* const label = data.y.data<std::int64_t>();
  for (std::int64_t node = 0; node < count; ++node) {
    require(label[node] >= -1 && label[node] < limit, array.name,
            "node {} has label {}; expected a class from 0 and below {}, or -1 for none", node,
            label[node], limit);
    data.num_classes = std::max(data.num_classes, label[node] + 1);
  }
}

// What the arrays with a row per node agree on.
std::optional<NodeCounts> agreed_num_nodes(const NpzReader& file, const Dataset& data) {
  std::vector<std::pair<std::string_view, std::int64_t>> claims;
  if (data.x.defined()) claims.emplace_back("the features", data.x.rows());
  if (data.y.defined()) claims.emplace_back("the labels", data.y.rows());
  for (const char* name : {"num_nodes", "adj_shape"}) {
    const Array array = read_any(file, {name});
    if (!array.defined()) continue;
    for (const auto count : whole_numbers(array).to_vector<std::int64_t>())
      claims.emplace_back(name, count);
  }
  if (claims.empty()) return std::nullopt;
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

Graph read_edges(const NpzReader& file, std::optional<NodeCounts> num_nodes) {
  const Array array = read_any(file, {"edge_index", "edges"});
  if (!array.defined()) {
    require(file.contains("adj_indptr"), "no graph",
            "expected an array named edge_index, edges or adj_indptr; found: {}",
            fmt::join(std::span(file.names()).first(std::min(file.names().size(), 20UL)), ", "));
    return to_undirected(without_unit_weights(read_csr(file, "adj")));
  }
  const bool is_directed = array.name == "edge_index";
  const int pair_axis = is_directed ? 0 : 1;
  require(array.values.rank() == 2 && array.values.shape()[pair_axis] == 2, array.name,
          "expected shape {}, found {}", is_directed ? "[2, edges]" : "[edges, 2]",
          array.values.shape());
  const Tensor pairs = whole_numbers(array);
  const auto ends = [&](int side) {
    return pairs.narrow(pair_axis, side, 1).view({pairs.numel() / 2});
  };
  const Array weight = read_any(file, {"edge_weight"});
  const Tensor weights = weight.defined() ? finite_floats(weight) : Tensor();
  const Graph graph = build_from(
      array.name, [&] { return Graph::from_edges(ends(0), ends(1), num_nodes, weights); });
  return is_directed ? graph : to_undirected(graph);
}

// "train_masks" is [splits, nodes]; "train_mask" is [nodes], or [nodes, splits] as in PyG.
Tensor read_mask(const NpzReader& file, const std::string& set, std::int64_t split, Dataset& data) {
  const Array array = read_any(file, {set + "_masks", set + "_mask"});
  require(array.defined(), set + "_mask", "it is missing; give all three masks, or none");
  const std::int64_t count = data.num_nodes();
  const int rank = array.values.rank();
  const int node_axis = rank == 2 && array.name.ends_with('s') ? 1 : 0;
  require((rank == 1 || rank == 2) && array.values.shape()[node_axis] == count, array.name,
          "expected true or false for each of {} nodes, found shape {}", count,
          array.values.shape());
  const Tensor all = whole_numbers(array).view({array.values.rows(), array.values.cols()});
  const std::int64_t num_splits = all.shape()[1 - node_axis];
  require(data.num_splits == 0 || data.num_splits == num_splits, array.name,
          "it holds {} splits, but the masks before it hold {}", num_splits, data.num_splits);
  require(split < num_splits, array.name, "split {} was asked for, but there are {}, from 0", split,
          num_splits);
  data.num_splits = num_splits;

  const Tensor flags = all.narrow(1 - node_axis, split, 1).to(DType::kInt64).contiguous();
  const auto* const flag = flags.data<std::int64_t>();
  const auto* const label = data.y.data<std::int64_t>();
  Tensor mask = Tensor::empty({{count}, DType::kBool});
  auto* const selected = mask.mutable_data<bool>();
  for (std::int64_t node = 0; node < count; ++node) {
    require(flag[node] == 0 || flag[node] == 1, array.name,
            "entry {} is {}; expected true or false, not node numbers", node, flag[node]);
    selected[node] = flag[node] == 1 && label[node] >= 0;
  }
  return mask;
}

void read_split(const NpzReader& file, const ReadOptions& options, Dataset& data) {
  const std::array<std::pair<std::string, Tensor*>, 3> sets{
      {{"train", &data.train}, {"val", &data.val}, {"test", &data.test}}};
  const auto is_stored = [&](const auto& set) {
    return file.contains(set.first + "_mask") || file.contains(set.first + "_masks");
  };
  if (std::ranges::none_of(sets, is_stored)) {
    // A split in a form that is not read must not be replaced quietly by a random one.
    for (const std::string& name : file.names()) {
      require(name.find("train") == std::string::npos, name,
              "a split must be given as the bool arrays train_mask, val_mask and test_mask");
    }
    require(options.split == 0, "masks", "split {} was asked for, but the file has none",
            options.split);
    const Split split = random_split(data.y, {.seed = options.seed});
    std::tie(data.train, data.val, data.test) = std::tie(split.train, split.val, split.test);
    return;
  }
  for (const auto& [name, mask] : sets) *mask = read_mask(file, name, options.split, data);
  for (std::size_t i = 0; i < sets.size(); ++i) {
    const auto& [first, second] = std::tie(sets.at(i), sets.at((i + 1) % sets.size()));
    const auto in_both = [a = first.second->data<bool>(), b = second.second->data<bool>()](
                             std::int64_t node) { return a[node] && b[node]; };
    if (const auto node = find_first(data.num_nodes(), in_both)) {
      fail("masks", "node {} is in both the {} and the {} set", *node, first.first, second.first);
    }
  }
}

}  // namespace

Dataset read_dataset(const std::filesystem::path& path, const ReadOptions& options) {
  require(options.split >= 0, "read_dataset", "split must not be negative, found {}",
          options.split);
  const NpzReader file(path);
  try {
    Dataset data;
    data.x = read_features(file);
    read_labels(file, data);
    // No values per edge come with a dataset, so the file's order of edges need not be kept.
    data.graph = read_edges(file, agreed_num_nodes(file, data)).sorted();
    if (data.y.defined()) read_split(file, options, data);
    return data;
  } catch (const InvalidArgument& error) {
    fail<FileError>(path.string(), "{}", error.what());
  }
}

}  // namespace nearhop
