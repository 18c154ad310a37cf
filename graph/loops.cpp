#include <nearhop/engine/dispatch.h>
#include <nearhop/graph/builder.h>
#include <nearhop/graph/gpu/kernels.h>
#include <nearhop/graph/loop_splice.h>
#include <nearhop/graph/loops.h>
#include <nearhop/graph/parts/halo.h>
#include <nearhop/graph/permutation.h>

namespace nearhop {
namespace cpu {
namespace {

Graph looped_pattern(const Context& /*context*/, const Structure& structure) {
  return Graph(LoopSplice(structure, LoopEdit::kReplace).structure());
}

Tensor looped_weights(const Context& /*context*/, const Graph& graph, const Structure& /*looped*/,
                      double new_loop_weight) {
  return LoopSplice(graph.structure(), LoopEdit::kReplace)
      .weights(graph.csr_weight(), new_loop_weight);
}

LoopNumbers number_looped_edges(const Context& /*context*/, const Graph& graph,
                                const Structure& looped) {
  const LoopSplice splice(graph.structure(), LoopEdit::kReplace);
  const std::int64_t num_old = graph.num_edges();
  Tensor origins = counting({{looped.num_edges()}, DType::kInt64}, Device{});
  auto* const origin = origins.mutable_data<std::int64_t>();
  if (splice.drops_edges()) {
    KeptEdges kept = splice.kept_edges(graph);
    const std::uint8_t* const is_kept = kept.flags();
    for (std::int64_t e = 0, next = 0; e < num_old; ++e) {
      if (is_kept[e] != 0) origin[next++] = e;
    }
  }
  const EdgeNumbers old_number(graph);
  for (std::int64_t node = 0, first = splice.num_kept(); node < splice.num_nodes(); ++node) {
    const std::int64_t dropped = splice.last_dropped(node);
    origin[first + node] = dropped < num_old ? old_number[dropped] : num_old;
  }
  return {splice.order(graph), origins};
}

}  // namespace
}  // namespace cpu

namespace {

const Graph& pattern_with_loops(const Structure& structure) {
  return structure.memo().get("one_loop_each", [&] {
    return NEARHOP_RUN(looped_pattern, Context::current(structure.device()), structure);
  });
}

}  // namespace

Graph with_one_loop_each(const Graph& graph, double new_loop_weight) {
  if (graph.is_part()) {
    return with_one_loop_each(local_rows("with_one_loop_each", graph), new_loop_weight)
        .as_part_like(graph);
  }
  const Graph& pattern = pattern_with_loops(graph.structure());
  if (!graph.is_weighted()) return pattern;
  return Graph(pattern.shared_structure(),
               NEARHOP_RUN(looped_weights, Context::current(graph.device()), graph,
                           pattern.structure(), new_loop_weight));
}

LoopedGraph replace_self_loops(const Graph& graph) {
  if (graph.is_part()) {
    LoopedGraph looped = replace_self_loops(local_rows("replace_self_loops", graph));
    looped.graph = looped.graph.as_part_like(graph);
    return looped;
  }
  return graph.order_memo().get("replace_self_loops", [&]() -> LoopedGraph {
    const Graph& pattern = pattern_with_loops(graph.structure());
    const auto [order, origins] = NEARHOP_RUN(number_looped_edges, Context::current(graph.device()),
                                              graph, pattern.structure());
    const std::int64_t num_loops = std::min(graph.num_src(), graph.num_dst());
    const std::int64_t num_kept = pattern.num_edges() - num_loops;
    return {Graph(pattern.shared_structure(), {}, order.to(index_type_for(order.numel()))),
            origins.narrow(0, 0, num_kept), origins.narrow(0, num_kept, num_loops)};
  });
}

}  // namespace nearhop
