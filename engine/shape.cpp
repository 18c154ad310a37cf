#include <fmt/ranges.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/shape.h>

#include <algorithm>

namespace nearhop {

Shape::Shape(std::span<const std::int64_t> extents) : rank_(static_cast<int>(extents.size())) {
  require(extents.size() <= kMaxRank, "shape", "expected at most {} axes, found {}", kMaxRank,
          extents.size());
  // Below this, no count of elements or bytes can overflow.
  constexpr double kMaxElements = 0x1p56;
  double elements = 1;
  for (const std::int64_t extent : extents) {
    require(extent >= 0, "shape", "extents must not be negative, found {}", extent);
    elements *= static_cast<double>(std::max<std::int64_t>(extent, 1));
  }
  if (elements > kMaxElements) {
    fail<OutOfMemory>("shape", "[{}] is too large for any memory", fmt::join(extents, ", "));
  }
  std::ranges::copy(extents, extents_.begin());
}

Shape Shape::with(int axis, std::int64_t extent) const {
  require(axis >= 0 && axis < rank_, "shape", "{} has no axis {}", *this, axis);
  auto changed = extents_;
  changed[axis] = extent;
  return Shape(std::span(changed).first(rank_));
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape.extents(), ", "));
}

}  // namespace nearhop
