// The edges of a graph, cut into balanced tasks for the CPU's threads.
//
// A kernel walks a flat list of segments, each a run of one row's edges. The sources of successive
// segments are adjacent in memory, so it can prefetch across the ends of rows. That one form covers
// rows in their own order, the row schedule, split hubs and source blocks.
#pragma once

#include <nearhop/graph/structure.h>

#include <cstdint>
#include <vector>

namespace nearhop {

/// A longer row is a hub. It is cut into pieces of this length, whose results are merged in order.
inline constexpr std::int64_t kMaxPieceEdges = 2048;

/// With source blocks a task is a panel: at most this many rows, and this share of the work.
inline constexpr std::int64_t kMaxPanelRows = 2048;
inline constexpr std::int64_t kMinPanels = 32;

struct Segment {
  std::int64_t first_edge;  // in CSR order
  std::int32_t target;      // a destination, or ~n for piece n of the hubs
  std::uint16_t length;
  // Source blocks interrupt a row. Its running result then waits in a slot of the task's own.
  std::uint16_t slot : 14;
  std::uint16_t resumes : 1;
  std::uint16_t suspends : 1;
};

struct Hub {
  NodeId dst;
  std::int64_t first_piece;
  std::int64_t num_pieces;
};

struct Traversal {
  /// Where a task begins. It ends where the next one does.
  struct Task {
    std::int64_t segment;
    std::int64_t edge;  // in `src`
  };

  std::int64_t num_tasks() const { return std::ssize(tasks) - 1; }
  NodeId dst_of(const Segment& segment) const {
    return segment.target >= 0 ? segment.target : hubs[hub_of_piece[~segment.target]].dst;
  }

  Buffer<Segment> segments;
  Tensor src;  // the segments' sources, end to end
  std::vector<Task> tasks;
  std::vector<Hub> hubs;
  std::int64_t num_pieces = 0;
  std::vector<std::int32_t> hub_of_piece;
  std::int64_t num_slots = 0;  // that any one task uses; 0 without source blocks
  bool in_csr_order = true;
};

struct TraversalOptions {
  /// Follow row_schedule().
  bool scheduled = false;
  /// If not 0, a task takes many rows through one block of this many sources before it goes on to
  /// the next block, so that a block's features stay in cache. Each row keeps its order of edges.
  std::int64_t source_block = 0;
};

/// Remembered by the structure. Costs 16 bytes a segment and, out of CSR order, 4 bytes an edge.
const Traversal& traversal(const Structure& structure, TraversalOptions options = {});

}  // namespace nearhop
