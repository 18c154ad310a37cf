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
#include <nearhop/ops/spmm/tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

template <class T>
auto reducer_for(const SpmmArgs& args) {
  const bool weighted = args.weight != nullptr;
  if (args.winner.data != nullptr) return &reduce_strips<Max<true, true>, T>;
  if (args.reduce == Reduce::kMax && !weighted) return &reduce_strips<Max<false>, T>;
  if (args.reduce == Reduce::kMax || args.reduce == Reduce::kMin)
    return &reduce_strips<Max<true>, T>;
  return weighted ? &reduce_strips<Sum<true>, T> : &reduce_strips<Sum<false>, T>;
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
                       .in_csr_order = traversal_.in_csr_order ||
                                       args_.epilogue.worth_prefetching().data == nullptr,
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
  const Traversal& order = traversal(*args.structure, plan.traversal);
  const RowWriter<T> writer(context, args, order);
  for_each_tile<T>(
      context, *args.structure, plan, {args.x, args.width, args.dtype},
      [&](const Tile<T>& tile, Runs& runs) {
        const auto slots = context.scratch<Accumulator<T>>(
            order.num_slots * kStripVectors<Sum<false>> * kLanes<Tag<T>>);
        while (const auto run = runs.next()) {
          reducer_for<T>(args)(
              {.begin = run->begin,
               .end = run->end,
               .src = run->src,
               .weight = static_cast<const T*>(args.weight),
               .in_csr_order = order.in_csr_order,
               .edges_beyond = run->edges_beyond,
               .lines_ahead = lines_ahead<T>(args.structure->num_src(), tile.ld, tile.cols)},
              {tile.x, tile.ld, tile.is_packed, tile.col, tile.cols, slots.data()}, writer);
        }
        hwy::FlushStream();
      });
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
  // With source blocks a winner's position would have to be put aside too, and that is not worth a
  // loop of its own.
  const SpmmPlan plan = plan_spmm({args.dtype,
                                   args.structure,
                                   {args.x, args.width, args.dtype},
                                   args.tuning,
                                   /*can_block=*/args.winner.data == nullptr});
  HWY_DYNAMIC_DISPATCH(spmm_kernel)(context, args, plan);
}

}  // namespace nearhop::cpu
#endif
