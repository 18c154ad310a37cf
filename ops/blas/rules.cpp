#include <nearhop/engine/autograd.h>
#include <nearhop/engine/check.h>
#include <nearhop/engine/executor/recorder.h>
#include <nearhop/engine/storage.h>
#include <nearhop/graph/validation.h>
#include <nearhop/ops/blas/rules.h>

namespace nearhop::blas {

Rules::Rules(std::string_view where) : where_(where) {
  executor::Recorder::forbid("calls nearhop's blas, which writes in place; use its operators");
}

void Rules::check_device(std::string_view name, Device device) {
  if (!first_.empty()) return require_same_device(where_, name, device, first_, device_);
  first_ = name;
  device_ = device;
}

void Rules::check_tensor(std::string_view name, const Tensor& tensor) {
  require(tensor.defined(), where_, "{} is missing (undefined, or None)", name);
  require(!tensor.requires_grad() || !is_grad_enabled(), where_,
          "{} would get no gradient here; detach() it, or use the operators outside blas", name);
  check_device(name, tensor.device());
}

void Rules::check(std::string_view name, const Dense& matrix) {
  check_tensor(name, matrix.stored);
  require(matrix.stored.rank() == 2, where_, "{} must be a matrix, found shape {}", name,
          matrix.stored.shape());
}

void Rules::check(std::string_view name, const Sparse& matrix) {
  if (matrix.is_prepared()) {
    check_whole(where_, matrix.graph().structure());
    return check_device(name, matrix.device());
  }
  require(std::min(matrix.rows(), matrix.cols()) >= 0 &&
              std::max(matrix.rows(), matrix.cols()) <= kMaxNodes,
          where_, "{} must be a matrix of at most {} rows and columns, found shape {}", name,
          kMaxNodes, matrix.shape());
  require(matrix.base() == 0 || matrix.base() == 1, where_,
          "the index base of {} must be 0 or 1, found {}", name, matrix.base());
  check_tensor(name, matrix.values());
  require(matrix.values().rank() == 1, where_, "the values of {} must be a vector, found shape {}",
          name, matrix.values().shape());
  const auto check_index = [&](std::string_view axis, const Tensor& index, bool is_offsets,
                               std::int64_t extent) {
    const Shape expected{is_offsets ? extent + 1 : matrix.num_entries()};
    check_tensor(name, index);
    require(index.shape() == expected &&
                (index.dtype() == DType::kInt32 || index.dtype() == DType::kInt64),
            where_, "the {} {} of {} must be int32 or int64 of shape {}, found {}", axis,
            is_offsets ? "offsets" : "indices", name, expected, index.spec());
  };
  check_index("row", matrix.row_index(), matrix.format() == Format::kCsr, matrix.rows());
  check_index("column", matrix.col_index(), matrix.format() == Format::kCsc, matrix.cols());
}

void Rules::check_result(std::string_view name, const Dense& result, const Extents& shape,
                         std::optional<DType> asked, DType dtype) {
  check(name, result);
  require_shape(name, result.shape(), shape);
  const DType wanted = asked.value_or(result.dtype());
  require(wanted == result.dtype(), where_, "{} is {}, but dtype is {}", name, result.dtype(),
          wanted);
  require_result_type(name, wanted, dtype);
  require_writable(name, result.stored);
}

Scalar Rules::settle(std::string_view name, const Scalar& scalar, DType dtype) {
  Scalar settled = scalar;
  if (const Tensor& given = scalar.tensor; given.defined()) {
    if (given.device().is_cpu()) {
      Rules(where_).check_tensor(name, given);
    } else {
      check_tensor(name, given);
    }
    require(given.numel() == 1, where_, "{} must be one number, found shape {}", name,
            given.shape());
    const Tensor parts = as_real(given.detach().view({1}));
    if (given.device().is_cpu()) {
      const auto numbers = parts.to_vector<double>();
      settled = numbers.front();
      if (numbers.size() == 2) settled.imag = numbers.back();
    } else {
      // A copy in any case, since the scalar may lie inside the result.
      settled = parts.dtype() == sum_type(dtype) ? parts.clone() : parts.to(sum_type(dtype));
    }
  }
  const bool is_real = settled.tensor.defined() ? settled.tensor.numel() == 1 : settled.imag == 0;
  require(is_real || is_complex(dtype), where_, "{} is complex, but the operands are {}", name,
          dtype);
  return settled;
}

void Rules::require_value_type(std::string_view name, DType dtype) const {
  require(is_floating(dtype) || is_complex(dtype), where_,
          "{} must be float16, bfloat16, float32, float64, complex64 or complex128, found {}", name,
          dtype);
}

void Rules::require_factor_type(std::string_view name, const Sparse& factor, std::string_view other,
                                DType dtype) const {
  if (factor.is_prepared()) {
    return require(!factor.imaginary() || is_complex(dtype), where_,
                   "there is no product of a complex {} with a {} {}; convert {}", name, dtype,
                   other, other);
  }
  const DType own = factor.values().dtype();
  const bool fits = dtype == DType::kInt8 ? is_half(own) : own == dtype;
  require(fits || own == sum_type(dtype), where_,
          "there is no product of {} values in {} with {} values in {}; convert one of them", own,
          name, dtype, other);
}

void Rules::require_result_type(std::string_view name, DType result, DType dtype) const {
  const bool fits = dtype == DType::kInt8 ? is_half(result) : result == dtype;
  if (fits || result == product_type(dtype)) return;
  std::string choices = dtype == DType::kInt8 ? "float16, bfloat16" : to_string(dtype);
  if (product_type(dtype) != dtype) choices += " or float32";
  fail(where_, "{} must be {} for operands of {}, found {}", name, choices, dtype, result);
}

void Rules::require_writable(std::string_view name, const Tensor& tensor) const {
  require(!tensor.storage()->is_read_only, where_, "{} takes the result, but is read-only", name);
}

Extents Rules::product_shape(const Extents& a, Trans trans_a, const Extents& b,
                             Trans trans_b) const {
  const int a_inner = trans_a == Trans::kNone ? 1 : 0;
  const int b_inner = trans_b == Trans::kNone ? 0 : 1;
  require(a[a_inner] == b[b_inner], where_, "the {} of a {} must match the {} of b {}",
          a_inner == 0 ? "rows" : "columns", a, b_inner == 0 ? "rows" : "columns", b);
  return {a[1 - a_inner], b[1 - b_inner]};
}

void Rules::require_shape(std::string_view name, const Extents& found,
                          const Extents& product) const {
  require(found == product, where_, "{} must have the product's shape {}, found {}", name, product,
          found);
}

}  // namespace nearhop::blas
