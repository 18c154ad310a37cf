// Internal: sorts more edges than fit in memory.
//
// As many as fit are sorted and written as a run. Then each run is read through a buffer. All that
// is no greater than the least of the buffers' last records can be given out, and is put in order
// by the same parallel sort. Nothing is cut by row, so a hub is no special case.
#pragma once

#include <nearhop/datasets/build_graph.h>
#include <nearhop/engine/file.h>
#include <nearhop/graph/pairs/pair.h>

#include <functional>

namespace nearhop {

struct PairFile {
  /// Holds tally.rows records.
  File file;
  PairKeys keys{};
  RowTally tally{};
};

/// Where a sort works: in `bytes` of memory, and in files under `scratch`.
struct SortRoom {
  std::int64_t bytes;
  std::filesystem::path scratch;
};

/// Hands over all the records in order, in parts, with their mirror images if `mirrors`. Empties
/// the file once it has been read.
template <class Pair>
void sort_pair_file(const PairFile& rows, bool mirrors, const SortRoom& room,
                    const std::function<void(std::span<const Pair>)>& consume,
                    const BuildProgress& progress);

}  // namespace nearhop
