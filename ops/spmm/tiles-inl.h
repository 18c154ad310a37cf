// Internal, compiled once per SIMD target: carries out a plan for gathering rows by source. For
// each tile of columns, threads take runs of the traversal's segments.
#if defined(NEARHOP_OPS_SPMM_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NEARHOP_OPS_SPMM_TILES_INL_H
#undef NEARHOP_OPS_SPMM_TILES_INL_H
#else
#define NEARHOP_OPS_SPMM_TILES_INL_H
#endif

#include <nearhop/engine/parallel.h>
#include <nearhop/ops/simd/vector-inl.h>
#include <nearhop/ops/spmm/cpu_plan.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {

/// Some columns of x, where they lie or in a packed copy.
template <class T>
struct Tile {
  const T* x;
  std::int64_t ld;
  bool is_packed;
  std::int64_t col;
  std::int64_t cols;
};

template <class T>
std::int64_t packed_ld(std::int64_t cols) {
  return round_up(cols, kCacheLine / sizeof(T));
}

/// The last vector of a row overlaps the one before it in x, and has a place of its own in
/// `packed`.
template <class T>
void pack_rows(const Tile<T> tile, std::int64_t begin, std::int64_t end, T* packed) {
  const hn::ScalableTag<T> d;
  const std::int64_t ld = packed_ld<T>(tile.cols);
  for (std::int64_t row = begin; row < end; ++row) {
    for (std::int64_t j = 0; j < tile.cols; j += kLanes<decltype(d)>) {
      const std::int64_t col = std::min(j, tile.cols - kLanes<decltype(d)>);
      hn::Store(hn::LoadU(d, tile.x + row * tile.ld + col), d, packed + row * ld + j);
    }
  }
}

/// Memory's latency takes more prefetches to cover than L3's, and more would only crowd L1.
template <class T>
std::int64_t lines_ahead(std::int64_t rows, std::int64_t ld, std::int64_t cols) {
  const std::int64_t bytes = rows * ld * std::int64_t{sizeof(T)};
  if (cols < kLanes<Tag<T>> && bytes <= 2 * cache_sizes().core) return 0;
  return bytes > cache_sizes().shared / 2 ? 256 : 128;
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

  Runs(const Traversal& order, std::int64_t tasks_per_run, TaskQueue& queue)
      : order_(order), tasks_per_run_(tasks_per_run), queue_(queue), waiting_(queue.next()) {}

  bool empty() const { return !waiting_; }

  std::optional<Run> next() {
    const auto index = waiting_ ? std::exchange(waiting_, {}) : queue_.next();
    if (!index) return std::nullopt;
    const Traversal::Task first = order_.tasks[*index * tasks_per_run_];
    const Traversal::Task last =
        order_.tasks[std::min((*index + 1) * tasks_per_run_, order_.num_tasks())];
    return Run{order_.segments.data() + first.segment, order_.segments.data() + last.segment,
               order_.src.data<NodeId>() + first.edge, order_.tasks.back().edge - last.edge};
  }

 private:
  const Traversal& order_;
  std::int64_t tasks_per_run_;
  TaskQueue& queue_;
  std::optional<std::int64_t> waiting_;
};

/// Calls work(tile, runs) on each thread, for one tile of `x` after another.
template <class T, class Work>
void for_each_tile(const Context& context, const Structure& structure, const SpmmPlan& plan,
                   const Rows& x, const Work& work) {
  const std::int64_t num_src = structure.num_src();
  const Traversal& order = traversal(structure, plan.traversal);
  const std::int64_t copy_size =
      plan.packing == Packing::kNone ? 0 : num_src * packed_ld<T>(plan.tile);
  const auto copies =
      context.scratch<T>(copy_size * (plan.packing == Packing::kPerThread ? plan.threads : 1));
  // Long runs of tasks keep the prefetches flowing, and short ones keep the threads level.
  const std::int64_t num_tasks = order.num_tasks();
  const std::int64_t task_edges = order.tasks.back().edge / num_tasks + 1;
  const std::int64_t tasks_per_run =
      std::min(ceil_div(65536, task_edges), ceil_div(num_tasks, 8L * plan.threads));

  for (std::int64_t col = 0; col < x.cols; col += plan.tile) {
    const Tile<T> in_place{x.row<T>(0) + col, x.matrix.ld, false, col,
                           std::min(plan.tile, x.cols - col)};
    const Packing packing = in_place.cols < kLanes<Tag<T>> ? Packing::kNone : plan.packing;
    if (packing == Packing::kShared) {
      parallel_for(num_src, grain_for(in_place.cols), [&](std::int64_t begin, std::int64_t end) {
        pack_rows(in_place, begin, end, copies.data());
      });
    }
    const auto worker = [&](TaskQueue& queue) {
      Runs runs(order, tasks_per_run, queue);
      if (runs.empty()) return;
      if (packing == Packing::kNone) return work(in_place, runs);
      T* const copy =
          copies.data() + (packing == Packing::kPerThread ? queue.worker() * copy_size : 0);
      if (packing == Packing::kPerThread) pack_rows(in_place, 0, num_src, copy);
      work(Tile<T>{copy, packed_ld<T>(in_place.cols), true, col, in_place.cols}, runs);
    };
    run_workers(ceil_div(num_tasks, tasks_per_run), worker, plan.threads);
  }
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
