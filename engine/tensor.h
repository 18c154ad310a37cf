// A cheap, shared handle to an array on a device.
//
// Each row (all axes but the first) is contiguous, and rows lie `row_stride` elements apart. That
// one stride is enough for views of row blocks and column slices, and is all a kernel must handle.
#pragma once

#include <nearhop/engine/device.h>
#include <nearhop/engine/dtype.h>
#include <nearhop/engine/shape.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace nearhop {

struct AutogradState;
struct Storage;

struct TensorSpec {
  Shape shape{};
  DType dtype = DType::kFloat32;

  friend bool operator==(const TensorSpec&, const TensorSpec&) = default;
};

/// For example "float32[2708, 16]".
std::string to_string(const TensorSpec& spec);

/// A tensor as a kernel's argument struct holds it. `data` is null for an absent tensor.
template <class Void>
struct BasicMatrixRef {
  template <class T>
  using Element = std::conditional_t<std::is_const_v<Void>, const T, T>;

  Void* data = nullptr;
  std::int64_t ld = 0;  // leading dimension: elements from one row to the next

  template <class T>
  constexpr Element<T>* row(std::int64_t index) const {
    return static_cast<Element<T>*>(data) + index * ld;
  }
};
using MatrixRef = BasicMatrixRef<const void>;
using MutableMatrixRef = BasicMatrixRef<void>;

class Tensor {
 public:
  /// An undefined tensor, which stands for an optional argument left out.
  Tensor() = default;

  /// Uninitialised.
  static Tensor empty(const TensorSpec& spec, Device device = {});
  static Tensor full(const TensorSpec& spec, double value, Device device = {});
  static Tensor zeros(const TensorSpec& spec, Device device = {}) { return full(spec, 0, device); }

  /// A copy of `values` on the CPU, in row-major order.
  template <class T>
  static Tensor of(const std::vector<T>& values, const Shape& shape) {
    Tensor result = empty({{std::ssize(values)}, dtype_of<T>()});
    std::ranges::copy(values, result.mutable_data<T>());
    return result.view(shape);
  }
  template <class T>
  static Tensor of(const std::vector<T>& values) {
    return of(values, {std::ssize(values)});
  }

  /// Reads the caller's CPU memory in place if its rows are contiguous and its elements aligned,
  /// and copies it otherwise. `byte_strides` may be left empty for row-major order. The memory is
  /// never written, and `owner` is held for as long as it is in use.
  static Tensor borrow(const void* data, const TensorSpec& spec,
                       std::span<const std::int64_t> byte_strides = {},
                       std::shared_ptr<const void> owner = nullptr);

  bool defined() const { return impl_ != nullptr; }
  const TensorSpec& spec() const;
  const Shape& shape() const { return spec().shape; }
  DType dtype() const { return spec().dtype; }
  Device device() const;
  int rank() const { return shape().rank(); }
  std::int64_t rows() const { return shape().rows(); }
  std::int64_t cols() const { return shape().cols(); }
  std::int64_t numel() const { return shape().numel(); }
  std::int64_t row_stride() const;
  bool is_contiguous() const { return row_stride() == cols(); }

  /// The first element, in its device's memory; null for an undefined tensor. T must match the
  /// dtype.
  template <class T>
  const T* data() const {
    return static_cast<const T*>(matrix(dtype_of<T>()).data);
  }
  /// As data(), and counts as an edit: a backward pass that needs the old values will refuse.
  template <class T>
  T* mutable_data() {
    return static_cast<T*>(mutable_matrix(dtype_of<T>()).data);
  }
  MatrixRef matrix() const;
  MutableMatrixRef mutable_matrix();

  /// The value of a tensor of one element. On a GPU these two wait for the work that is queued.
  double item() const;
  template <class T>
  std::vector<T> to_vector() const {
    const Tensor values = detach().to(Device{}).to(dtype_of<T>()).contiguous();
    return std::vector<T>(values.data<T>(), values.data<T>() + values.numel());
  }

  /// These return the tensor itself where nothing would change. Gradients pass through them.
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;
  Tensor contiguous() const;
  /// A contiguous copy.
  Tensor clone() const;

  /// Views of the same memory. Gradients pass through them.
  Tensor view(const Shape& shape) const;
  Tensor narrow(int axis, std::int64_t begin, std::int64_t length) const;
  /// The same bytes as another type, without their history. The last axis grows or shrinks to fit:
  /// complex64 [n, k] is float32 [n, 2 k]. A vector with gaps becomes [n, 2] instead.
  Tensor view_as(DType dtype) const;

  /// Overwrites this tensor's values, unrecorded, from any device.
  void copy_from(const Tensor& source);
  /// Points every handle to this tensor at other values: how a model changes its device or dtype.
  void set_data(const Tensor& values);

  bool requires_grad() const;
  /// Makes this tensor a leaf, into whose grad() backward passes add.
  Tensor& set_requires_grad(bool required = true);
  /// Undefined until a backward pass has reached this leaf.
  const Tensor& grad() const;
  void zero_grad();
  /// The same memory, without its history.
  Tensor detach() const;
  /// Adds to each leaf the gradient of this scalar, or of its dot product with `grad`. Frees what
  /// the forward pass saved as it goes, unless `retain_graph` is set.
  void backward(Tensor grad = {}, bool retain_graph = false) const;

  // For the engine.
  AutogradState& autograd() const;
  /// The number of edits to the memory under this tensor.
  std::uint64_t version() const;
  /// Whether nobody else can see this memory, so that an op may write its result over it.
  bool is_sole_owner() const;
  /// Whether the two come from one allocation, or from one call of borrow().
  bool is_view_of(const Tensor& other) const;
  bool is_borrowed() const;
  const std::shared_ptr<Storage>& storage() const;
  /// Where the first element is in that.
  std::int64_t byte_offset() const;

 private:
  struct Impl;

  Impl& impl() const;
  bool shares_memory_with(const Tensor& other) const;
  MatrixRef matrix(DType expected) const;
  MutableMatrixRef mutable_matrix(DType expected);

  std::shared_ptr<Impl> impl_;
};

}  // namespace nearhop
