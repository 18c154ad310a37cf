#include <nearhop/engine/check.h>
#include <nearhop/engine/foreign.h>
#include <nearhop/ops/blas/arrange.h>
#include <nearhop/ops/blas/rules.h>

#include <array>

namespace nearhop::blas {

Tensor detail::over(Device device, const void* data, const TensorSpec& spec, std::int64_t ld) {
  require(spec.shape.rows() <= 1 || ld >= spec.shape.cols(), "blas",
          "a leading dimension must be at least {}, found {}", spec.shape.cols(), ld);
  const auto item = static_cast<std::int64_t>(size_of(spec.dtype));
  const std::array strides{ld * item, item};
  return borrow_from(device, data, spec, std::span(strides).first(spec.shape.rank()), nullptr);
}

Tensor detail::over(Device device, void* data, const TensorSpec& spec, std::int64_t ld) {
  return borrow_for_writing(device, data, spec, ld);
}

Sparse::Sparse(Format format, const Extents& shape, Tensor row_index, Tensor col_index,
               Tensor values, int base)
    : format_(format),
      shape_(shape),
      row_index_(std::move(row_index)),
      col_index_(std::move(col_index)),
      values_(std::move(values)),
      base_(base) {
  require(!is_prepared(), "blas", "arrays must be in CSR, CSC or COO; prepared() prepares them");
}

Sparse::Sparse(Graph graph)
    : format_(Format::kPrepared),
      shape_{graph.num_dst(), graph.num_src()},
      graph_(std::move(graph)) {}

Sparse::Sparse(Graph real, Graph imaginary) : Sparse(std::move(real)) {
  require(graph().shared_structure() == imaginary.shared_structure(), "blas",
          "the parts of a complex matrix must share one graph's edges; use with_weight()");
  imaginary_ = std::move(imaginary);
}

Sparse Sparse::prepared() const {
  if (is_prepared()) return *this;
  Rules rules("blas.prepare");
  rules.check("a", *this);
  rules.require_value_type("a", values_.dtype());
  const Sparse own(format_, shape_, row_index_.clone(), col_index_.clone(),
                   values_.detach().clone(), base_);
  return arranged(rules.where(), "a", own, sum_type(values_.dtype()), RowOrder::kSorted);
}

Sparse Sparse::transposed() const {
  if (imaginary_) return {graph().transposed(), imaginary_->transposed()};
  if (is_prepared()) return graph().transposed();
  Format format = format_;
  if (format != Format::kCoo) format = format == Format::kCsr ? Format::kCsc : Format::kCsr;
  return {format, {cols(), rows()}, col_index_, row_index_, values_, base_};
}

std::int64_t Sparse::num_entries() const {
  return is_prepared() ? graph().num_edges() : values_.numel();
}

Device Sparse::device() const { return is_prepared() ? graph().device() : values_.device(); }

const Graph& Sparse::graph() const {
  if (!graph_) fail("blas", "only a prepared matrix has a graph; call prepared() first");
  return *graph_;
}

}  // namespace nearhop::blas
