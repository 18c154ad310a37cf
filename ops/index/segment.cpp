#include <nearhop/engine/check.h>
#include <nearhop/graph/validation.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/index/groups.h>
#include <nearhop/ops/index/segment.h>
#include <nearhop/ops/softmax/softmax.h>

namespace nearhop {
namespace {

Graph segments(std::string_view op, const Tensor& x, const Tensor& offsets) {
  require_real(op, "x", x);
  require(x.rank() > 0, op, "x must have rows, found a scalar");
  const Tensor begins = checked_offsets(op, offsets, x.rows(), "rows of x");
  check_node_counts(op, begins.numel() - 1);
  return groups_by_offsets(begins.to(x.device()), x.rows());
}

// Checks the index, and returns the number of groups.
std::int64_t count_groups(std::string_view op, const Tensor& x, const Tensor& index,
                          std::optional<std::int64_t> size) {
  require_real(op, "x", x);
  const Tensor vector = index_vector(op, "index", index);
  require(x.rank() > 0 && x.rows() == vector.numel(), op,
          "x must have a row for each of the {} indices, found shape {}", vector.numel(),
          x.shape());
  require_same_device(op, "index", index.device(), "x", x.device());
  require(size.value_or(0) >= 0 && size.value_or(0) <= kMaxNodes, op,
          "size must be 0 to {}, found {}", kMaxNodes, size.value_or(0));
  return size.value_or(check_nodes(op, "index", vector, size.value_or(kMaxNodes), "group"));
}

}  // namespace

Tensor segment_reduce(const Tensor& x, const Tensor& offsets, Reduce reduce) {
  return reduce_groups(segments("segment_reduce", x, offsets), x, reduce);
}

Tensor segment_softmax(const Tensor& x, const Tensor& offsets) {
  return edge_softmax(segments("segment_softmax", x, offsets), x);
}

Tensor scatter(const Tensor& x, const Tensor& index, std::optional<std::int64_t> size,
               Reduce reduce) {
  const std::int64_t count = count_groups("scatter", x, index, size);
  if (reduce == Reduce::kMax || reduce == Reduce::kMin) {
    return reduce_groups(groups_by_index(index, count), x, reduce);
  }
  const auto sums = [&](const Tensor& rows) {
    return scatter_add(
        Tensor::zeros({rows.shape().with(0, count), accumulator_of(rows.dtype())}, x.device()),
        index, rows);
  };
  if (reduce == Reduce::kSum) return sums(x).to(x.dtype());
  // Counted in float64, which stays exact. An empty group's sum is divided by 1.
  const auto ones = [&](std::int64_t rows) {
    return Tensor::full({{rows}, DType::kFloat64}, 1, x.device());
  };
  const Tensor divisors = add(relu(sub(sums(ones(x.rows())), ones(count))), ones(count));
  return div(sums(x), divisors.to(accumulator_of(x.dtype()))).to(x.dtype());
}

Tensor scatter_softmax(const Tensor& x, const Tensor& index) {
  return edge_softmax(NamedGroups(index, count_groups("scatter_softmax", x, index, {})).graph, x);
}

}  // namespace nearhop
