#include <nearhop/ops/edges/results.h>
#include <nearhop/ops/sddmm/kernels.h>

namespace nearhop::cpu {
namespace {

void dot_products(const Context& context, SddmmArgs args) {
  const bool has_one_head = args.out.cols == 1 && args.x_src.cols > 0;
  // Its tiles add to one another's products, which must not be rounded in between.
  const EdgeResults results(context, *args.graph, args.out,
                            has_one_head ? accumulator_of(args.dtype) : args.out.dtype);
  if (has_one_head) {
    args.out = results.rows();
    dot_in_csr_order(context, args);
  } else {
    EdgeWalk(context, *args.graph, {args.dtype, args.x_src.cols}).run([&](EdgeBatch& batch) {
      const MutableRows scratch = batch.scratch(args.out.cols);
      while (batch.next()) {
        const MutableRows out = results.of(batch);
        batch.dots(out.is_dense() ? out : scratch, batch.at_dst(args.x_dst),
                   batch.at_src(args.x_src));
        if (!out.is_dense()) batch.copy(out, scratch);
      }
    });
  }
  results.finish();
}

void element_wise(const SddmmArgs& args, EdgeBatch& batch) {
  const bool is_large = outgrows_cache(args.out.dtype, args.graph->num_edges() * args.out.cols);
  while (batch.next()) {
    const Rows at_dst = args.x_dst.exists() ? batch.at_dst(args.x_dst) : Rows{};
    combine({.dtype = args.dtype,
             .op = combine_for(args.op),
             .count = batch.size(),
             .out = batch.at_edge(args.out),
             .a = args.x_src.exists() ? batch.at_src(args.x_src) : at_dst,
             .b = at_dst,
             .bypasses_cache = is_large});
  }
}

}  // namespace

void sddmm(const Context& context, const SddmmArgs& args) {
  if (args.op == EdgeOp::kDot) return dot_products(context, args);
  const EdgeWalk walk(context, *args.graph, {args.dtype, args.out.cols, args.x_src.exists()});
  walk.run([&](EdgeBatch& batch) { element_wise(args, batch); });
}

}  // namespace nearhop::cpu
