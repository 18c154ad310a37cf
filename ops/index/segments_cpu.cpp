// A task has the segments that begin in its rows. A segment of more rows than a task is cut into
// pieces from its own start, so that its result does not depend on where it lies.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/index/direct.h>
#include <nearhop/ops/index/loops.h>

#include <array>
#include <cmath>
#include <numeric>

namespace nearhop::cpu {
namespace {

void reduce_long_segments(const FoldSegmentsArgs& all, std::span<const std::int64_t> segments,
                          std::int64_t grain) {
  std::vector<std::array<std::int64_t, 2>> pieces;
  std::vector<std::int64_t> first_piece{0};
  for (const std::int64_t s : segments) {
    for (std::int64_t row = all.offsets[s]; row < all.offsets[s + 1]; row += grain) {
      pieces.push_back({row, std::min(row + grain, all.offsets[s + 1])});
    }
    first_piece.push_back(std::ssize(pieces));
  }
  const std::int64_t cols = all.x.cols;
  const Buffer<float> memory(std::ssize(pieces) * cols);
  const MutableRows partial{{memory.data(), cols}, cols, DType::kFloat32};
  parallel_each(std::ssize(pieces), grain * cols, [&](std::int64_t i) {
    fold_segments({all.reduce, 1, pieces[i].data(), all.x, partial.from(i)});
  });
  parallel_each(std::ssize(segments), 2 * cols, [&](std::int64_t i) {
    const std::int64_t s = segments[i];
    fold_segments({all.reduce, 1, &first_piece[i], partial, all.out.from(s),
                   all.divisors != nullptr ? all.divisors + s : nullptr});
  });
}

Buffer<std::int64_t> index_of_segments(const GroupsArgs& segments) {
  Buffer<std::int64_t> index(segments.count + 1);
  std::ranges::fill(index, 0);
  for (std::int64_t s = 0; s < segments.size; ++s) index[segments.where[s]] = s;
  std::inclusive_scan(index.begin(), index.end(), index.begin(),
                      [](std::int64_t a, std::int64_t b) { return std::max(a, b); });
  return index;
}

// The first of the rows from `begin` up to `end` that holds `extreme`, or else the last.
std::int64_t first_holding(const float* column, std::int64_t ld, std::int64_t begin,
                           std::int64_t end, float extreme) {
  const bool wants_nan = std::isnan(extreme);
  for (; begin < end - 1; ++begin) {
    const float value = column[begin * ld];
    if (wants_nan ? std::isnan(value) : value == extreme) break;
  }
  return begin;
}

}  // namespace

void route_by_offsets(const GroupsArgs& groups, const Rows& x, const Rows& extremes,
                      const MutableRows& left, const MutableRows& out) {
  constexpr std::int64_t kMostColsToSearch = 4;
  if (x.cols > kMostColsToSearch) {
    const Buffer<std::int64_t> index = index_of_segments(groups);
    return route_by_index({groups.reduce, groups.count, groups.size, index.data()}, x, extremes,
                          left, out);
  }
  const std::int64_t* const offsets = groups.where;
  const std::int64_t grain = grain_for(x.cols * (4 + groups.count / groups.size));
  parallel_for(groups.size, grain, [=](std::int64_t first, std::int64_t end) {
    std::fill(out.row<float>(offsets[first]), out.row<float>(offsets[end]), 0);
    for (std::int64_t col = 0; col < x.cols; ++col) {
      for (std::int64_t s = first; s < end; ++s) {
        if (offsets[s] == offsets[s + 1]) continue;
        const std::int64_t row =
            first_holding(x.matrix.row<float>(0) + col, x.matrix.ld, offsets[s], offsets[s + 1],
                          extremes.matrix.row<float>(s)[col]);
        out.matrix.row<float>(row)[col] = left.matrix.row<float>(s)[col];
      }
    }
  });
}

void reduce_by_offsets(const GroupsArgs& groups, const Rows& x, const MutableRows& out) {
  constexpr std::int64_t kLeastRows = 32;  // of a piece, whose result costs as much as a row
  const std::int64_t* const offsets = groups.where;
  const bool averages = groups.reduce == Reduce::kMean;
  const auto part = [&](std::int64_t first, std::int64_t end) {
    return FoldSegmentsArgs{groups.reduce,   end - first,
                            offsets + first, x,
                            out.from(first), averages ? offsets + first : nullptr};
  };
  const std::int64_t grain = std::max(grain_for(x.cols), kLeastRows);
  if (groups.count <= grain) return fold_segments(part(0, groups.size));

  constexpr std::int64_t kNone = -1;
  std::vector<std::int64_t> long_ones(ceil_div(groups.count, grain), kNone);
  const auto first_from = [&](std::int64_t row) {
    if (row == groups.count) return groups.size;
    return std::lower_bound(offsets, offsets + groups.size, row) - offsets;
  };
  const auto worker = [&](TaskQueue& queue) {
    while (const auto task = queue.next()) {
      const std::int64_t first = first_from(*task * grain);
      const std::int64_t end = first_from(std::min((*task + 1) * grain, groups.count));
      // Only the last can be long, for the last task has too few rows.
      const bool is_long = end > first && offsets[end] - offsets[end - 1] > grain;
      if (is_long) long_ones[*task] = end - 1;
      fold_segments(part(first, end - (is_long ? 1 : 0)));
    }
  };
  // A segment costs as much as several narrow rows.
  const std::int64_t work = groups.count * x.cols + 16 * groups.size;
  run_workers(std::ssize(long_ones), std::cref(worker), ceil_div(work, 3 * grain_for(1)));
  std::erase(long_ones, kNone);
  if (!long_ones.empty()) reduce_long_segments(part(0, groups.size), long_ones, grain);
}

void spread_by_offsets(const GroupsArgs& groups, const Rows& values, const MutableRows& out) {
  const std::int64_t* const offsets = groups.where;
  parallel_for(groups.count, grain_for(out.cols), [&](std::int64_t begin, std::int64_t end) {
    const auto first = std::upper_bound(offsets, offsets + groups.size, begin) - offsets - 1;
    spread_segments({begin, end, offsets + first, values.from(first), out});
  });
}

}  // namespace nearhop::cpu
