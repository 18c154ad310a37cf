#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/graph/features.h>
#include <nearhop/graph/gpu/kernels.h>
#include <nearhop/graph/rewrite.h>
#include <nearhop/graph/validation.h>

namespace nearhop {
namespace cpu {
namespace {

void add_entries(const Context& /*context*/, const Structure& pattern, const Tensor& values,
                 Tensor& dense) {
  const CsrView csr(pattern);
  const MutableMatrixRef out = dense.mutable_matrix();
  dispatch_float(values.dtype(), [&]<class T>() {
    const T* const value = values.data<T>();
    parallel_each(csr.num_dst, csr.typical_degree(), [&](std::int64_t row) {
      for (std::int64_t e = csr.offsets[row]; e < csr.offsets[row + 1]; ++e) {
        out.row<T>(row)[csr.src[e]] += value[e];
      }
    });
  });
}

}  // namespace
}  // namespace cpu

Features::Features(const Graph& sparse)
    : values_(sparse.is_weighted() ? sparse.sorted().weight()
                                   : Tensor::full({{sparse.num_edges()}}, 1, sparse.device())),
      pattern_(sparse.sorted().unweighted()) {}

Features Features::sparse_from(const Tensor& dense) {
  require_real("sparse_from", "dense", dense);
  if (is_half(dense.dtype())) return sparse_from(dense.to(DType::kFloat32)).to(dense.dtype());
  if (!dense.device().is_cpu()) return sparse_from(dense.to(Device{})).to(dense.device());
  const NodeCounts counts(dense.cols(), dense.rows());
  check_node_counts("sparse_from", counts);
  const MatrixRef matrix = dense.matrix();
  return Features(dispatch_float(dense.dtype(), [&]<class T>() {
    const auto nonzeros = [&](std::int64_t row, const auto& emit) {
      const T* const values = matrix.row<T>(row);
      for (std::int64_t col = 0; col < counts.num_src; ++col) {
        if (values[col] != 0) emit(col, values[col]);
      }
    };
    return build_by_rows(counts, dense.dtype(), counts.num_src, nonzeros);
  }));
}

Features Features::from_int8(Tensor values, Tensor scale) {
  constexpr std::string_view kWhere = "from_int8";
  require(values.defined(), kWhere, "values is missing (undefined, or None)");
  require_spec(kWhere, "values", values, {{values.rows(), values.cols()}, DType::kInt8});
  require_spec(kWhere, "scale", scale, {{values.cols()}, DType::kFloat32});
  require_same_device(kWhere, "scale", scale.device(), "values", values.device());
  Features result(std::move(values));
  result.scale_ = std::move(scale);
  return result;
}

Features Features::with_values(Tensor values) const {
  require(!is_quantized() || values.dtype() == DType::kInt8, "with_values",
          "quantised features must stay int8, found {}; call activations() for floats",
          values.dtype());
  require(values.shape() == values_.shape(), "with_values", "values must have shape {}, found {}",
          values_.shape(), values.shape());
  if (pattern_)
    require_same_device("with_values", "values", values.device(), "the pattern",
                        pattern_->device());
  Features result = *this;
  result.values_ = pattern_ ? values.contiguous() : std::move(values);
  return result;
}

Tensor Features::to_dense() const {
  require(!is_quantized(), "to_dense", "the features are quantised; call activations() instead");
  if (!pattern_) return values_;
  if (is_half(dtype())) return to(DType::kFloat32).to_dense().to(dtype());
  require(!values_.requires_grad(), "to_dense", "there is no gradient for sparse values");
  Tensor dense = Tensor::zeros({{rows(), cols()}, dtype()}, values_.device());
  NEARHOP_RUN(add_entries, Context::current(dense.device()), pattern_->structure(), values_, dense);
  return dense;
}

Features Features::to(Device device) const {
  Features result(values_.to(device));
  if (pattern_) result.pattern_ = pattern_->to(device);
  if (is_quantized()) result.scale_ = scale_.to(device);
  return result;
}

}  // namespace nearhop
