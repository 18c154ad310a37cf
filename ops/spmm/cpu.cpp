// SpMM on the CPU: for each feature tile, threads take runs of segments through each strip of it.
#include <nearhop/engine/parallel.h>
#include <nearhop/ops/quantize/kernels.h>
#include <nearhop/ops/simd/targets.h>
#include <nearhop/ops/spmm/cpu_plan.h>
#include <nearhop/ops/spmm/kernels.h>
#include <nearhop/ops/spmm/row_reducer.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nearhop/ops/spmm/cpu.cpp"
#include <hwy/foreach_target.h>

#include <nearhop/ops/spmm/loops-inl.h>
#include <nearhop/ops/spmm/tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nearhop::cpu::HWY_NAMESPACE {
namespace {

// For rows of type `dtype`. None if they have to be widened first.
template <class Acc>
StripLoop<Acc> loop_for(const SpmmArgs& args, DType dtype, bool per_head = false) {
  if constexpr (std::is_same_v<Acc, float>) {
    if (is_low_precision(dtype)) return low_precision_loop(args, dtype, per_head);
  }
  return any_loop<Acc>(args, per_head);
}

template <class T>
class TypedRowReducer final : public RowReducer {
 public:
  TypedRowReducer(const EdgeWalk& walk, const SpmmArgs& args)
      : args_(args), traversal_(walk.traversal()), writer_(walk.context(), args, traversal_) {}

  void add(EdgeBatch& batch, const Rows& messages, const Rows& weights) const override {
    if (args_.width == 0) return;
    const StripLoop<T> loop = loop_for<T>(args_, messages.dtype, weights.cols > 0);
    if (loop.reduce == nullptr) return add(batch, batch.widened(messages), weights);
    const bool gathers = batch.is_at_src(messages);
    const MatrixRef x = messages.matrix;
    const Walk<T> walk{.begin = batch.segments().data(),
                       .end = batch.segments().data() + batch.segments().size(),
                       .src = gathers ? batch.sources() : batch.counting(),
                       .weight = static_cast<const T*>(args_.weight),
                       // That matters only to what the loop would look ahead to.
                       .in_csr_order = traversal_.in_csr_order ||
                                       (args_.weight == nullptr &&
                                        args_.epilogue.worth_prefetching().data == nullptr),
                       .edges_beyond = gathers ? batch.sources_beyond() : 0,
                       .lines_ahead = lines_ahead(args_.structure->num_src(), messages),
                       .head_weights = weights.matrix,
                       .head_cols = weights.cols > 0 ? args_.width / weights.cols : 0};
    loop.reduce(walk, {x.data, x.ld, false, 0, args_.width, nullptr}, writer_);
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

template <class Acc>
void spmm_typed(const Context& context, const SpmmArgs& args, const Acc* column_factors) {
  const StripLoop<Acc> loop = loop_for<Acc>(args, args.dtype);
  if (loop.reduce == nullptr) return spmm_in_batches(context, args, column_factors);
  const Rows x{args.x, args.width, args.dtype};
  // With source blocks a winner's position would have to be put aside too, and that is not worth a
  // loop of its own.
  const SpmmPlan plan = plan_spmm(
      {args.structure, x, args.tuning, /*can_block=*/args.winner.data == nullptr, loop.strip_cols});
  const Traversal& order = traversal(*args.structure, plan.traversal);
  const RowWriter<Acc> writer(context, args, order, column_factors);
  const auto work = [&](const Tile& tile, Runs& runs) {
    const auto slots = context.scratch<Acc>(order.num_slots * kMostStripVectors * kLanes<Tag<Acc>>);
    // A tile's strips take short turns, so that each finds its rows' pages still near. Their lines
    // fall into only some of L1's sets, so fewer are kept on their way.
    constexpr std::int64_t kTurnEdges = 1024;
    const bool takes_turns = tile.x.cols > loop.strip_cols;
    const std::int64_t lines = lines_ahead(args.structure->num_src(), tile.x);
    const std::int64_t turn_lines = std::min(lines, std::max<std::int64_t>(loop.strip_cols, 64));
    while (const auto run = runs.next(takes_turns ? kTurnEdges : Runs::kAll)) {
      loop.reduce({.begin = run->begin,
                   .end = run->end,
                   .src = run->src,
                   .weight = static_cast<const Acc*>(args.weight),
                   .in_csr_order = order.in_csr_order,
                   .edges_beyond = run->edges_beyond,
                   .lines_ahead = takes_turns ? turn_lines : lines},
                  {tile.x.matrix.data, tile.x.matrix.ld, tile.is_packed, tile.col, tile.x.cols,
                   slots.data()},
                  writer);
    }
    hwy::FlushStream();
  };
  for_each_tile(context, *args.structure, plan, x,
                is_low_precision(x.dtype) ? kLeastLowPrecisionCols : 1, work);
  writer.merge_hubs(order);
}

// Rows too narrow for a loop of their own type are cheaper to widen once than for each of their
// edges.
void spmm_widened(const Context& context, SpmmArgs args) {
  const std::int64_t rows = args.structure->num_src();
  const auto floats = context.scratch<float>(rows * args.width);
  const Rows x{args.x, args.width, args.dtype};
  const MutableRows wide{{floats.data(), args.width}, args.width, DType::kFloat32};
  if (const float* const scale = std::exchange(args.scale, nullptr)) {
    dequantize(context, {rows, x, scale, wide});
  } else {
    parallel_combine(context, {DType::kFloat32, Combine::kCopy, rows, wide, x});
  }
  args.out_dtype = args.out_dtype.value_or(args.dtype);
  args.dtype = DType::kFloat32;
  args.x = {floats.data(), args.width};
  spmm_typed<float>(context, args, nullptr);
}

}  // namespace

void spmm_kernel(const Context& context, const SpmmArgs& args) {
  if (args.dtype == DType::kFloat64) return spmm_typed<double>(context, args, nullptr);
  if (is_low_precision(args.dtype) && args.width < kLeastLowPrecisionCols &&
      args.structure->num_src() <= args.structure->num_edges()) {
    return spmm_widened(context, args);
  }
  if (args.scale == nullptr) return spmm_typed<float>(context, args, nullptr);
  spmm_typed<float>(context, args, steps_of(context, args.scale, args.width).data());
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
                                                   .weight = args.weight,
                                                   .reduce = args.reduce,
                                                   .width = args.out.cols,
                                                   .x = {},
                                                   .epilogue = args.epilogue,
                                                   .out = args.out.matrix,
                                                   .winner = args.winner,
                                                   .tuning = {},
                                                   .out_dtype = args.out.dtype});
}

void spmm(const Context& context, const SpmmArgs& args) {
  if (args.width == 0 || args.structure->num_dst() == 0) return;
  HWY_DYNAMIC_DISPATCH(spmm_kernel)(context, args);
}

}  // namespace nearhop::cpu
#endif
