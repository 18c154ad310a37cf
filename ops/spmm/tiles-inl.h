// Internal, compiled once per SIMD target: carries out a plan for gathering rows by source. For
// each tile of columns, threads take runs of the traversal's segments.
#if defined(NEARHOP_OPS_SPMM_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SPMM_TILES_INL_H
#undef NEARHOP_OPS_SPMM_TILES_INL_H
#else
#define NEARHOP_OPS_SPMM_TILES_INL_H
#endif

#include <nearhop/engine/parallel.h>
#include <nearhop/ops/rows/widening.h>
#include <nearhop/ops/simd/vector-inl.h>
#include <nearhop/ops/spmm/cpu_plan.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// The baseline is for old processors, and gets few variants of each loop.
inline constexpr bool kHasVectors = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;

/// Some columns of x, where they lie or in a packed copy.
struct Tile {
  Rows x;
  /// Whether the last vector of a row, which overlaps the one before it in x, has a place of its
  /// own.
  bool is_packed;
  std::int64_t col;
};

using ByteTag = hn::ScalableTag<std::uint8_t>;

inline std::int64_t row_bytes_of(const Rows& x) {
  return x.cols * static_cast<std::int64_t>(size_of(x.dtype));
}

/// Where a copy of `tile` would lie in `memory`, with each row on cache lines of its own. Rows that
/// are widened as they are read are copied as they are.
inline Tile packed_tile(const Tile& tile, const std::uint8_t* memory) {
  const auto item_bytes = static_cast<std::int64_t>(size_of(tile.x.dtype));
  const std::int64_t ld = round_up(tile.x.cols, kCacheLine / item_bytes);
  return {{{memory, ld}, tile.x.cols, tile.x.dtype}, !is_low_precision(tile.x.dtype), tile.col};
}

inline void pack_rows(const Tile& tile, std::int64_t begin, std::int64_t end,
                      std::uint8_t* memory) {
  constexpr std::int64_t kStep = kLanes<ByteTag>;
  const std::int64_t bytes = row_bytes_of(tile.x);
  const std::int64_t from_ld = bytes / tile.x.cols * tile.x.matrix.ld;
  const std::int64_t to_ld = round_up(bytes, kCacheLine);
  const std::int64_t last = bytes - kStep;
  const std::int64_t last_to = is_low_precision(tile.x.dtype) ? last : round_up(last, kStep);
  const auto* from = static_cast<const std::uint8_t*>(tile.x.matrix.data) + begin * from_ld;
  for (std::uint8_t* to = memory + begin * to_ld; begin < end;
       ++begin, from += from_ld, to += to_ld) {
    for (std::int64_t j = 0; j < last; j += kStep)
      store(ByteTag(), hn::LoadU(ByteTag(), from + j), to + j);
    store(ByteTag(), hn::LoadU(ByteTag(), from + last), to + last_to);
  }
}

/// Memory's latency takes more prefetches to cover than L3's, and more would only crowd L1. L2's
/// takes none.
inline std::int64_t lines_ahead(std::int64_t rows, const Rows& x) {
  const std::int64_t bytes = rows * x.matrix.ld * static_cast<std::int64_t>(size_of(x.dtype));
  const CacheSizes cache = cache_sizes();
  if (bytes <= (row_bytes_of(x) < kLanes<ByteTag> ? 2 * cache.core : cache.core / 2)) return 0;
  if (bytes > cache.shared / 4 * 3) return 256;
  return row_bytes_of(x) <= kCacheLine ? 64 : 128;
}

/// One thread's share of the segments.
class Runs {
 public:
  struct Run {
    const Segment* begin;
    const Segment* end;
    const NodeId* src;
    std::int64_t edges_beyond;  // how far past the run's end `src` may be read
  };

  static constexpr std::int64_t kAll = std::numeric_limits<std::int64_t>::max();

  Runs(const Traversal& order, std::int64_t tasks_per_claim, TaskQueue& queue)
      : order_(order), tasks_per_claim_(tasks_per_claim), queue_(queue) {}

  /// Takes more tasks from the queue if this thread has none left. False if that has none either.
  bool claim() {
    if (task_ < end_) return true;
    const auto index = queue_.next();
    if (!index) return false;
    task_ = *index * tasks_per_claim_;
    end_ = std::min(task_ + tasks_per_claim_, order_.num_tasks());
    return true;
  }

  /// Whole tasks, up to the first that brings them to `edges`.
  std::optional<Run> next(std::int64_t edges = kAll) {
    if (!claim()) return std::nullopt;
    const Traversal::Task first = order_.tasks[task_++];
    while (task_ < end_ && order_.tasks[task_].edge - first.edge < edges) ++task_;
    const Traversal::Task last = order_.tasks[task_];
    return Run{order_.segments.data() + first.segment, order_.segments.data() + last.segment,
               order_.src.data<NodeId>() + first.edge, order_.tasks.back().edge - last.edge};
  }

 private:
  const Traversal& order_;
  std::int64_t tasks_per_claim_;
  TaskQueue& queue_;
  std::int64_t task_ = 0;
  std::int64_t end_ = 0;
};

/// Calls work(tile, runs) on each thread, for one tile of `x` after another. Fewer than
/// `least_cols` columns at the end join the tile before.
inline void for_each_tile(const Context& context, const Structure& structure, const SpmmPlan& plan,
                          const Rows& x, std::int64_t least_cols,
                          const std::function<void(const Tile&, Runs&)>& work) {
  const std::int64_t num_src = structure.num_src();
  const Traversal& order = traversal(structure, plan.traversal);
  const std::int64_t tile_cols = std::max(plan.tile, least_cols);
  const std::int64_t stub = x.cols % tile_cols < least_cols ? x.cols % tile_cols : 0;
  const std::int64_t copy_size =
      plan.packing == Packing::kNone
          ? 0
          : num_src * round_up(row_bytes_of(x.columns(0, tile_cols + stub)), kCacheLine);
  const auto copies = context.scratch<std::uint8_t>(
      copy_size * (plan.packing == Packing::kPerThread ? plan.threads : 1));
  // Long runs of tasks keep the prefetches flowing, and short ones keep the threads level.
  const std::int64_t num_tasks = order.num_tasks();
  const std::int64_t task_edges = order.tasks.back().edge / num_tasks + 1;
  const std::int64_t tasks_per_claim =
      std::min(ceil_div(65536, task_edges), ceil_div(num_tasks, 8L * plan.threads));

  for (std::int64_t col = 0; col < x.cols - stub; col += tile_cols) {
    const std::int64_t cols = x.cols - col > tile_cols + stub ? tile_cols : x.cols - col;
    const Tile in_place{x.columns(col, cols), false, col};
    const Packing packing =
        row_bytes_of(in_place.x) < kLanes<ByteTag> ? Packing::kNone : plan.packing;
    if (packing == Packing::kShared) {
      parallel_for(num_src, grain_for(cols), [&](std::int64_t begin, std::int64_t end) {
        pack_rows(in_place, begin, end, copies.data());
      });
    }
    const auto worker = [&](TaskQueue& queue) {
      Runs runs(order, tasks_per_claim, queue);
      if (!runs.claim()) return;
      if (packing == Packing::kNone) return work(in_place, runs);
      std::uint8_t* const copy =
          copies.data() + (packing == Packing::kPerThread ? queue.worker() * copy_size : 0);
      if (packing == Packing::kPerThread) pack_rows(in_place, 0, num_src, copy);
      work(packed_tile(in_place, copy), runs);
    };
    run_workers(ceil_div(num_tasks, tasks_per_claim), worker, plan.threads);
  }
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
