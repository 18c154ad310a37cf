// Internal: brings a sparse operand's arrays to the CSR that the kernels read, copying and sorting
// only what has to be. The results may share the caller's memory, and must not outlive the call.
#pragma once

#include <nearhop/graph/builder.h>
#include <nearhop/ops/blas/operands.h>

#include <string_view>

namespace nearhop::blas {

/// With kAny, a row may keep the order of its entries, which breaks a Structure's promise. Only
/// source blocks and SpGEMM rely on that.
enum class RowOrder : std::uint8_t { kAny, kSorted };

/// As checked, zero-based int32.
struct Coordinates {
  Tensor rows;
  Tensor cols;
};

/// Of each entry of a matrix that is not prepared.
Coordinates coordinates_of(std::string_view where, std::string_view name, const Sparse& matrix);

/// Its entries without their values, as a graph whose edge order is theirs.
Graph pattern_of(std::string_view where, std::string_view name, const Sparse& matrix,
                 RowOrder row_order);

/// A prepared matrix with the edges of `pattern`, and these values in CSR order. Real values become
/// `dtype`.
Sparse with_csr_values(const Graph& pattern, const Tensor& values, DType dtype);

/// Any matrix as a prepared one, with weights of `dtype`: float32 or float64. Its edge order is
/// that of the entries only with kSorted.
Sparse arranged(std::string_view where, std::string_view name, const Sparse& matrix, DType dtype,
                RowOrder row_order);

/// The engine's own indices, as `dtype` and counting from `base`.
Tensor exported(const Tensor& indices, DType dtype, int base);

}  // namespace nearhop::blas
