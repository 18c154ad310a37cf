// Internal: a graph's weights, for loops and kernels that do not mind their type.
#pragma once

#include <nearhop/graph/graph.h>

#include <optional>

namespace nearhop {

/// A graph's weights are never rounded to 16 bits.
constexpr DType weight_type(DType dtype) { return is_half(dtype) ? DType::kFloat32 : dtype; }

/// In CSR order, as doubles, and 1 where the graph has none.
class WeightReader {
 public:
  explicit WeightReader(const Graph& graph)
      : data_(graph.csr_weight().matrix().data),
        type_(graph.is_weighted() ? graph.csr_weight().dtype() : DType::kFloat32) {}

  std::optional<DType> type() const {
    return data_ != nullptr ? std::optional(type_) : std::nullopt;
  }
  constexpr double operator[](std::int64_t edge) const {
    if (data_ == nullptr) return 1;
    return type_ == DType::kFloat32 ? static_cast<const float*>(data_)[edge]
                                    : static_cast<const double*>(data_)[edge];
  }

 private:
  const void* data_;
  DType type_;
};

}  // namespace nearhop
