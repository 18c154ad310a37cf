// Internal: arithmetic on lists of rows, which the kernels that work edge by edge are made of.
#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/engine/tensor.h>

namespace nearhop {

/// Some rows of a matrix: those from its first on, or those that `index` lists.
///
/// A kernel computes in the accumulator of the `dtype` in its arguments. Each of its Rows tells its
/// own type, which is that accumulator or, for float32, either 16-bit type.
template <class Void>
struct BasicRows {
  template <class Const>
  operator BasicRows<Const>() const  // NOLINT(*explicit*)
    requires(std::is_const_v<Const> && !std::is_const_v<Void>)
  {
    return {{matrix.data, matrix.ld}, cols, dtype, index, is_scattered, index_beyond};
  }

  template <class T>
  constexpr auto* row(std::int64_t i) const {
    return matrix.template row<T>(index != nullptr ? index[i] : i);
  }

  constexpr bool exists() const { return matrix.data != nullptr; }
  bool is_dense() const { return index == nullptr && matrix.ld == cols; }

  /// From row `begin` on.
  BasicRows from(std::int64_t begin) const {
    BasicRows rest = *this;
    if (index != nullptr) {
      rest.index += begin;
    } else {
      rest.matrix.data = at(begin * matrix.ld);
    }
    return rest;
  }

  BasicRows columns(std::int64_t begin, std::int64_t count) const {
    return {{at(begin), matrix.ld}, count, dtype, index, is_scattered, index_beyond};
  }

  /// The rows of the whole matrix that `list` names, which are taken to be out of cache.
  BasicRows listed(const std::int64_t* list) const { return {matrix, cols, dtype, list, true}; }

  BasicMatrixRef<Void> matrix{};  // an ld of 0 repeats one row
  std::int64_t cols = 0;
  DType dtype;
  const std::int64_t* index = nullptr;
  /// Whether the rows are likely to be out of cache, and so worth prefetching.
  bool is_scattered = false;
  /// How far `index` goes on past the rows in use, listing those that the next call will want.
  std::int64_t index_beyond = 0;

 private:
  Void* at(std::int64_t element) const {
    using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
    if (matrix.data == nullptr) return nullptr;
    return static_cast<Byte*>(matrix.data) + element * static_cast<std::int64_t>(size_of(dtype));
  }
};
using Rows = BasicRows<const void>;
using MutableRows = BasicRows<void>;

/// An undefined tensor has no data and no columns.
inline Rows rows_of(const Tensor& x) {
  return x.defined() ? Rows{x.matrix(), x.cols(), x.dtype()} : Rows{};
}
inline MutableRows mutable_rows_of(Tensor& x) {
  return x.defined() ? MutableRows{x.mutable_matrix(), x.cols(), x.dtype()} : MutableRows{};
}

enum class Combine : std::uint8_t {
  kCopy,  // a
  kAdd,
  kSub,
  kMul,
  kDiv,
  kLeakySum,   // leaky_relu(a + b)
  kLeakyGrad,  // b times the slope of leaky_relu where it gives a
};

/// out[i] = op(a[i], b[i]), in the order of i. `out` may be the same rows as an operand. For the
/// four arithmetic operations `b` may be narrower, with one value for each equal run of columns.
/// A copy between rows of one type keeps every bit, and may also be of int8.
struct CombineArgs {
  DType dtype;
  Combine op;
  std::int64_t count;
  MutableRows out;
  Rows a;
  Rows b{};
  double negative_slope = 0;
  /// Whether `out` is too large to stay in cache.
  bool bypasses_cache = false;
};

/// out[i, h] = scale times the dot product of a[i] and b[i] over the columns of head h. `out` has
/// no gaps, and is of type `dtype`. Only `b` is prefetched.
struct DotsArgs {
  DType dtype;
  std::int64_t count;
  std::int64_t heads;
  void* out;
  Rows a;
  Rows b;
  double scale = 1;
};

namespace cpu {

/// On the calling thread.
void combine(const CombineArgs& args);
void dots(const DotsArgs& args);

/// On all threads. No row of `out` may be listed twice.
void parallel_combine(const Context& context, CombineArgs args);
void parallel_dots(const Context& context, const DotsArgs& args);

/// Whether a result of this size should bypass the cache.
bool outgrows_cache(DType dtype, std::int64_t elements);

}  // namespace cpu

namespace gpu {
/// Copies and the four arithmetic operations only.
void parallel_combine(const Context& context, const CombineArgs& args);
void parallel_dots(const Context& context, const DotsArgs& args);
}  // namespace gpu

}  // namespace nearhop
