// SpMM on the CPU: for each feature tile, threads take runs of segments through each strip of it.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/simd/targets.h>
#include <nearhop/ops/spmm/cpu_plan.h>
#include <nearhop/ops/spmm/kernels.h>
#include <nearhop/ops/spmm/row_reducer.h>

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

// The last vector of a row overlaps the one before it in x, and has a place of its own in `packed`.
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

// Memory's latency takes more prefetches to cover than L3's, and more would only crowd L1.
template <class T>
std::int64_t lines_ahead(std::int64_t rows, std::int64_t ld, std::int64_t cols) {
  const std::int64_t bytes = rows * ld * std::int64_t{sizeof(T)};
  if (cols < kLanes<Tag<T>> && bytes <= 2 * cache_sizes().core) return 0;
  return bytes > cache_sizes().shared / 2 ? 256 : 128;
}

template <class T>
auto reducer_for(const SpmmArgs& args) {
  const bool weighted = args.weight != nullptr;
  if (args.winner.data != nullptr) return &reduce_strips<Max<true, true>, T>;
  if (args.reduce == Reduce::kMax && !weighted) return &reduce_strips<Max<false>, T>;
  if (args.reduce == Reduce::kMax || args.reduce == Reduce::kMin)
    return &reduce_strips<Max<true>, T>;
  return weighted ? &reduce_strips<Sum<true>, T> : &reduce_strips<Sum<false>, T>;
}

// The tasks from `first` up to `last`.
template <class T>
void reduce_tasks(const SpmmArgs& args, const Traversal& traversal, std::int64_t first,
                  std::int64_t last, const Tile<T>& tile, Accumulator<T>* slots,
                  const RowWriter<T>& writer) {
  const Walk<T> walk{.begin = traversal.segments.data() + traversal.tasks[first].segment,
                     .end = traversal.segments.data() + traversal.tasks[last].segment,
                     .src = traversal.src.data<NodeId>() + traversal.tasks[first].edge,
                     .weight = static_cast<const T*>(args.weight),
                     .in_csr_order = traversal.in_csr_order,
                     .edges_beyond = traversal.tasks.back().edge - traversal.tasks[last].edge,
                     .lines_ahead = lines_ahead<T>(args.structure->num_src(), tile.ld, tile.cols)};
  reducer_for<T>(args)(walk, {tile.x, tile.ld, tile.is_packed, tile.col, tile.cols, slots}, writer);
}

template <class T>
class TypedRowReducer final : public RowReducer {
 public:
  TypedRowReducer(const EdgeWalk& walk, const SpmmArgs& args)
      : args_(args), traversal_(walk.traversal()), writer_(walk.context(), args, traversal_) {}

  void add(EdgeBatch& batch, const Rows& messages, const Rows& weights) const override {
    if (args_.width == 0) return;
    const bool gathers = batch.is_at_src(messages);
    const MatrixRef x = messages.matrix;
    const Walk<T> walk{.begin = batch.segments().data(),
                       .end = batch.segments().data() + batch.segments().size(),
                       .src = gathers ? batch.sources() : batch.counting(),
                       .weight = nullptr,
                       // Without weights to look ahead to, that matters only to an addend.
                       .in_csr_order = traversal_.in_csr_order || args_.epilogue.beta == 0,
                       .edges_beyond = gathers ? batch.sources_beyond() : 0,
                       .lines_ahead = lines_ahead<T>(args_.structure->num_src(), x.ld, args_.width),
                       .head_weights = weights.matrix,
                       .head_cols = weights.cols > 0 ? args_.width / weights.cols : 0};
    const auto reduce = weights.cols > 0 ? &reduce_strips<HeadSum, T> : reducer_for<T>(args_);
    reduce(walk, {x.row<T>(0), x.ld, false, 0, args_.width, nullptr}, writer_);
    hwy::FlushStream();
  }

  void finish() const override {
    if (args_.width > 0) writer_.merge_hubs(traversal_);
  }

 private:
  SpmmArgs args_;
  const Traversal& traversal_;
  RowWriter<T> writer_;
};

template <class T>
void spmm_typed(const Context& context, const SpmmArgs& args, const SpmmPlan& plan) {
  const std::int64_t num_src = args.structure->num_src();
  const Traversal& order = traversal(*args.structure, plan.traversal);
  const RowWriter<T> writer(context, args, order);
  const std::int64_t copy_size =
      plan.packing == Packing::kNone ? 0 : num_src * packed_ld<T>(plan.tile);
  const auto copies =
      context.scratch<T>(copy_size * (plan.packing == Packing::kPerThread ? plan.threads : 1));
  // Long runs of tasks keep the prefetches flowing, and short ones keep the threads level.
  const std::int64_t num_tasks = order.num_tasks();
  const std::int64_t task_edges = order.tasks.back().edge / num_tasks + 1;
  const std::int64_t run =
      std::min(ceil_div(65536, task_edges), ceil_div(num_tasks, 8L * plan.threads));

  for (std::int64_t col = 0; col < args.width; col += plan.tile) {
    const Tile<T> in_place{args.x.row<T>(0) + col, args.x.ld, false, col,
                           std::min(plan.tile, args.width - col)};
    const Packing packing = in_place.cols < kLanes<Tag<T>> ? Packing::kNone : plan.packing;
    if (packing == Packing::kShared) {
      parallel_for(num_src, grain_for(in_place.cols), [&](std::int64_t begin, std::int64_t end) {
        pack_rows(in_place, begin, end, copies.data());
      });
    }
    const auto worker = [&](TaskQueue& queue) {
      auto index = queue.next();
      if (!index) return;
      T* const copy =
          copies.data() + (packing == Packing::kPerThread ? queue.worker() * copy_size : 0);
      if (packing == Packing::kPerThread) pack_rows(in_place, 0, num_src, copy);
      const Tile<T> packed{copy, packed_ld<T>(in_place.cols), true, col, in_place.cols};
      const auto slots = context.scratch<Accumulator<T>>(
          order.num_slots * kStripVectors<Sum<false>> * kLanes<Tag<T>>);
      for (; index; index = queue.next()) {
        reduce_tasks(args, order, *index * run, std::min((*index + 1) * run, num_tasks),
                     packing == Packing::kNone ? in_place : packed, slots.data(), writer);
      }
      hwy::FlushStream();
    };
    run_workers(ceil_div(num_tasks, run), worker, plan.threads);
  }
  writer.merge_hubs(order);
}

}  // namespace

void spmm_kernel(const Context& context, const SpmmArgs& args, const SpmmPlan& plan) {
  dispatch_float(args.dtype, [&]<class T>() { spmm_typed<T>(context, args, plan); });
}

std::unique_ptr<RowReducer> make_reducer(const EdgeWalk& walk, const SpmmArgs& args) {
  return dispatch_float(args.dtype, [&]<class T>() -> std::unique_ptr<RowReducer> {
    return std::make_unique<TypedRowReducer<T>>(walk, args);
  });
}

}  // namespace nearhop::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nearhop::cpu {

HWY_EXPORT(spmm_kernel);
HWY_EXPORT(make_reducer);

std::unique_ptr<RowReducer> RowReducer::create(const EdgeWalk& walk, const RowReducerArgs& args) {
  return HWY_DYNAMIC_DISPATCH(make_reducer)(walk, {.dtype = walk.dtype(),
                                                   .structure = &walk.graph().structure(),
                                                   .weight = nullptr,
                                                   .reduce = args.reduce,
                                                   .width = args.out.cols,
                                                   .x = {},
                                                   .epilogue = args.epilogue,
                                                   .out = args.out.matrix,
                                                   .winner = args.winner,
                                                   .tuning = {}});
}

void spmm(const Context& context, const SpmmArgs& args) {
  if (args.width == 0 || args.structure->num_dst() == 0) return;
  HWY_DYNAMIC_DISPATCH(spmm_kernel)(context, args, plan_spmm(args));
}

}  // namespace nearhop::cpu
#endif
