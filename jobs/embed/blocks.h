// Internal: how the work on a graph's rows is cut up and shared out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

namespace nearhop {

/// The rows of a dense step's block on the CPU. It fixes the order of sums, and so is a constant.
inline constexpr std::int64_t kDenseBlockRows = 1024;
/// A block of a sparse matrix in a file holds at most this much, or else a single row.
inline constexpr std::int64_t kSparseBlockRows = 2048;
inline constexpr std::int64_t kSparseBlockEdges = 64 << 10;

/// The partial sums that a worker leaves before they are added up.
inline constexpr std::int64_t kSumsPerWorker = 4;

/// Where a job keeps its matrices. It never changes a bit of the result.
struct Layout {
  /// The columns that are aggregated at a time, with all else in files. 0 keeps all in memory.
  std::int64_t slice_cols = 0;
  /// The most blocks in hand at once.
  int workers = 1;
  /// The memory for slices, which is also free for other uses between products.
  std::int64_t room = 0;
  std::filesystem::path folder{};

  bool in_files() const { return slice_cols > 0; }
};

/// Calls body(index) for each index below `count`, on at most `workers` threads. The ops that it
/// calls stay on its thread, and so find their block in that core's cache. A single worker, or a
/// single block, leaves all threads to the ops.
void for_each_block(std::int64_t count, int workers,
                    const std::function<void(std::int64_t index)>& body);

}  // namespace nearhop
