#include <nearhop/datasets/dataset.h>
#include <nearhop/datasets/npz.h>
#include <nearhop/datasets/whole.h>

namespace nearhop {

Dataset Dataset::to(Device device) const {
  Dataset moved = *this;
  moved.graph = graph.to(device);
  if (x.defined()) moved.x = x.to(device);
  for (Tensor* tensor :
       {&moved.y, &moved.train, &moved.val, &moved.test, &moved.edge_attr, &moved.edge_type}) {
    if (tensor->defined()) *tensor = tensor->to(device);
  }
  return moved;
}

std::vector<std::string> ids_of(const Dataset& data) {
  std::vector<std::string> ids(data.source != nullptr ? data.source->ids.size() : 0);
  for (std::int64_t node = 0; node < std::ssize(ids); ++node) ids[node] = data.source->ids[node];
  return ids;
}

std::int64_t count_selected(const Tensor& mask) {
  if (!mask.defined()) return 0;
  const Tensor flags = mask.to(Device{}).contiguous();
  return std::count(flags.data<bool>(), flags.data<bool>() + flags.numel(), true);
}

std::array<std::int64_t, 3> split_sizes(const Dataset& data) {
  if (data.whole != nullptr) return data.whole->split;
  return {count_selected(data.train), count_selected(data.val), count_selected(data.test)};
}

std::vector<std::int64_t> selected_rows(const Tensor& mask) {
  if (!mask.defined()) return {};
  const Tensor flags = mask.to(Device{}).contiguous();
  const auto* const selected = flags.data<bool>();
  std::vector<std::int64_t> rows;
  for (std::int64_t row = 0, count = flags.numel(); row < count; ++row) {
    if (selected[row]) rows.push_back(row);
  }
  return rows;
}

void write_dataset(const Dataset& data, const std::filesystem::path& path) {
  const std::int64_t num_edges = data.graph.num_edges();
  const Tensor edge_index = Tensor::empty({{2, num_edges}, DType::kInt32});
  {
    const EdgeList edges = data.graph.edges();
    edge_index.narrow(0, 0, 1).view({num_edges}).copy_from(edges.src);
    edge_index.narrow(0, 1, 1).view({num_edges}).copy_from(edges.dst);
  }
  NpzArrays arrays{
      {"edge_index", edge_index},
      {"edge_weight", data.graph.weight()},
      {"edge_attr", data.edge_attr},
      {"edge_type", data.edge_type},
      {"num_nodes", Tensor::of<std::int64_t>({data.num_nodes()}, {})},
      {data.target == TargetKind::kClasses ? "y" : "y_" + to_string(data.target), data.y},
      {"train_mask", data.train},
      {"val_mask", data.val},
      {"test_mask", data.test}};
  if (data.x.is_sparse()) {
    const Structure& pattern = data.x.pattern().structure();
    arrays.insert(arrays.end(),
                  {{"attr_data", data.x.values()},
                   {"attr_indices", pattern.src()},
                   {"attr_indptr", pattern.offsets()},
                   {"attr_shape", Tensor::of<std::int64_t>({data.x.rows(), data.x.cols()})}});
  } else {
    arrays.emplace_back("x", data.x.values());
  }
  std::erase_if(arrays, [](const auto& array) { return !array.second.defined(); });
  write_npz(path, arrays);
}

}  // namespace nearhop
