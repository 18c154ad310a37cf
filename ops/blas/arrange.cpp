#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/validation.h>
#include <nearhop/ops/blas/arrange.h>
#include <nearhop/ops/blas/kernels.h>
#include <nearhop/ops/blas/rules.h>
#include <nearhop/ops/blas/staging.h>

namespace nearhop::blas {
namespace {

struct Shifted {
  Tensor indices;
  std::optional<std::int64_t> first_bad;
};

Shifted shift(const Tensor& given, DType dtype, int by, std::int64_t most, bool are_offsets) {
  const Tensor from = given.contiguous();
  const bool copies = by != 0 || from.dtype() != dtype;
  Tensor to = copies ? Tensor::empty({from.shape(), dtype}, from.device()) : from;
  const ShiftIndicesArgs args{.from_dtype = from.dtype(),
                              .to_dtype = dtype,
                              .count = from.numel(),
                              .from = from.matrix().data,
                              .to = copies ? to.mutable_matrix().data : nullptr,
                              .shift = by,
                              .most = most,
                              .are_offsets = are_offsets};
  return {to, NEARHOP_RUN(shift_indices, Context::current(from.device()), args)};
}

// The index of the matrix's rows or columns, checked: int64 offsets, or else int32.
Tensor index_of(std::string_view where, std::string_view name, const Sparse& matrix, int axis) {
  const Tensor& given = axis == 0 ? matrix.row_index() : matrix.col_index();
  const bool are_offsets = matrix.format() == (axis == 0 ? Format::kCsr : Format::kCsc);
  const std::int64_t most = are_offsets ? matrix.num_entries() : matrix.shape()[axis] - 1;
  const auto [indices, bad] =
      shift(given, are_offsets ? DType::kInt64 : DType::kInt32, -matrix.base(), most, are_offsets);
  if (!bad) return indices;
  fail(where, "the {} of {} must {} {} to {}, found {} at position {}",
       are_offsets ? "offsets" : "indices", name, are_offsets ? "rise from" : "be from",
       matrix.base(), most + matrix.base(), given.narrow(0, *bad, 1).to_vector<std::int64_t>()[0],
       *bad);
}

Graph sorted_pattern(const Coordinates& entries, const Sparse& matrix) {
  const auto [structure, order] =
      sort_edges(entries.cols, entries.rows, {matrix.cols(), matrix.rows()});
  return Graph(structure, {}, order);
}

Sparse grouped_on_cpu(const Coordinates& entries, const Sparse& matrix, DType dtype) {
  const Tensor given = matrix.values().detach().contiguous();
  Tensor offsets = Tensor::empty({{matrix.rows() + 1}, DType::kInt64});
  Tensor cols = Tensor::empty(entries.cols.spec());
  Tensor values = Tensor::empty(given.spec());
  cpu::group_entries(Context::current(), {.dtype = given.dtype(),
                                          .count = given.numel(),
                                          .num_rows = matrix.rows(),
                                          .rows = entries.rows.data<NodeId>(),
                                          .cols = entries.cols.data<NodeId>(),
                                          .values = given.matrix().data,
                                          .offsets = offsets.mutable_data<std::int64_t>(),
                                          .grouped_cols = cols.mutable_data<NodeId>(),
                                          .grouped_values = values.mutable_matrix().data});
  return with_csr_values(Graph(std::make_shared<const Structure>(matrix.cols(), offsets, cols)),
                         values, dtype);
}

}  // namespace

Coordinates coordinates_of(std::string_view where, std::string_view name, const Sparse& matrix) {
  const Tensor rows = index_of(where, name, matrix, 0);
  const Tensor cols = index_of(where, name, matrix, 1);
  return {matrix.format() == Format::kCsr ? expand_offsets(rows) : rows,
          matrix.format() == Format::kCsc ? expand_offsets(cols) : cols};
}

Graph pattern_of(std::string_view where, std::string_view name, const Sparse& matrix,
                 RowOrder row_order) {
  if (matrix.is_prepared()) return matrix.graph().unweighted();
  if (matrix.format() != Format::kCsr) {
    return sorted_pattern(coordinates_of(where, name, matrix), matrix);
  }
  const Tensor offsets = index_of(where, name, matrix, 0);
  const Tensor cols = index_of(where, name, matrix, 1);
  if (row_order == RowOrder::kAny || (cols.device().is_cpu() && has_sorted_rows(offsets, cols))) {
    return Graph(std::make_shared<const Structure>(matrix.cols(), offsets, cols));
  }
  return sorted_pattern({expand_offsets(offsets), cols}, matrix);
}

Sparse with_csr_values(const Graph& pattern, const Tensor& values, DType dtype) {
  const auto weighted = [&](const Tensor& weight) {
    return Graph(pattern.shared_structure(), weight.to(dtype), pattern.edge_order());
  };
  if (!is_complex(values.dtype())) return weighted(values);
  const auto [real, imaginary] = split(values);
  return {weighted(real), weighted(imaginary)};
}

Sparse arranged(std::string_view where, std::string_view name, const Sparse& matrix, DType dtype,
                RowOrder row_order) {
  if (const auto& imaginary = matrix.imaginary()) {
    return {matrix.graph().to(dtype), imaginary->to(dtype)};
  }
  if (matrix.is_prepared()) return matrix.graph().to(dtype);
  if (row_order == RowOrder::kAny && matrix.format() != Format::kCsr && matrix.device().is_cpu()) {
    return grouped_on_cpu(coordinates_of(where, name, matrix), matrix, dtype);
  }
  const Graph pattern = pattern_of(where, name, matrix, row_order);
  return with_csr_values(pattern, permute(matrix.values().detach(), pattern.edge_order()), dtype);
}

Tensor exported(const Tensor& indices, DType dtype, int base) {
  if (base == 0 && indices.dtype() == dtype) return indices;
  return shift(indices, dtype, base, std::numeric_limits<std::int64_t>::max(), false).indices;
}

}  // namespace nearhop::blas
