// Internal: the passes that take operands to the engine's kernels, and results back.
#pragma once

#include <nearhop/engine/context.h>
#include <nearhop/graph/structure.h>

#include <optional>

namespace nearhop {

/// A matrix in either order: one of its steps is 1. `index` optionally lists the rows in use.
template <class Void>
struct StridedMatrix {
  template <class T>
  constexpr auto* at(std::int64_t row, std::int64_t col) const {
    using Element = std::conditional_t<std::is_const_v<Void>, const T, T>;
    return static_cast<Element*>(data) + (index != nullptr ? index[row] : row) * row_step +
           col * col_step;
  }

  constexpr std::int64_t leading_step() const { return row_step * col_step; }

  Void* data;
  std::int64_t row_step;
  std::int64_t col_step;
  const std::int64_t* index = nullptr;
};

struct CopyMatrixArgs {
  DType dtype;
  std::int64_t rows;
  std::int64_t cols;
  StridedMatrix<const void> from;
  StridedMatrix<void> to;
};

/// alpha or beta. With `parts` it lies on the device: one or two numbers of the type of the sums.
struct UpdateFactor {
  double real;
  double imag;
  const void* parts;
  bool has_two_parts;
};

/// out = alpha product + beta out. The product is first + i sign second, and is conjugated if that
/// is asked for. An absent term is 0, and either may be `out` itself. What is multiplied by 0 is
/// not read.
struct UpdateMatrixArgs {
  DType dtype;  // of out. The terms are complex like it, or of the type of its sums
  std::int64_t rows;
  std::int64_t cols;
  MatrixRef first;
  MatrixRef second;
  double sign;
  bool conjugates;
  UpdateFactor alpha;
  UpdateFactor beta;
  MutableMatrixRef out;
};

/// to = from + shift. Each result must be from 0 to `most`. Offsets must also start at the one, end
/// at the other, and never fall.
struct ShiftIndicesArgs {
  DType from_dtype;
  DType to_dtype;
  std::int64_t count;
  const void* from;
  void* to;  // null, to check only
  std::int64_t shift;
  std::int64_t most;
  bool are_offsets;
};

/// Copies the values of a pattern's entries from a tile of a dense matrix. Unless the tile has
/// whole rows, those of the pattern must be sorted.
struct SampleTileArgs {
  DType dtype;
  const Structure* pattern;
  std::int64_t row;
  std::int64_t col;
  std::int64_t rows;
  std::int64_t cols;
  MatrixRef tile;
  void* out;  // a value for each entry, in CSR order
};

/// Brings entries to CSR, keeping their order within each row.
struct GroupEntriesArgs {
  DType dtype;
  std::int64_t count;
  std::int64_t num_rows;
  const NodeId* rows;
  const NodeId* cols;
  const void* values;
  std::int64_t* offsets;
  NodeId* grouped_cols;
  void* grouped_values;
};

struct DistinctIndices {
  Tensor values;  // int64, ascending
  Tensor ranks;   // int32: the place of each index among them
};

namespace cpu {
void copy_matrix(const Context& context, const CopyMatrixArgs& args);
void update_matrix(const Context& context, const UpdateMatrixArgs& args);
/// Returns the position of the first index that is not as it must be.
std::optional<std::int64_t> shift_indices(const Context& context, const ShiftIndicesArgs& args);
void sample_tile(const Context& context, const SampleTileArgs& args);
/// Of a vector of int32 that are below `limit`. Its cost does not depend on that.
DistinctIndices distinct_indices(const Context& context, const Tensor& indices, std::int64_t limit);
void group_entries(const Context& context, const GroupEntriesArgs& args);
}  // namespace cpu

namespace gpu {
void copy_matrix(const Context& context, const CopyMatrixArgs& args);
void update_matrix(const Context& context, const UpdateMatrixArgs& args);
std::optional<std::int64_t> shift_indices(const Context& context, const ShiftIndicesArgs& args);
void sample_tile(const Context& context, const SampleTileArgs& args);
DistinctIndices distinct_indices(const Context& context, const Tensor& indices, std::int64_t limit);
}  // namespace gpu

}  // namespace nearhop
