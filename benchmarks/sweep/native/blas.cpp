#include "feature.h"

namespace sweep {
namespace {

namespace blas = nh::blas;

// As matrix_of() in families/blas.py.
blas::Sparse blas_matrix(const Case& c, blas::Format format) {
  const std::span src(c.src.data<std::int64_t>(), c.num_edges());
  std::vector<std::int32_t> offsets;
  for (std::int64_t row = 0; row <= c.num_nodes(); ++row) {
    offsets.push_back(static_cast<std::int32_t>(std::ranges::lower_bound(src, row) - src.begin()));
  }
  return {format,
          {c.num_nodes(), c.num_nodes()},
          format == blas::Format::kCsr ? nh::Tensor::of(offsets) : c.src.to(nh::DType::kInt32),
          c.dst.to(nh::DType::kInt32),
          c.values(1, {c.num_edges()}),
          0};
}

// Of a sparse matrix and two dense ones.
using BlasCall = nh::Tensor (*)(const blas::Sparse&, const nh::Tensor&, const nh::Tensor&);

Feature calling_blas(BlasCall call, blas::Format format = blas::Format::kCsr) {
  return [=](const Case& c) -> Method {
    const nh::Shape shape{c.num_nodes(), c.width};
    return [call, a = blas_matrix(c, format), x = c.values(0, shape), y = c.values(2, shape)] {
      return Call([=] { return Tensors{call(a, x, y)}; });
    };
  };
}

Features blas_features() {
  return {
      {"blas.spmm", calling_blas([](auto& a, auto& x, auto&) { return blas::spmm(a, x); })},
      {"blas.spmm transposed", calling_blas([](auto& a, auto& x, auto&) {
         return blas::spmm(a, x, {.trans_a = blas::Trans::kTranspose});
       })},
      {"blas.spmm_coo", calling_blas([](auto& a, auto& x, auto&) { return blas::spmm_coo(a, x); },
                                     blas::Format::kCoo)},
      {"blas.sddmm", calling_blas([](auto& c, auto& x, auto& y) {
         return blas::sddmm(x, y, c, {.trans_b = blas::Trans::kTranspose}).values();
       })},
      {"blas.spgemm",
       calling_blas([](auto& a, auto&, auto&) { return blas::spgemm(a, a).values(); })}};
}

const Enrol kBlas(blas_features);

}  // namespace
}  // namespace sweep
