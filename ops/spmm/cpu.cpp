// SpMM on the CPU: for each feature tile, threads take runs of segments through each strip of it.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/simd/targets.h>
#include <nearhop/ops/spmm/cpu_plan.h>
#include <nearhop/ops/spmm/kernels.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/spmm/cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/spmm/strip-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

// Some columns of x, where they lie or in a packed copy.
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

template <class T>
Tile<T> pack(const Tile<T>& tile, std::int64_t rows, T* packed) {
  const hn::ScalableTag<T> d;
  const std::int64_t ld = packed_ld<T>(tile.cols);
  parallel_for(rows, grain_for(tile.cols), [=](std::int64_t begin, std::int64_t end) {
    const Tile<T> from = tile;
    for (std::int64_t row = begin; row < end; ++row) {
      for (std::int64_t j = 0; j < from.cols; j += kLanes<decltype(d)>) {
        const std::int64_t col = std::min(j, from.cols - kLanes<decltype(d)>);
        hn::Store(hn::LoadU(d, from.x + row * from.ld + col), d, packed + row * ld + j);
      }
    }
  });
  return {packed, ld, true, tile.col, tile.cols};
}

template <class Reducer, class T>
void reduce_tile(const Context& context, const SpmmArgs& args, const Traversal& traversal,
                 const Tile<T>& tile, const RowWriter<T>& writer) {
  constexpr std::int64_t kVector = kLanes<Tag<T>>;
  const std::int64_t vectors = ceil_div(tile.cols, kVector);
  const std::int64_t num_strips = ceil_div(vectors, kStripVectors<Reducer>);
  const std::int64_t num_tasks = traversal.num_tasks();
  const std::int64_t num_edges = traversal.tasks.back().edge;
  // Long runs keep the prefetches flowing; short ones let threads share a small graph.
  const std::int64_t cost = (num_edges + 4 * traversal.segments.size()) / num_tasks;
  const std::int64_t run =
      std::max(ceil_div(8192, cost * vectors),
               std::min(ceil_div(65536, cost), num_tasks / (8L * num_threads())));
  // Memory's latency takes more prefetches to cover than L3's, and more would only crowd L1.
  const std::int64_t tile_bytes = args.structure->num_src() * tile.ld * std::int64_t{sizeof(T)};
  const std::int64_t lines_ahead = tile_bytes > cache_sizes().shared / 2 ? 256 : 128;

  run_workers(ceil_div(num_tasks, run), [&](TaskQueue& queue) {
    const auto slots = context.scratch<Accumulator<T>>(
        traversal.num_slots * std::max(ceil_div(vectors, num_strips), 2L) * kVector);
    while (const auto index = queue.next()) {
      const Traversal::Task first = traversal.tasks[*index * run];
      const Traversal::Task last = traversal.tasks[std::min((*index + 1) * run, num_tasks)];
      const Walk<T> walk{.begin = traversal.segments.data() + first.segment,
                         .end = traversal.segments.data() + last.segment,
                         .src = traversal.src.data<NodeId>() + first.edge,
                         .weight = static_cast<const T*>(args.weight),
                         .in_csr_order = traversal.in_csr_order,
                         .edges_beyond = num_edges - last.edge,
                         .lines_ahead = lines_ahead};
      for (std::int64_t strip = 0; strip < num_strips; ++strip) {
        const std::int64_t begin = vectors * strip / num_strips * kVector;
        const std::int64_t end = std::min(vectors * (strip + 1) / num_strips * kVector, tile.cols);
        reduce_any_strip<Reducer, T>(
            walk,
            {tile.x + begin, tile.ld, tile.is_packed, tile.col + begin, end - begin, slots.data()},
            writer);
      }
    }
    hwy::FlushStream();
  });
}

template <class T>
auto tile_reducer(const SpmmArgs& args) {
  const bool weighted = args.weight != nullptr;
  if (args.winner.data != nullptr) return &reduce_tile<Max<true, true>, T>;
  if (args.reduce == Reduce::kMax && !weighted) return &reduce_tile<Max<false>, T>;
  if (args.reduce == Reduce::kMax || args.reduce == Reduce::kMin) return &reduce_tile<Max<true>, T>;
  return weighted ? &reduce_tile<Sum<true>, T> : &reduce_tile<Sum<false>, T>;
}

template <class T>
void spmm_typed(const Context& context, const SpmmArgs& args, const SpmmPlan& plan) {
  const std::int64_t num_src = args.structure->num_src();
  const Traversal& order = traversal(*args.structure, plan.traversal);
  const RowWriter<T> writer(context, args, order);
  const auto packed = context.scratch<T>(plan.packs ? num_src * packed_ld<T>(plan.tile) : 0);
  for (std::int64_t col = 0; col < args.width; col += plan.tile) {
    Tile<T> tile{args.x.row<T>(0) + col, args.x.ld, false, col,
                 std::min(plan.tile, args.width - col)};
    if (plan.packs && tile.cols >= kLanes<Tag<T>>) tile = pack(tile, num_src, packed.data());
    tile_reducer<T>(args)(context, args, order, tile, writer);
  }
  parallel_each(std::ssize(order.hubs), 8 * args.width,
                [&](std::int64_t hub) { writer.merge(order.hubs[hub]); });
}

}  // namespace

void spmm_kernel(const Context& context, const SpmmArgs& args, const SpmmPlan& plan) {
  dispatch_float(args.dtype, [&]<class T>() { spmm_typed<T>(context, args, plan); });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(spmm_kernel);

void spmm(const Context& context, const SpmmArgs& args) {
  if (args.width == 0 || args.structure->num_dst() == 0) return;
  HWY_DYNAMIC_DISPATCH(spmm_kernel)(context, args, plan_spmm(args));
}

}  // namespace nearhop::cpu
#endif
