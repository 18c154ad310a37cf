#include <nearhop/datasets/npz_arrays.h>
#include <nearhop/datasets/npz_parts.h>
#include <nearhop/datasets/split.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/parallel.h>

#include <array>

namespace nearhop {
namespace {

// "train_masks" is [splits, nodes]; "train_mask" is [nodes], or [nodes, splits] as in PyG.
Tensor read_mask(const NpzReader& file, const std::string& set, std::int64_t split,
                 std::string_view unit, const Tensor& labelled, Dataset& data) {
  const NamedArray array = read_any(file, {set + "_masks", set + "_mask"});
  require(array.defined(), set + "_mask", "it is missing; give all three masks, or none");
  const std::int64_t count = data.y.rows();
  const int rank = array.values.rank();
  const int node_axis = rank == 2 && array.name.ends_with('s') ? 1 : 0;
  require((rank == 1 || rank == 2) && array.values.shape()[node_axis] == count, array.name,
          "expected true or false for each of {} {}s, found shape {}", count, unit,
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
  if (const auto node = find_first(count, [=](auto i) { return flag[i] < 0 || flag[i] > 1; })) {
    fail(array.name, "entry {} is {}; expected true or false, not {} numbers", *node, flag[*node],
         unit);
  }
  Tensor mask = labelled.clone();
  auto* const selected = mask.mutable_data<bool>();
  for (std::int64_t node = 0; node < count; ++node) {
    selected[node] = (flag[node] & static_cast<int>(selected[node])) != 0;
  }
  return mask;
}

}  // namespace

void read_split(const NpzReader& file, const ReadOptions& options, std::string_view unit,
                Dataset& data) {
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
  const Tensor labelled = labelled_rows(data.y);
  for (const auto& [name, mask] : sets)
    *mask = read_mask(file, name, options.split, unit, labelled, data);
  for (std::size_t i = 0; i < sets.size(); ++i) {
    const auto& [first, second] = std::tie(sets.at(i), sets.at((i + 1) % sets.size()));
    const auto in_both = [a = first.second->data<bool>(), b = second.second->data<bool>()](
                             std::int64_t node) { return a[node] && b[node]; };
    if (const auto node = find_first(data.y.rows(), in_both)) {
      fail("masks", "{} {} is in both the {} and the {} set", unit, *node, first.first,
           second.first);
    }
  }
}

}  // namespace nearhop
