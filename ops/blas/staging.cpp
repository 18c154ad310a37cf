#include <nearhop/engine/dispatch.h>
#include <nearhop/ops/blas/kernels.h>
#include <nearhop/ops/blas/rules.h>
#include <nearhop/ops/blas/staging.h>

namespace nearhop::blas {
namespace {

template <class Void>
StridedMatrix<Void> strided(BasicMatrixRef<Void> stored, Order order, const Tensor& index = {}) {
  const bool by_rows = order == Order::kRowMajor;
  return {stored.data, by_rows ? stored.ld : 1, by_rows ? 1 : stored.ld,
          index.data<std::int64_t>()};
}

std::pair<std::uintptr_t, std::uintptr_t> span_of(const Tensor& x) {
  const auto begin = reinterpret_cast<std::uintptr_t>(x.matrix().data);
  return {begin, begin + ((x.rows() - 1) * x.row_stride() + x.cols()) * size_of(x.dtype())};
}

UpdateFactor factor_of(const Scalar& scalar) {
  return {scalar.real, scalar.imag, scalar.tensor.matrix().data,
          scalar.tensor.defined() && scalar.tensor.numel() == 2};
}

}  // namespace

Tensor copy_of_rows(const Dense& matrix, const Tensor& index) {
  const std::int64_t rows = index.defined() ? index.numel() : matrix.rows();
  Tensor copy = Tensor::empty({{rows, matrix.cols()}, matrix.dtype()}, matrix.device());
  NEARHOP_RUN(copy_matrix, Context::current(matrix.device()),
              {.dtype = matrix.dtype(),
               .rows = rows,
               .cols = matrix.cols(),
               .from = strided(matrix.stored.matrix(), matrix.order, index),
               .to = strided(copy.mutable_matrix(), Order::kRowMajor)});
  return copy;
}

Tensor row_major(const Dense& matrix, const Tensor& index) {
  return matrix.is_row_major() && !index.defined() ? matrix.stored : copy_of_rows(matrix, index);
}

void write_rows(const Tensor& rows, Dense& matrix, const Tensor& index) {
  NEARHOP_RUN(copy_matrix, Context::current(matrix.device()),
              {.dtype = matrix.dtype(),
               .rows = rows.rows(),
               .cols = matrix.cols(),
               .from = strided(rows.matrix(), Order::kRowMajor),
               .to = strided(matrix.stored.mutable_matrix(), matrix.order, index)});
}

std::pair<Tensor, Tensor> split(const Tensor& values) {
  const std::int64_t count = values.numel();
  const Tensor parts = copy_of_rows({as_real(values).view({count, 2}), Order::kColumnMajor});
  return {parts.narrow(0, 0, 1).view({count}), parts.narrow(0, 1, 1).view({count})};
}

Tensor interleave(const Tensor& parts) {
  return copy_of_rows({parts, Order::kColumnMajor})
      .view({parts.numel()})
      .view_as(parts.dtype() == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64);
}

bool overlaps(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined() || a.numel() == 0 || b.numel() == 0) return false;
  const auto [a_begin, a_end] = span_of(a);
  const auto [b_begin, b_end] = span_of(b);
  return a_begin < b_end && b_begin < a_end;
}

bool overlaps(const Tensor& a, const Sparse& b) {
  return overlaps(a, b.values()) || overlaps(a, b.row_index()) || overlaps(a, b.col_index());
}

void update(const Terms& product, const Scalar& alpha, const Scalar& beta, Tensor& out) {
  NEARHOP_RUN(update_matrix, Context::current(out.device()),
              {.dtype = out.dtype(),
               .rows = out.rows(),
               .cols = out.cols(),
               .first = product.first.matrix(),
               .second = product.second.matrix(),
               .sign = product.sign,
               .conjugates = product.conjugates,
               .alpha = factor_of(alpha),
               .beta = factor_of(beta),
               .out = out.mutable_matrix()});
}

}  // namespace nearhop::blas
