#include <nearhop/engine/check.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/ops/blas/arrange.h>
#include <nearhop/ops/blas/narrow.h>
#include <nearhop/ops/blas/product.h>
#include <nearhop/ops/blas/rules.h>
#include <nearhop/ops/blas/staging.h>

namespace nearhop::blas {
namespace {

Extents check_spmm(Rules& rules, const Sparse& a, const Dense& b, const SpmmOptions& options) {
  rules.check("a", a);
  rules.check("b", b);
  rules.require_value_type("b", b.dtype());
  rules.require_factor_type("a", a, "b", b.dtype());
  return rules.product_shape(a.shape(), options.trans_a, b.shape(), options.trans_b);
}

Product product_of(const Rules& rules, const Sparse& a, const Dense& b, const SpmmOptions& options,
                   const Scalar& alpha, const Scalar& beta) {
  return {.a = arranged(rules.where(), "a", oriented(a, options.trans_a), sum_type(b.dtype()),
                        RowOrder::kAny),
          .is_kept = a.is_prepared(),
          .b = row_major(oriented(b, options.trans_b)),
          .alpha = alpha,
          .beta = beta,
          .conjugates_a = options.trans_a == Trans::kConjugateTranspose,
          .conjugates_b = options.trans_b == Trans::kConjugateTranspose};
}

std::optional<Tensor> narrow_product_of(const Sparse& a, const Dense& b,
                                        const SpmmOptions& options) {
  if (a.is_prepared()) return std::nullopt;
  return narrow_product(oriented(a, options.trans_a), oriented(b, options.trans_b));
}

}  // namespace

Dense spmm(const Sparse& a, const Dense& b, Dense c, const SpmmOptions& options) {
  Rules rules("blas.spmm");
  rules.check_result("c", c, check_spmm(rules, a, b, options), options.dtype, b.dtype());
  const Scalar alpha = rules.settle("alpha", options.alpha, b.dtype());
  const Scalar beta = rules.settle("beta", options.beta, b.dtype());
  if (alpha.is(0) && beta.is(1)) return c;
  std::optional<Tensor> product;
  if (!alpha.is(0) && c.is_row_major()) product = narrow_product_of(a, b, options);
  if (alpha.is(0) || product) {
    const Uninterruptible whole_write;
    update({product.value_or(Tensor())}, alpha, beta, c.stored);
  } else {
    product_of(rules, a, b, options, alpha, beta).write_in_place(a, c);
  }
  return c;
}

Tensor spmm(const Sparse& a, const Dense& b, const SpmmOptions& options) {
  Rules rules("blas.spmm");
  const TensorSpec spec{Shape(check_spmm(rules, a, b, options)), options.dtype.value_or(b.dtype())};
  rules.require_result_type("dtype", spec.dtype, b.dtype());
  const Scalar alpha = rules.settle("alpha", options.alpha, b.dtype());
  require(rules.settle("beta", options.beta, b.dtype()).is(0), rules.where(),
          "without a c to scale, beta must be the number 0");
  if (alpha.is(0)) return Tensor::zeros(spec, b.device());
  if (auto product = narrow_product_of(a, b, options)) {
    if (!alpha.is(1)) update({*product}, alpha, 0, *product);
    return *product;
  }
  Tensor c = Tensor::empty(spec, b.device());
  product_of(rules, a, b, options, alpha, 0).write(c);
  return c;
}

}  // namespace nearhop::blas
