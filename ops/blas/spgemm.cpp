// The product of two sparse matrices. Cancelled sums stay stored, so the real products that make up
// a complex one all have the same entries.
#include <nearhop/engine/check.h>
#include <nearhop/ops/blas/arrange.h>
#include <nearhop/ops/blas/rules.h>
#include <nearhop/ops/blas/staging.h>
#include <nearhop/ops/spgemm/product.h>

namespace nearhop::blas {
namespace {

constexpr std::string_view kWhere = "blas.spgemm";

DType type_of_operands(const Rules& rules, const Sparse& a, const Sparse& b) {
  if (a.is_prepared() && b.is_prepared()) {
    const DType real = weight_type(a.graph(), b.graph());
    if (!a.imaginary() && !b.imaginary()) return real;
    return real == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
  }
  // Of two types, the one that the other may stand beside.
  const bool follows_a =
      !a.is_prepared() && (b.is_prepared() || b.values().dtype() == sum_type(a.values().dtype()));
  const DType dtype = (follows_a ? a : b).values().dtype();
  rules.require_value_type(follows_a ? "a" : "b", dtype);
  rules.require_factor_type(follows_a ? "b" : "a", follows_a ? b : a, follows_a ? "a" : "b", dtype);
  return dtype;
}

bool is_same_array(const Tensor& a, const Tensor& b) {
  return a.matrix().data == b.matrix().data && a.spec() == b.spec() &&
         a.row_stride() == b.row_stride();
}

bool has_same_arrays(const Sparse& a, const Sparse& b) {
  return !a.is_prepared() && a.format() == b.format() && a.shape() == b.shape() &&
         a.base() == b.base() && is_same_array(a.row_index(), b.row_index()) &&
         is_same_array(a.col_index(), b.col_index()) && is_same_array(a.values(), b.values());
}

struct Result {
  Graph pattern;
  Tensor values;  // in CSR order
};

// Of matrices that have been arranged, at least one of them complex if `dtype` is.
Result multiply(const Sparse& a, const Sparse& b, DType dtype) {
  const auto product = [&](const Graph& first, const Graph& second) {
    return graph_product(kWhere, first, second, {.dtype = sum_type(dtype)}, Weights::kKept);
  };
  const Graph real = product(a.graph(), b.graph());
  if (!is_complex(dtype)) return {real, real.csr_weight()};

  const std::int64_t count = real.num_edges();
  const Tensor parts = Tensor::zeros({{2, count}, sum_type(dtype)}, a.device());
  const auto add = [&](int part, double sign, const Graph& term) {
    Tensor sums = parts.narrow(0, part, 1).view({count});
    update({term.csr_weight()}, sign, 1, sums);
  };
  add(0, 1, real);
  const auto& a_imaginary = a.imaginary();
  const auto& b_imaginary = b.imaginary();
  if (a_imaginary && b_imaginary) add(0, -1, product(*a_imaginary, *b_imaginary));
  if (a_imaginary) add(1, 1, product(*a_imaginary, b.graph()));
  if (b_imaginary) add(1, 1, product(a.graph(), *b_imaginary));
  return {real, interleave(parts)};
}

// In the format of `model`, which is CSR or COO.
Sparse arrays_like(const Sparse& model, const Structure& pattern, const Tensor& values) {
  const bool is_csr = model.format() == Format::kCsr;
  const bool outgrows = is_csr && index_type_for(values.numel() + model.base()) == DType::kInt64;
  const auto like = [&](const Tensor& own, const Tensor& given) {
    return exported(own, outgrows ? DType::kInt64 : given.dtype(), model.base());
  };
  return {model.format(),
          {pattern.num_dst(), pattern.num_src()},
          like(is_csr ? pattern.offsets() : expand_offsets(pattern.offsets()), model.row_index()),
          like(pattern.src(), model.col_index()),
          values,
          model.base()};
}

}  // namespace

Sparse spgemm(const Sparse& a, const Sparse& b, std::optional<DType> dtype) {
  Rules rules(kWhere);
  rules.check("a", a);
  rules.check("b", b);
  rules.product_shape(a.shape(), Trans::kNone, b.shape(), Trans::kNone);
  const DType operands = type_of_operands(rules, a, b);
  rules.require_result_type("dtype", dtype.value_or(operands), operands);

  // The arrays of a b in CSC are those of b' a' in CSR.
  const Sparse& model = a.is_prepared() ? b : a;
  const Trans turn = model.format() == Format::kCsc ? Trans::kTranspose : Trans::kNone;
  const auto arrange = [&](std::string_view name, const Sparse& matrix) {
    return arranged(kWhere, name, oriented(matrix, turn), sum_type(operands), RowOrder::kSorted);
  };
  const Sparse first = arrange("a", a);
  const Sparse second = has_same_arrays(a, b) ? first : arrange("b", b);
  const auto [pattern, values] =
      turn == Trans::kNone ? multiply(first, second, operands) : multiply(second, first, operands);
  if (model.is_prepared()) return with_csr_values(pattern, values, sum_type(operands));
  return oriented(
      arrays_like(oriented(model, turn), pattern.structure(), values.to(dtype.value_or(operands))),
      turn);
}

}  // namespace nearhop::blas
