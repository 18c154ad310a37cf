// Descriptions of the operands of blas.h. Each is a cheap handle to arrays that it does not copy.
#pragma once

#include <nearhop/engine/tensor.h>
#include <nearhop/graph/graph.h>

#include <array>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

namespace nearhop::blas {

/// Rows and columns. Unlike a Shape, they may multiply to more than any memory holds.
using Extents = std::array<std::int64_t, 2>;

enum class Order : std::uint8_t { kRowMajor, kColumnMajor };

namespace detail {
Tensor over(Device device, const void* data, const TensorSpec& spec, std::int64_t ld);
Tensor over(Device device, void* data, const TensorSpec& spec, std::int64_t ld);
}  // namespace detail

/// A vector in the caller's memory, which can take a result unless T is const.
template <class T>
Tensor vector_over(T* data, std::int64_t size, Device device = {}) {
  return detail::over(device, data, {{size}, dtype_of<std::remove_const_t<T>>()}, 1);
}

struct Dense {
  /// A column-major matrix has the rows of `values` as its columns. In either order, the tensor's
  /// row stride is the leading dimension.
  Dense(Tensor values, Order in_order = Order::kRowMajor)  // NOLINT(*explicit*)
      : stored(std::move(values)), order(in_order) {}

  /// A matrix in the caller's memory, which can take a result unless T is const.
  template <class T>
  static Dense over(T* data, std::int64_t rows, std::int64_t cols, std::int64_t ld, Order order,
                    Device device = {}) {
    const Shape shape = order == Order::kRowMajor ? Shape{rows, cols} : Shape{cols, rows};
    return {detail::over(device, data, {shape, dtype_of<std::remove_const_t<T>>()}, ld), order};
  }

  bool is_row_major() const { return order == Order::kRowMajor; }
  std::int64_t rows() const { return is_row_major() ? stored.rows() : stored.cols(); }
  std::int64_t cols() const { return is_row_major() ? stored.cols() : stored.rows(); }
  Extents shape() const { return {rows(), cols()}; }
  DType dtype() const { return stored.dtype(); }
  Device device() const { return stored.device(); }
  Dense transposed() const {
    return {stored, is_row_major() ? Order::kColumnMajor : Order::kRowMajor};
  }

  Tensor stored;
  Order order;
};

enum class Format : std::uint8_t { kCsr, kCsc, kCoo, kPrepared };

/// Either the caller's arrays, which each call checks and arranges anew, or a prepared matrix,
/// which is immutable and remembers all that calls derive from it.
///
/// Entries may come in any order. Duplicates each count, and zeros stay stored. Offsets and indices
/// are int32 or int64, each array by itself, and count from `base`, which is 0 or 1.
class Sparse {
 public:
  static Sparse csr(const Extents& shape, Tensor offsets, Tensor cols, Tensor values,
                    int base = 0) {
    return {Format::kCsr, shape, std::move(offsets), std::move(cols), std::move(values), base};
  }
  static Sparse csc(const Extents& shape, Tensor offsets, Tensor rows, Tensor values,
                    int base = 0) {
    return {Format::kCsc, shape, std::move(rows), std::move(offsets), std::move(values), base};
  }
  static Sparse coo(const Extents& shape, Tensor rows, Tensor cols, Tensor values, int base = 0) {
    return {Format::kCoo, shape, std::move(rows), std::move(cols), std::move(values), base};
  }
  /// Any of the three.
  Sparse(Format format, const Extents& shape, Tensor row_index, Tensor col_index, Tensor values,
         int base);

  /// A prepared matrix, whose rows are the destinations. A graph without weights has ones.
  Sparse(Graph graph);  // NOLINT(*explicit*)
  /// A complex one. The two share their structure, as with_weight() makes them.
  Sparse(Graph real, Graph imaginary);

  /// A prepared copy, with the same order of entries.
  Sparse prepared() const;
  Sparse transposed() const;

  Format format() const { return format_; }
  bool is_prepared() const { return format_ == Format::kPrepared; }
  const Extents& shape() const { return shape_; }
  std::int64_t rows() const { return shape_[0]; }
  std::int64_t cols() const { return shape_[1]; }
  std::int64_t num_entries() const;
  Device device() const;

  /// The arrays, which are undefined for a prepared matrix. In CSR the index of the rows is their
  /// offsets, and in CSC that of the columns is.
  const Tensor& row_index() const { return row_index_; }
  const Tensor& col_index() const { return col_index_; }
  const Tensor& values() const { return values_; }
  int base() const { return base_; }

  /// The real part of a prepared matrix, and its imaginary part if it has one.
  const Graph& graph() const;
  const std::optional<Graph>& imaginary() const { return imaginary_; }

 private:
  Format format_;
  Extents shape_;
  Tensor row_index_;
  Tensor col_index_;
  Tensor values_;
  int base_ = 0;
  std::optional<Graph> graph_;
  std::optional<Graph> imaginary_;
};

/// A real or complex number, or a tensor of one. A tensor on a GPU is read there, without a wait.
struct Scalar {
  Scalar(double value) : real(value) {}  // NOLINT(*explicit*)
  template <class Complex>
    requires requires(const Complex& value) { value.imag(); }
  Scalar(const Complex& value) : real(value.real()), imag(value.imag()) {}  // NOLINT(*explicit*)
  Scalar(Tensor value) : tensor(std::move(value)) {}                        // NOLINT(*explicit*)

  /// Whether it is a number on the host, and that is real or is `value`.
  bool is_real_number() const { return !tensor.defined() && imag == 0; }
  bool is(double value) const { return is_real_number() && real == value; }

  double real = 0;
  double imag = 0;
  Tensor tensor;
};

}  // namespace nearhop::blas
