// The extents of a tensor, held inline.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace nearhop {

class Shape {
 public:
  static constexpr int kMaxRank = 4;

  /// A scalar's shape.
  Shape() = default;
  /// Throws for a negative extent, too many of them, or a size that no machine could hold.
  explicit Shape(std::span<const std::int64_t> extents);
  Shape(std::initializer_list<std::int64_t> extents) : Shape(std::span(extents)) {}

  int rank() const { return rank_; }
  std::int64_t operator[](int axis) const { return extents_[axis]; }
  std::span<const std::int64_t> extents() const { return std::span(extents_).first(rank_); }

  /// Kernels see a matrix: the first axis by all the others.
  std::int64_t rows() const { return extents_[0]; }
  std::int64_t cols() const { return extents_[1] * extents_[2] * extents_[3]; }
  std::int64_t numel() const { return rows() * cols(); }

  /// This shape with one extent replaced.
  Shape with(int axis, std::int64_t extent) const;

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  std::array<std::int64_t, kMaxRank> extents_{1, 1, 1, 1};  // axes past the rank stay 1
  int rank_ = 0;
};

std::string to_string(const Shape& shape);

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t step) {
  return (value + step - 1) / step;
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) {
  return ceil_div(value, step) * step;
}

}  // namespace nearhop
