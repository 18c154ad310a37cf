// A weighted sum by heads reads x where it lies. Any other message is formed in scratch rows first.
#include <nearhop/ops/spmm/row_reducer.h>

namespace nearhop::cpu {

void message_spmm(const Context& context, const MessageSpmmArgs& args) {
  if (args.out.cols == 0) return;
  const bool reads_x = args.message != Message::kEdge;
  const bool sums_heads =
      args.message == Message::kMul && args.weight.cols < args.out.cols && is_sum(args.reduce);
  const EdgeWalk walk(context, *args.graph, {args.dtype, args.out.cols, reads_x});
  const auto reducer =
      RowReducer::create(walk, {args.out, args.reduce, args.epilogue, args.winner});
  walk.run([&](EdgeBatch& batch) {
    const MutableRows scratch = batch.scratch(sums_heads ? args.weight.cols : args.out.cols);
    while (batch.next()) {
      const Rows weight = batch.at_edge(args.weight);
      if (sums_heads) {
        reducer->add(batch, batch.at_src(args.x), batch.copy(scratch, weight));
      } else if (reads_x) {
        const Combine op = args.message == Message::kMul ? Combine::kMul : Combine::kAdd;
        reducer->add(batch, batch.combine(scratch, op, batch.at_src(args.x), weight));
      } else {
        reducer->add(batch, weight.index != nullptr ? batch.copy(scratch, weight) : weight);
      }
    }
  });
  reducer->finish();
}

void spmm_in_batches(const Context& context, const SpmmArgs& args, const void* column_factors) {
  // It does not own the structure, and ends with this call.
  const Graph graph(std::shared_ptr<const Structure>(std::shared_ptr<void>(), args.structure));
  const EdgeWalk walk(context, graph, {args.dtype, args.width});
  const auto reducer =
      RowReducer::create(walk, {{args.out, args.width, args.out_dtype.value_or(args.dtype)},
                                args.reduce,
                                args.epilogue,
                                args.winner,
                                args.weight});
  const Rows factors{{column_factors, 0}, args.width, DType::kFloat32};
  walk.run([&](EdgeBatch& batch) {
    const MutableRows scratch = batch.scratch(args.width);
    while (batch.next()) {
      batch.copy(scratch, batch.at_src({args.x, args.width, args.dtype}));
      if (factors.exists()) batch.combine(scratch, Combine::kMul, scratch, factors);
      reducer->add(batch, scratch);
    }
  });
  reducer->finish();
}

}  // namespace nearhop::cpu
