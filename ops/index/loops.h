// Internal: the CPU's loops over grouped rows. Each runs on the calling thread, on float32.
#pragma once

#include <nearhop/ops/rows/kernels.h>
#include <nearhop/ops/spmm/spmm.h>

namespace nearhop::cpu {

/// Narrower rows are taken this many at a time where a segment is long, so they must have no gaps.
inline constexpr std::int64_t kNarrowCols = 16;

/// Row s of `out` reduces the rows of x from offsets[s] up to offsets[s + 1].
struct FoldSegmentsArgs {
  Reduce reduce;
  std::int64_t size;
  const std::int64_t* offsets;
  Rows x;
  MutableRows out;
  /// Offsets whose differences divide the results, or null.
  const std::int64_t* divisors = nullptr;
};

/// The rows of `out` from `begin` up to `end` become those of `values` for their segments. The
/// first of them is in segment 0.
struct SpreadSegmentsArgs {
  std::int64_t begin;
  std::int64_t end;
  const std::int64_t* offsets;
  Rows values;
  MutableRows out;  // without gaps
};

/// Where x[i] is the extreme, out[i] takes what is left of the gradient, and leaves none. `extreme`
/// and `left` have one list, and so have `x` and `out`.
struct ClaimArgs {
  std::int64_t count;
  Rows x;
  Rows extreme;
  MutableRows left;
  MutableRows out;
};

/// total[i] = reduce(total[i], x[i]), in the order of i. `total` is listed. A mean is a sum.
void fold_rows(Reduce reduce, std::int64_t count, const MutableRows& total, const Rows& x);
void fold_segments(const FoldSegmentsArgs& args);
void spread_segments(const SpreadSegmentsArgs& args);
void claim_gradients(const ClaimArgs& args);

/// Whether each of the values is from `low` to `high`.
bool are_within(std::span<const std::int64_t> values, std::int64_t low, std::int64_t high);
/// Whether none is negative, or below the one before.
bool ascend(std::span<const std::int64_t> values);

}  // namespace nearhop::cpu
