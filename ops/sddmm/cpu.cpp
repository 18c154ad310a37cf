#include <nearhop/graph/permutation.h>
#include <nearhop/ops/edges/results.h>
#include <nearhop/ops/sddmm/kernels.h>

namespace nearhop::cpu {
namespace {

// Whether the caller's order is the CSR order of the transpose, as in PyG's data sets. A sample
// spares other graphs the transposing.
bool is_sorted_by_source(const Graph& graph) {
  if (!graph.edge_order().defined()) return false;
  return graph.order_memo().get("is_sorted_by_source", [&] {
    constexpr std::int64_t kSamples = 32;
    const CsrView csr(graph.structure());
    const EdgeNumbers number(graph);
    const std::int64_t step = std::max<std::int64_t>(csr.num_edges / kSamples, 1);
    for (std::int64_t a = 0, b = step; b < csr.num_edges; a = b, b += step) {
      const auto [first, second] = number[a] < number[b] ? std::pair(a, b) : std::pair(b, a);
      if (csr.src[first] > csr.src[second]) return false;
    }
    return !graph.transposed().edge_order().defined();
  });
}

// The loop for one head holds a tile of a destination's row in registers. With few edges to share
// that among, wide rows are read faster from end to end.
bool suits_tiles(const SddmmArgs& args) {
  const bool is_wide_and_sparse =
      args.x_src.cols >= 256 && args.graph->num_edges() <= 6 * args.graph->num_dst();
  return args.out.cols == 1 && args.x_src.cols > 0 && !is_wide_and_sparse;
}

void dot_products(const Context& context, SddmmArgs args) {
  const bool is_tiled = suits_tiles(args);
  // Its tiles add to one another's products, which must not be rounded in between.
  const EdgeResults results(context, *args.graph, args.out,
                            is_tiled ? accumulator_of(args.dtype) : args.out.dtype);
  if (is_tiled) {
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

// With `is_reversed`, the graph is the transpose, so x_src belongs to its destinations.
void element_wise(const Context& context, const SddmmArgs& args, bool is_reversed) {
  const bool is_large = outgrows_cache(args.out.dtype, args.graph->num_edges() * args.out.cols);
  const bool copies_dst = args.op == EdgeOp::kDst;
  const bool gathers = (is_reversed ? args.x_dst : args.x_src).exists();
  // It has no scratch rows, unless it widens those of the destinations.
  const std::int64_t scratch_width = is_half(args.dtype) ? args.out.cols : 0;
  const EdgeWalk walk(context, *args.graph, {args.dtype, args.out.cols, gathers, scratch_width});
  walk.run([&](EdgeBatch& batch) {
    while (batch.next()) {
      batch.combine_ends({.dtype = args.dtype,
                          .op = combine_for(args.op),
                          .count = batch.size(),
                          .out = batch.at_edge(args.out),
                          .a = copies_dst ? args.x_dst : args.x_src,
                          .b = copies_dst ? Rows{} : args.x_dst,
                          .bypasses_cache = is_large},
                         /*a_is_at_src=*/copies_dst == is_reversed);
    }
  });
}

}  // namespace

// Walking the transpose changes no bit, and may let the results be written in order.
void sddmm(const Context& context, const SddmmArgs& args) {
  const bool reverses = is_sorted_by_source(*args.graph);
  const Graph graph = reverses ? args.graph->transposed() : *args.graph;
  SddmmArgs walked = args;
  walked.graph = &graph;
  // Heads of one column have nothing to add up.
  if (args.op == EdgeOp::kDot && args.x_src.cols == args.out.cols) walked.op = EdgeOp::kMul;
  if (walked.op != EdgeOp::kDot) return element_wise(context, walked, reverses);
  if (reverses) std::swap(walked.x_src, walked.x_dst);
  dot_products(context, walked);
}

}  // namespace nearhop::cpu
