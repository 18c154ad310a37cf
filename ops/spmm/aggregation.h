// Internal: all that describes a call of spmm() but its tensors, and the gradients of that call.
#pragma once

#include <nearhop/ops/spmm/spmm.h>

namespace nearhop {

struct Aggregation {
  /// Whether each message is x times at most one number in CSR order. The CPU gains by putting
  /// single weights in that order first; a GPU hides the extra step among its other loads.
  bool is_matrix_product(const Tensor& weight) const {
    return message == Message::kMul &&
           (!weight.defined() || (weight.cols() == 1 && graph.device().is_cpu()));
  }
  /// For such a product: the graph in CSR order, with `weight` or else its own, for an x
  /// of type `dtype`.
  Graph matrix(const Tensor& weight, DType dtype) const;

  /// `x` and `weight` are needed only for a product, and `winner` only for max and min.
  Tensor grad_of_x(const Tensor& grad, const Tensor& weight, const Tensor& winner, Tensor addend,
                   DType dtype) const;
  Tensor grad_of_weight(const Tensor& grad, const Tensor& x, const Tensor& winner,
                        const TensorSpec& spec) const;

  Graph graph;
  Message message;
  Reduce reduce;
  SpmmTuning tuning;
};

}  // namespace nearhop
