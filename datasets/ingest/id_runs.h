// Internal: numbers more ids than fit in memory.
//
// Whenever the table is full, its ids go to a file as a sorted run, and it starts again. Merging
// the runs gives the table of all the ids, and for each run the node that each of its numbers
// became.
#pragma once

#include <nearhop/datasets/ingest/sorted_ids.h>
#include <nearhop/engine/file.h>
#include <nearhop/graph/store/writer.h>

#include <vector>

namespace nearhop {

class IdRuns {
 public:
  explicit IdRuns(const std::filesystem::path& scratch)
      : text_(File::scratch(scratch)), nodes_(File::scratch(scratch)) {}

  void add(const SortedIds& ids);
  /// Gives `writer` each distinct id, in order, with buffers of about `room` bytes in all.
  void merge(StoreWriter& writer, std::int64_t room);
  /// After that: the node of each of a run's provisional numbers.
  Buffer<NodeId> nodes_of(std::int64_t run) const;

 private:
  struct Run {
    std::int64_t text_begin;
    std::int64_t text_end;
    std::int64_t nodes_begin;
    std::int64_t nodes_end;
    std::int64_t number_limit;
  };

  File text_;
  File nodes_;
  std::vector<Run> runs_;
};

}  // namespace nearhop
