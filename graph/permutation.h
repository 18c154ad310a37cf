// Internal: moves per-edge values between two orders. An undefined `order` is the identity.
#pragma once

#include <nearhop/graph/graph.h>

namespace nearhop {

/// result[i] = values[order[i]], for a vector of values.
Tensor permute(const Tensor& values, const Tensor& order);

/// result[order[i]] = values[i]: undoes permute().
Tensor unpermute(const Tensor& values, const Tensor& order);

/// The order that undoes `order`.
Tensor inverse_of(const Tensor& order);

/// The caller's number for the edge at each position in CSR order.
class EdgeNumbers {
 public:
  explicit EdgeNumbers(const Graph& graph)
      : order_(graph.edge_order().matrix()),
        is_wide_(order_.data != nullptr && graph.edge_order().dtype() == DType::kInt64) {}

  std::int64_t operator[](std::int64_t position) const {
    if (order_.data == nullptr) return position;
    return is_wide_ ? *order_.row<std::int64_t>(position) : *order_.row<std::int32_t>(position);
  }

 private:
  MatrixRef order_;
  bool is_wide_;
};

}  // namespace nearhop
