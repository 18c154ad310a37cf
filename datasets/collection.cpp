#include <nearhop/datasets/collection_formats.h>
#include <nearhop/datasets/edge_rows.h>
#include <nearhop/datasets/from_arrays.h>
#include <nearhop/datasets/npz_parts.h>
#include <nearhop/datasets/split.h>

#include <cmath>
#include <numeric>
#include <sstream>

namespace nearhop {
namespace {

// A constant would leave a model that averages its neighbours nothing to see, and one-hot degrees
// would have another width in each file.
Tensor degree_features(const Graph& graph) {
  const CsrView csr(graph.structure());
  Tensor x = Tensor::full({{csr.num_dst, 2}}, 1);
  const MutableMatrixRef out = x.mutable_matrix();
  for (std::int64_t node = 0; node < csr.num_dst; ++node) {
    out.row<float>(node)[1] = std::log1p(static_cast<float>(csr.degree(node)));
  }
  return x;
}

GraphCollection read_either(const std::filesystem::path& path, const CollectionOptions& options) {
  if (holds_npz_collection(path)) return read_npz_collection(NpzReader(path), options, {});
  const Folder folder(path);
  if (const auto prefix = folder.prefix_of(kTuMark)) return read_tu(folder, *prefix, options);
  return read_ogb(path, options);
}

GraphCollection completed(GraphCollection data, const CollectionOptions& options) {
  require(options.split >= 0 && options.split < std::max<std::int64_t>(data.num_splits, 1), "split",
          "number {} was asked for, but there are {}, from 0", options.split, data.num_splits);
  put_in_csr_order(data.graph, {&data.edge_attr});
  if (!data.x.defined()) data.x = degree_features(data.graph);
  if (data.y.defined() && data.num_splits == 0) {
    const Split split = random_split(data.y, {.train = 0.8, .val = 0.1, .seed = options.seed});
    std::tie(data.train, data.val, data.test) = std::tie(split.train, split.val, split.test);
  }
  return data;
}

}  // namespace

std::string format_label_ranges(const std::vector<LabelRange>& ranges) {
  std::string text;
  for (const auto& [least, count] : ranges)
    text += fmt::format("{}{} {}", text.empty() ? "" : " ", least, count);
  return text;
}

std::vector<LabelRange> parse_label_ranges(const std::string& text) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 53;
  std::vector<LabelRange> ranges;
  std::istringstream words(text);
  for (LabelRange range; words >> range.least >> range.count;) {
    if (range.least < -kLargest || range.least > kLargest) break;
    if (range.count < 1 || range.count > kMaxNodes) break;
    ranges.push_back(range);
  }
  require(format_label_ranges(ranges) == text, "label ranges",
          "expected pairs of a least label and a count, found {}", excerpt(text));
  return ranges;
}

void set_targets(GraphCollection& data, const Targets& targets) {
  data.target = targets.kind;
  data.y = targets.y;
  data.num_classes = targets.num_classes;
  data.class_labels.resize(targets.num_classes);
  std::iota(data.class_labels.begin(), data.class_labels.end(), 0);
}

GraphCollection read_collection(const std::filesystem::path& path,
                                const CollectionOptions& options) try {
  return completed(read_either(path, options), options);
} catch (const InvalidArgument& error) {
  fail<FileError>(path.string(), "{}", error.what());
}

GraphCollection make_collection(const NpzArrays& arrays, const CollectionOptions& options,
                                const std::optional<Graph>& graph) {
  return completed(read_npz_collection(NpzReader(arrays), options, graph), options);
}

}  // namespace nearhop
