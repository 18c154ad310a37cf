// Many graphs as one block-diagonal graph, and the offsets at which their nodes begin.
#include <nearhop/datasets/collection_formats.h>
#include <nearhop/datasets/npz_arrays.h>
#include <nearhop/datasets/npz_parts.h>
#include <nearhop/engine/check.h>
#include <nearhop/graph/structure.h>

namespace nearhop {
namespace {

using Offsets = std::vector<std::int64_t>;

Offsets read_offsets(const NpzReader& file) {
  const NamedArray array = read_any(file, {kGraphOffsets});
  require(array.defined(), kGraphOffsets, "it is missing");
  require(array.values.rank() == 1 && array.values.numel() > 1, kGraphOffsets,
          "expected a vector with one more entry than there are graphs, found shape {}",
          array.values.shape());
  Offsets offsets = whole_numbers(array).to_vector<std::int64_t>();
  require(offsets.front() == 0, kGraphOffsets, "it must begin at 0, found {}", offsets.front());
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end()) {
    fail(kGraphOffsets, "entry {} is {}, which is less than the one before", fall - offsets.begin(),
         *fall);
  }
  return offsets;
}

void require_apart(const Graph& graph, const Offsets& offsets) {
  const CsrView csr(graph.structure());
  for (std::size_t g = 0; g + 1 < offsets.size(); ++g) {
    for (std::int64_t node = offsets[g]; node < offsets[g + 1]; ++node) {
      for (const NodeId source : csr.row(node)) {
        require(source >= offsets[g] && source < offsets[g + 1], kGraphOffsets,
                "the edge {} -> {} enters graph {} from another", source, node, g);
      }
    }
  }
}

bool holds_integers(const NamedArray& array) {
  return !is_floating(array.values.dtype()) && array.values.dtype() != DType::kBool;
}

void read_features(const NpzReader& file, GraphCollection& data) {
  if (const NamedArray x = read_any(file, {"x"}); x.defined()) {
    const int rank = x.values.rank();
    require((rank == 1 || rank == 2) && x.values.rows() == data.num_nodes(), x.name,
            "expected a row for each of {} nodes, found shape {}", data.num_nodes(),
            x.values.shape());
    data.x = finite_floats(x).view({x.values.rows(), x.values.cols()});
    if (holds_integers(x)) data.node_categories = find_categories(data.x, /*of_edges=*/false);
  }
  if (data.edge_attr.defined() && holds_integers(read_any(file, {"edge_attr"}))) {
    data.edge_categories = find_categories(data.edge_attr, /*of_edges=*/true);
  }
}

}  // namespace

bool holds_npz_collection(const std::filesystem::path& path) {
  std::error_code ignored;
  return path.extension() != ".zip" && std::filesystem::is_regular_file(path, ignored) &&
         NpzReader(path).contains(kGraphOffsets);
}

GraphCollection read_npz_collection(const NpzReader& file, const CollectionOptions& options,
                                    const std::optional<Graph>& graph) {
  require(options.split >= 0, "split", "it must not be negative, found {}", options.split);
  for (const char* name : {"edge_type", "attr_indptr"}) {
    require(!file.contains(name), name, "a collection has dense features, and no edge types");
  }
  const Offsets offsets = read_offsets(file);
  Dataset parts;
  read_edges(file, offsets.back(), graph, parts);
  require_apart(parts.graph, offsets);

  GraphCollection data;
  data.graph = parts.graph;
  data.edge_attr = parts.edge_attr;
  data.offsets = Tensor::of(offsets);
  read_features(file, data);
  if (options.with_targets) read_labels(file, options.target, parts);
  if (!parts.y.defined()) return data;
  require(parts.y.rows() == data.num_graphs(), "y",
          "expected a row for each of {} graphs, found {}", data.num_graphs(), parts.y.rows());
  set_targets(data, {parts.target, parts.y, parts.num_classes});
  read_split(file, {.split = options.split, .seed = options.seed}, "graph", parts);
  std::tie(data.train, data.val, data.test, data.num_splits) =
      std::tie(parts.train, parts.val, parts.test, parts.num_splits);
  return data;
}

}  // namespace nearhop
