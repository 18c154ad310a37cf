// A matrix of node features, dense or sparse.
//
// A sparse one is a graph from columns to nodes, so multiplying it by a layer's weights is an SpMM.
// Bag-of-words inputs are about 1% full, and cost that share of their dense product.
#pragma once

#include <nearhop/graph/graph.h>

#include <optional>

namespace nearhop {

class Features {
 public:
  Features() = default;
  Features(Tensor dense) : values_(std::move(dense)) {}  // NOLINT(*explicit*): layers take either
  /// Entry (dst, src) is the weight of that edge, or 1. Duplicates add up.
  explicit Features(const Graph& sparse);

  /// The nonzero entries of a dense matrix. They are found on the CPU, wherever it is.
  static Features sparse_from(const Tensor& dense);

  /// An int8 matrix that stands for values * scale / 127, with a float32 scale for each column.
  /// Layers read it as it is. quantize_features() in models/precision.h makes one.
  static Features from_int8(Tensor values, Tensor scale);

  bool defined() const { return values_.defined(); }
  bool is_sparse() const { return pattern_.has_value(); }
  bool is_quantized() const { return scale_.defined(); }
  std::int64_t rows() const { return pattern_ ? pattern_->num_dst() : values_.rows(); }
  std::int64_t cols() const { return pattern_ ? pattern_->num_src() : values_.cols(); }
  DType dtype() const { return values_.dtype(); }

  /// The dense matrix, or the stored entries in the pattern's order.
  const Tensor& values() const { return values_; }
  /// Where the entries of a sparse matrix are: unweighted, and in CSR order.
  const Graph& pattern() const { return pattern_.value(); }  // NOLINT(*unchecked-optional*)
  const Tensor& scale() const { return scale_; }
  Features with_values(Tensor values) const;

  /// These two refuse quantised features, which activations() in models/precision.h converts.
  Tensor to_dense() const;
  Features to(DType dtype) const { return with_values(values_.to(dtype)); }
  Features to(Device device) const;

 private:
  Tensor values_;
  Tensor scale_;
  std::optional<Graph> pattern_;
};

}  // namespace nearhop
