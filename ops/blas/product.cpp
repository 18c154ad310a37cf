// A complex product is two real ones, since each part of a scales the interleaved parts of b alike.
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/interrupt.h>
#include <nearhop/ops/blas/product.h>
#include <nearhop/ops/blas/rules.h>
#include <nearhop/ops/blas/staging.h>
#include <nearhop/ops/spmm/kernels.h>

namespace nearhop::blas {
namespace {

// out = alpha part b + beta out.
void multiply_part(const Product& product, const Graph& part, double alpha, double beta,
                   const Tensor& out) {
  const Tensor x = as_real(product.b);
  Tensor sums = as_real(out);
  const SpmmTuning plain{.source_block = kMaxNodes, .schedule = false};
  NEARHOP_RUN(spmm, Context::current(out.device()),
              {.dtype = x.dtype(),
               .structure = &part.structure(),
               .weight = part.csr_weight().matrix().data,
               .reduce = Reduce::kSum,
               .width = x.cols(),
               .x = x.matrix(),
               .epilogue = {alpha, beta, beta != 0 ? sums.matrix() : MatrixRef{}},
               .out = sums.mutable_matrix(),
               .winner = {},
               .tuning = product.is_kept ? SpmmTuning{} : plain,
               .out_dtype = sums.dtype(),
               .scale = product.scale.data<float>()});
}

}  // namespace

void Product::write(Tensor& out) const {
  if (out.numel() == 0) return;
  const bool conjugates = conjugates_b && is_complex(b.dtype());
  const auto& imaginary = a.imaginary();
  if (!imaginary && !conjugates && alpha.is_real_number() && beta.is_real_number()) {
    return multiply_part(*this, a.graph(), alpha.real, beta.real, out);
  }
  const TensorSpec spec{out.shape(), product_type(b.dtype())};
  // a conj(b) is the conjugate of conj(a) b.
  const Terms terms{
      .first = beta.is(0) && spec == out.spec() ? out : Tensor::empty(spec, out.device()),
      .second = imaginary ? Tensor::empty(spec, out.device()) : Tensor(),
      .sign = conjugates_a != conjugates ? -1.0 : 1.0,
      .conjugates = conjugates};
  if (imaginary) multiply_part(*this, *imaginary, 1, 0, terms.second);
  multiply_part(*this, a.graph(), 1, 0, terms.first);
  update(terms, alpha, beta, out);
}

void Product::write_in_place(const Sparse& given_a, Dense& c, const Tensor& index) const {
  if (c.is_row_major() && !index.defined() && !overlaps(c.stored, given_a) &&
      !overlaps(c.stored, b) && !overlaps(c.stored, scale)) {
    const Uninterruptible whole_write;
    return write(c.stored);
  }
  const TensorSpec spec{{a.rows(), c.cols()}, c.dtype()};
  Tensor staged = beta.is(0) ? Tensor::empty(spec, c.device()) : copy_of_rows(c, index);
  write(staged);
  const Uninterruptible whole_write;
  write_rows(staged, c, index);
}

}  // namespace nearhop::blas
