#include <nearhop/engine/gpu/algorithms.h>
#include <nearhop/engine/gpu/reduce.h>
#include <nearhop/graph/builder.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/ops/blas/elements.h>
#include <nearhop/ops/index/kernels.h>
#include <nearhop/ops/matmul/kernels.h>

namespace nearhop::gpu {
namespace {

template <class T>
void copy_cells(const Context& context, const CopyMatrixArgs& args) {
  for_each_cell(context, args.rows, args.cols, [=] __device__(std::int64_t row, std::int64_t col) {
    *args.to.at<T>(row, col) = *args.from.at<T>(row, col);
  });
}

template <class Update>
void update_cells(const Context& context, const UpdateMatrixArgs& args) {
  for_each_cell(context, args.rows, args.cols, [=] __device__(std::int64_t row, std::int64_t col) {
    const Update update(args);
    if (!update.changes_nothing()) update(row, col);
  });
}

template <class From>
std::optional<std::int64_t> shift_from(const Context& context, const ShiftIndicesArgs& args) {
  const auto* const from = static_cast<const From*>(args.from);
  for_each(context, args.to != nullptr ? args.count : 0, [=] __device__(std::int64_t i) {
    if (args.to_dtype == DType::kInt32) {
      static_cast<std::int32_t*>(args.to)[i] = blas::shifted<std::int32_t>(from[i], args.shift);
    } else {
      static_cast<std::int64_t*>(args.to)[i] = blas::shifted<std::int64_t>(from[i], args.shift);
    }
  });
  return find_first(context, args.count,
                    [=] __device__(std::int64_t i) { return blas::is_bad_index<From>(args, i); });
}

template <class T>
void sample_rows(const Context& context, const SampleTileArgs& args) {
  const auto* const offsets = args.pattern->offsets().data<std::int64_t>() + args.row;
  const auto* const src = args.pattern->src().data<NodeId>();
  const bool has_whole_rows = args.cols == args.pattern->num_src();
  const MatrixRef tile = args.tile;
  const std::int64_t col = args.col;
  const std::int64_t end_col = args.col + args.cols;
  auto* const out = static_cast<T*>(args.out);
  for_each_cell(
      context, args.rows, kMaxGroupLanes, [=] __device__(std::int64_t row, std::int64_t lane) {
        const std::int64_t end = offsets[row + 1];
        const std::int64_t begin =
            has_whole_rows ? offsets[row] : lower_bound(src, offsets[row], end, col);
        for (std::int64_t e = begin + lane; e < end && src[e] < end_col; e += kMaxGroupLanes) {
          out[e] = tile.row<T>(row)[src[e] - col];
        }
      });
}

}  // namespace

void copy_matrix(const Context& context, const CopyMatrixArgs& args) {
  const auto& [own_dtype, rows, cols, from, to] = args;
  constexpr std::int64_t kLeastSide = 8;  // below it, most of a tile's threads would idle
  // Transposing only moves values, so any type of their size will do.
  const DType dtype = own_dtype == DType::kComplex64 ? DType::kFloat64 : own_dtype;
  if (from.index == nullptr && to.index == nullptr && (from.col_step == 1) != (to.col_step == 1) &&
      std::min(rows, cols) >= kLeastSide && is_floating(dtype)) {
    const bool by_rows = from.col_step == 1;
    return transpose(context, {dtype,
                               by_rows ? rows : cols,
                               by_rows ? cols : rows,
                               {from.data, from.leading_step()},
                               {to.data, to.leading_step()}});
  }
  dispatch_bits(args.dtype, [&]<class T>() { copy_cells<T>(context, args); });
}

void update_matrix(const Context& context, const UpdateMatrixArgs& args) {
  blas::dispatch_update(args.dtype, [&]<class Update>() { update_cells<Update>(context, args); });
}

std::optional<std::int64_t> shift_indices(const Context& context, const ShiftIndicesArgs& args) {
  return dispatch_index(args.from_dtype,
                        [&]<class From>() { return shift_from<From>(context, args); });
}

void sample_tile(const Context& context, const SampleTileArgs& args) {
  dispatch_float(args.dtype, [&]<class T>() { sample_rows<T>(context, args); });
}

DistinctIndices distinct_indices(const Context& context, const Tensor& indices,
                                 std::int64_t limit) {
  if (indices.numel() == 0) return {indices.to(DType::kInt64), indices};
  const GroupedRows groups = group_rows(context, indices.to(DType::kInt64), limit);
  return {groups.numbers, unpermute(nearhop::expand_offsets(groups.offsets), groups.order)};
}

}  // namespace nearhop::gpu
