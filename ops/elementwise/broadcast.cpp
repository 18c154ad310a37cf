#include <nearhop/engine/autocast.h>
#include <nearhop/engine/check.h>
#include <nearhop/ops/elementwise/broadcast.h>
#include <nearhop/ops/elementwise/elementwise.h>
#include <nearhop/ops/index/gather.h>
#include <nearhop/ops/index/segment.h>
#include <nearhop/ops/matmul/matmul.h>

#include <numeric>

namespace nearhop {
namespace {

constexpr std::string_view kWhere = "broadcast";

// With axes of extent 1 in front.
Shape with_rank(const Shape& shape, int rank) {
  std::vector<std::int64_t> extents(rank, 1);
  std::ranges::copy_backward(shape.extents(), extents.end());
  return Shape(extents);
}

Tensor reshaped(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : x.contiguous().view(shape);
}

// The numbers of elements in the axes before and after one.
std::pair<std::int64_t, std::int64_t> around(const Shape& shape, int axis) {
  const auto product = [](std::span<const std::int64_t> extents) {
    return std::reduce(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies{});
  };
  return {product(shape.extents().first(axis)), product(shape.extents().subspan(axis + 1))};
}

Tensor repeated(const Tensor& x, int axis, std::int64_t count) {
  const auto [outer, inner] = around(x.shape(), axis);
  const Shape shape = x.shape().with(axis, count);
  if (inner == 1) {
    return mul(Tensor::full({{outer, count}, x.dtype()}, 1, x.device()), reshaped(x, {outer}))
        .view(shape);
  }
  if (outer == 1) {
    return apply_epilogue(Tensor::zeros({{count, inner}, x.dtype()}, x.device()),
                          {.bias = reshaped(x, {inner})})
        .view(shape);
  }
  Tensor rows = Tensor::empty({{outer * count}, DType::kInt64});
  auto* const row = rows.mutable_data<std::int64_t>();
  for (std::int64_t i = 0; i < outer * count; ++i) row[i] = i / count;
  return gather(reshaped(x, {outer, inner}), rows.to(x.device())).view(shape);
}

// Whether `narrow`, of the same rank, has the leading extents of `wide` and then all 1.
bool is_per_row(const Shape& narrow, const Shape& wide) {
  int axis = 0;
  while (axis < wide.rank() && narrow[axis] == wide[axis]) ++axis;
  if (axis == 0) return false;
  while (axis < wide.rank() && narrow[axis] == 1) ++axis;
  return axis == wide.rank();
}

// In the smallest form that mul() and div() take.
Tensor as_factor(const Tensor& x, const Shape& shape) {
  if (x.numel() == 1) return reshaped(x, {});
  const Shape aligned = with_rank(x.shape(), shape.rank());
  return is_per_row(aligned, shape) ? reshaped(x, aligned) : broadcast_to(x, shape);
}

Tensor broadcast_add(const Tensor& a, const Tensor& b, const Shape& shape) {
  if (a.shape() != shape || b.shape() == shape || shape.rank() < 2 ||
      with_rank(b.shape(), shape.rank())[0] != 1) {
    return add(broadcast_to(a, shape), broadcast_to(b, shape));
  }
  return apply_epilogue(a, {.bias = reshaped(broadcast_to(b, shape.with(0, 1)), {shape.cols()})});
}

}  // namespace

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const int rank = std::max(a.rank(), b.rank());
  const Shape first = with_rank(a, rank);
  Shape shape = with_rank(b, rank);
  for (int axis = 0; axis < rank; ++axis) {
    if (first[axis] == 1 || first[axis] == shape[axis]) continue;
    require(shape[axis] == 1, kWhere, "the shapes {} and {} do not fit together", a, b);
    shape = shape.with(axis, first[axis]);
  }
  return shape;
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  require_real(kWhere, "x", x);
  require(broadcast_shapes(x.shape(), shape) == shape, kWhere, "{} cannot be repeated to fill {}",
          x.shape(), shape);
  Tensor result = reshaped(x, with_rank(x.shape(), shape.rank()));
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (result.shape()[axis] != shape[axis]) result = repeated(result, axis, shape[axis]);
  }
  return result;
}

Tensor broadcast(EdgeOp op, const Tensor& a, const Tensor& b) {
  require_real(kWhere, "a", a);
  require_real(kWhere, "b", b);
  require(a.dtype() == b.dtype(), kWhere, "a and b must have one type, found {} and {}", a.dtype(),
          b.dtype());
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  const auto [wide, narrow] = a.shape() == shape ? std::tie(a, b) : std::tie(b, a);
  switch (op) {
    case EdgeOp::kAdd:
      return broadcast_add(wide, narrow, shape);
    case EdgeOp::kSub:
      return sub(broadcast_to(a, shape), broadcast_to(b, shape));
    case EdgeOp::kMul:
      return mul(broadcast_to(wide, shape), as_factor(narrow, shape));
    case EdgeOp::kDiv:
      return div(broadcast_to(a, shape), as_factor(b, shape));
    default:
      fail(kWhere, "op must be add, sub, mul or div");
  }
}

Tensor reduce_axis(const Tensor& x, int axis, Reduce reduce) {
  require_real("reduce_axis", "x", x);
  require(axis >= 0 && axis < x.rank(), "reduce_axis", "shape {} has no axis {}", x.shape(), axis);
  const auto [outer, inner] = around(x.shape(), axis);
  const std::int64_t count = x.shape()[axis];
  const Shape shape = x.shape().with(axis, 1);
  if (count > 0 && (reduce == Reduce::kSum || reduce == Reduce::kMean) &&
      (inner == 1 || outer == 1)) {
    // 16 bits would not hold a mean's share.
    if (is_half(x.dtype())) return reduce_axis(widened(x), axis, reduce).to(x.dtype());
    const double share = reduce == Reduce::kMean ? 1 / static_cast<double>(count) : 1;
    const Tensor shares = Tensor::full({{count, 1}, x.dtype()}, share, x.device());
    return (inner == 1 ? matmul(reshaped(x, {outer, count}), shares)
                       : matmul(shares, reshaped(x, {count, inner}), {.trans_a = true}))
        .view(shape);
  }
  Tensor offsets = Tensor::empty({{outer + 1}, DType::kInt64});
  auto* const offset = offsets.mutable_data<std::int64_t>();
  for (std::int64_t i = 0; i <= outer; ++i) offset[i] = i * count;
  return segment_reduce(reshaped(x, {outer * count, inner}), offsets, reduce).view(shape);
}

}  // namespace nearhop
