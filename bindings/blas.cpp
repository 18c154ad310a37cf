// An array arrives as a NumPy array, a capsule or a Tensor, and leaves as a Tensor. A dense matrix
// is (array, is_column_major). A sparse one is (real graph, imaginary graph or None), or else
// (format, shape, row index, column index, values, base).
//
// A call that writes in place also returns whether the result is elsewhere than in the caller's
// array, because that has a layout which could only be copied.
#include "blas.h"

#include <nearhop/engine/check.h>
#include <nearhop/engine/foreign.h>
#include <nearhop/engine/storage.h>
#include <nearhop/ops/blas/blas.h>
#include <pybind11/stl.h>

#include "arrays.h"
#include "host.h"

namespace nearhop::python {
namespace blas_calls {
namespace {

namespace py = pybind11;
using TypeName = std::optional<std::string_view>;
using TransPair = std::pair<int, int>;
using Written = std::pair<Tensor, bool>;

enum class Use : std::uint8_t { kRead, kWrite };

Tensor tensor_of(py::handle array, Use use = Use::kRead) {
  if (py::isinstance<Tensor>(array)) return array.cast<Tensor>();
  Tensor lent = borrow_any(array);
  if (use == Use::kRead || !lent.is_borrowed()) return lent;
  return borrow_for_writing(lent.device(), const_cast<void*>(lent.matrix().data), lent.spec(),
                            lent.row_stride(), lent.storage());
}

bool is_copy_of(const Tensor& written, py::handle array) {
  return !written.is_borrowed() && written.numel() > 0 && !py::isinstance<Tensor>(array);
}

blas::Dense dense_of(const py::tuple& matrix, Use use = Use::kRead) {
  return {tensor_of(matrix[0], use),
          matrix[1].cast<bool>() ? blas::Order::kColumnMajor : blas::Order::kRowMajor};
}

blas::Sparse sparse_of(const py::tuple& matrix, Use use = Use::kRead) {
  if (matrix.size() == 2) {
    auto real = matrix[0].cast<Graph>();
    if (matrix[1].is_none()) return real;
    return {std::move(real), matrix[1].cast<Graph>()};
  }
  const auto [rows, cols] = matrix[1].cast<std::pair<std::int64_t, std::int64_t>>();
  return {static_cast<blas::Format>(matrix[0].cast<int>()),
          {rows, cols},
          tensor_of(matrix[2]),
          tensor_of(matrix[3]),
          tensor_of(matrix[4], use),
          matrix[5].cast<int>()};
}

blas::Scalar scalar_of(py::handle value) {
  if (PyComplex_Check(value.ptr()) == 0) return tensor_of(value);
  blas::Scalar number = PyComplex_RealAsDouble(value.ptr());
  number.imag = PyComplex_ImagAsDouble(value.ptr());
  return number;
}

std::optional<DType> dtype_named(std::string_view where, TypeName name) {
  if (!name) return std::nullopt;
  using enum DType;
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64, kComplex64, kComplex128}) {
    if (to_string(dtype) == name) return dtype;
  }
  fail(where, "dtype must be a real or complex floating type, found {}", *name);
}

// A prepared result outlives the call, and may be used on any stream.
template <class Make>
blas::Sparse make_sparse(const Host& host, bool is_prepared, const Make& make) {
  return run_for(host, [&] {
    if (!is_prepared) return make();
    blas::Sparse result = Graph();
    run_lasting([&] { result = make(); });
    return result;
  });
}

py::tuple parts_of(const blas::Sparse& matrix) {
  if (matrix.is_prepared()) return py::make_tuple(matrix.graph(), matrix.imaginary());
  return py::make_tuple(matrix.row_index(), matrix.col_index(), matrix.values());
}

template <class Options>
Options options_of(const py::tuple& scalars, TransPair trans) {
  return {scalar_of(scalars[0]), scalar_of(scalars[1]), static_cast<blas::Trans>(trans.first),
          static_cast<blas::Trans>(trans.second)};
}

// `multiply` is either form of spmm or spmm_coo.
template <class Multiply>
Written dense_product(const py::tuple& a, const py::tuple& b, const std::optional<py::tuple>& c,
                      const Host& host, const Multiply& multiply) {
  const blas::Sparse sparse = sparse_of(a);
  const blas::Dense dense = dense_of(b);
  if (!c) return {run_for(host, [&] { return multiply(sparse, dense); }), false};
  const blas::Dense result = dense_of(*c, Use::kWrite);
  run_for(host, [&] { return multiply(sparse, dense, result); });
  return {result.stored, is_copy_of(result.stored, (*c)[0])};
}

Written spmm(const py::tuple& a, const py::tuple& b, const std::optional<py::tuple>& c,
             const py::tuple& scalars, TransPair trans, TypeName dtype, const Host& host) {
  auto options = options_of<blas::SpmmOptions>(scalars, trans);
  options.dtype = dtype_named("blas.spmm", dtype);
  return dense_product(a, b, c, host,
                       [&](const auto&... operands) { return blas::spmm(operands..., options); });
}

Written spmm_coo(const py::tuple& a, const py::tuple& b, const std::optional<py::tuple>& out,
                 py::handle scale, int trans_b, TypeName dtype, const Host& host) {
  const blas::SpmmCooOptions options{tensor_of(scale), static_cast<blas::Trans>(trans_b),
                                     dtype_named("blas.spmm_coo", dtype)};
  return dense_product(a, b, out, host, [&](const auto&... operands) {
    return blas::spmm_coo(operands..., options);
  });
}

py::tuple sddmm(const py::tuple& a, const py::tuple& b, const py::tuple& c,
                const py::tuple& scalars, TransPair trans, std::string_view algorithm,
                const Host& host) {
  auto options = options_of<blas::SddmmOptions>(scalars, trans);
  options.algorithm = blas::parse_sddmm_algorithm(algorithm);
  const blas::Dense left = dense_of(a);
  const blas::Dense right = dense_of(b);
  const blas::Sparse given = sparse_of(c, Use::kWrite);
  const blas::Sparse result = make_sparse(host, given.is_prepared(),
                                          [&] { return blas::sddmm(left, right, given, options); });
  if (result.is_prepared()) return py::make_tuple(parts_of(result), false);
  return py::make_tuple(result.values(), is_copy_of(result.values(), c[4]));
}

py::tuple spgemm(const py::tuple& a, const py::tuple& b, TypeName dtype, const Host& host) {
  const blas::Sparse left = sparse_of(a);
  const blas::Sparse right = sparse_of(b);
  const std::optional<DType> result = dtype_named("blas.spgemm", dtype);
  return parts_of(make_sparse(host, left.is_prepared() && right.is_prepared(),
                              [&] { return blas::spgemm(left, right, result); }));
}

py::tuple prepare(const py::tuple& a, const Host& host) {
  const blas::Sparse given = sparse_of(a);
  return parts_of(make_sparse(host, true, [&] { return given.prepared(); }));
}

}  // namespace
}  // namespace blas_calls

void bind_blas(pybind11::module_& module) {
  module.def("blas_spmm", &blas_calls::spmm);
  module.def("blas_spmm_coo", &blas_calls::spmm_coo);
  module.def("blas_sddmm", &blas_calls::sddmm);
  module.def("blas_spgemm", &blas_calls::spgemm);
  module.def("blas_prepare", &blas_calls::prepare);
}

}  // namespace nearhop::python
