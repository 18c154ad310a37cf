#include <nearhop/engine/check.h>
#include <nearhop/engine/op.h>
#include <nearhop/graph/validation.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/elementwise/functions.h>
#include <nearhop/ops/index/check.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/index/groups.h>
#include <nearhop/ops/index/reduction.h>
#include <nearhop/ops/index/segment.h>
#include <nearhop/ops/softmax/softmax.h>

#include <limits>

namespace nearhop {
namespace {

// As int64, on the device of x.
Tensor checked_segments(std::string_view op, const Tensor& x, const Tensor& offsets) {
  require_real(op, "x", x);
  require(x.rank() > 0, op, "x must have rows, found a scalar");
  const Tensor begins = offsets_of_rows(op, offsets, x.rows());
  check_node_counts(op, begins.numel() - 1);
  return begins.to(x.device());
}

// A graph is immutable, so it must not share the caller's memory.
Graph graph_of_segments(const Tensor& offsets, const Tensor& x) {
  return groups_by_offsets(offsets.clone(), x.rows());
}

struct CheckedGroups {
  Tensor index;  // int64
  std::int64_t size;
};

CheckedGroups checked_groups(std::string_view op, const Tensor& x, const Tensor& index,
                             std::optional<std::int64_t> size) {
  require_real(op, "x", x);
  const Tensor vector = index_vector(op, "index", index);
  require(x.rank() > 0 && x.rows() == vector.numel(), op,
          "x must have a row for each of the {} indices, found shape {}", vector.numel(),
          x.shape());
  require_same_device(op, "index", index.device(), "x", x.device());
  if (!size)
    return {vector.to(DType::kInt64), check_nodes(op, "index", vector, kMaxNodes, "group")};
  require(*size >= 0 && *size <= kMaxNodes, op, "size must be 0 to {}, found {}", kMaxNodes, *size);
  return {index_below(op, "index", vector, *size, "group"), *size};
}

// For narrow rows, a few passes cost less than sorting them.
Tensor softmax_in_passes(const Tensor& x, const CheckedGroups& groups) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto of_group = [&](const Tensor& values, Reduce reduce, double least) {
    const Tensor reduced = scatter_directly(values, groups.index, groups.size, reduce);
    return gather(clamp(reduced, least, kInfinity), groups.index);
  };
  // A group that is all -inf gets a finite shift, and has the only total that is below 1.
  const Tensor scores = x.detach();
  Tensor weights =
      exp(sub(scores, of_group(scores, Reduce::kMax, std::numeric_limits<float>::lowest())));
  Tensor totals = of_group(weights, Reduce::kSum, 1);
  weights = div(std::move(weights), std::move(totals));
  const auto backward = [size = groups.size](Backward& pass) {
    const Tensor output = pass.take_output();
    const Tensor grad = pass.take_grad();
    const Tensor means = scatter(mul(output, grad), pass.input(1), size);
    pass.add_grad(0, mul(sub(grad, gather(means, pass.input(1))), output));
  };
  return with_backward("scatter_softmax", weights, std::array{x, groups.index}, backward,
                       {.inputs = {1}, .outputs = {0}});
}

}  // namespace

Tensor segment_reduce(const Tensor& x, const Tensor& offsets, Reduce reduce) {
  const Tensor begins = checked_segments("segment_reduce", x, offsets);
  if (reduces_directly(x)) return reduce_segments_directly(x, begins, reduce);
  return reduce_groups(graph_of_segments(begins, x), x, reduce);
}

Tensor segment_softmax(const Tensor& x, const Tensor& offsets) {
  return edge_softmax(graph_of_segments(checked_segments("segment_softmax", x, offsets), x), x);
}

Tensor scatter(const Tensor& x, const Tensor& index, std::optional<std::int64_t> size,
               Reduce reduce) {
  const CheckedGroups groups = checked_groups("scatter", x, index, size);
  const std::int64_t count = groups.size;
  if (reduces_directly(x)) return scatter_directly(x, groups.index, count, reduce);
  if (reduce == Reduce::kMax || reduce == Reduce::kMin) {
    return reduce_groups(groups_by_index(index, count), x, reduce);
  }
  const auto sums = [&](const Tensor& rows) {
    return scatter_add(
        Tensor::zeros({rows.shape().with(0, count), accumulator_of(rows.dtype())}, x.device()),
        groups.index, rows);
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
  constexpr std::int64_t kMostColsInPasses = 4;
  const CheckedGroups groups = checked_groups("scatter_softmax", x, index, {});
  if (reduces_directly(x) && x.cols() <= kMostColsInPasses && groups.size <= 4 * x.rows()) {
    return softmax_in_passes(x, groups);
  }
  return edge_softmax(NamedGroups(index, groups.size).graph, x);
}

}  // namespace nearhop
