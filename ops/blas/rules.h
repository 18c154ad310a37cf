// Internal: what the calls ask of their operands' shapes, types and devices. Nothing here reads an
// array's values, but for a scalar on the CPU.
#pragma once

#include <nearhop/ops/blas/blas.h>

#include <string_view>

namespace nearhop::blas {

/// The real type in which values of this type, or their two parts, are summed.
constexpr DType sum_type(DType dtype) {
  return dtype == DType::kComplex128 ? DType::kFloat64 : accumulator_of(dtype);
}

/// The type of those sums, with both parts for a complex type.
constexpr DType product_type(DType dtype) { return is_complex(dtype) ? dtype : sum_type(dtype); }

/// A complex tensor as a real one with twice the columns. Any other stays as it is.
inline Tensor as_real(const Tensor& x) {
  return is_complex(x.dtype()) ? x.view_as(sum_type(x.dtype())) : x;
}

/// op(x), but for its conjugation.
template <class Matrix>
Matrix oriented(const Matrix& x, Trans trans) {
  return trans == Trans::kNone ? x : x.transposed();
}

/// The checks of one call. The first operand to be checked decides the device.
class Rules {
 public:
  explicit Rules(std::string_view where);

  std::string_view where() const { return where_; }

  void check(std::string_view name, const Dense& matrix);
  void check(std::string_view name, const Sparse& matrix);
  void check_tensor(std::string_view name, const Tensor& tensor);
  /// For the matrix that takes a product of `shape`, from operands of `dtype`.
  void check_result(std::string_view name, const Dense& result, const Extents& shape,
                    std::optional<DType> asked, DType dtype);
  /// The scalar as a number or, on a GPU, as a copy of its parts in the type of the sums.
  Scalar settle(std::string_view name, const Scalar& scalar, DType dtype);

  void require_value_type(std::string_view name, DType dtype) const;
  /// That the sparse factor `name` can multiply `other`, which has `dtype`.
  void require_factor_type(std::string_view name, const Sparse& factor, std::string_view other,
                           DType dtype) const;
  /// That a product of operands of `dtype` can be stored as `result`.
  void require_result_type(std::string_view name, DType result, DType dtype) const;
  void require_writable(std::string_view name, const Tensor& tensor) const;
  /// The shape of op(a) op(b), from those of a and b.
  Extents product_shape(const Extents& a, Trans trans_a, const Extents& b, Trans trans_b) const;
  void require_shape(std::string_view name, const Extents& found, const Extents& product) const;

 private:
  void check_device(std::string_view name, Device device);

  std::string_view where_;
  std::string_view first_;
  Device device_;
};

}  // namespace nearhop::blas
