#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/builder.h>
#include <nearhop/graph/gpu/kernels.h>
#include <nearhop/graph/loops.h>
#include <nearhop/graph/parts/halo.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/weights.h>

#include <numeric>

namespace nearhop {
namespace cpu {
namespace {

constexpr std::int64_t kNewLoop = -1;

// Calls visit(src, edge) for each edge of the looped row, with its old position in CSR order.
template <class Visit>
void visit_looped_row(const CsrView& csr, std::int64_t dst, const Visit& visit) {
  std::int64_t e = csr.offsets[dst];
  const std::int64_t end = csr.offsets[dst + 1];
  std::int64_t loop = kNewLoop;
  for (; e < end && csr.src[e] < dst; ++e) visit(csr.src[e], e);
  for (; e < end && csr.src[e] == dst; ++e) loop = e;
  if (dst < csr.num_src) visit(dst, loop);
  for (; e < end; ++e) visit(csr.src[e], e);
}

// In short rows a branch on the sources costs more than all the rest, so there is none: an edge
// after the loop moves up by one, and an old loop is overwritten.
Graph looped_pattern(const Context& /*context*/, const Structure& structure) {
  const CsrView csr(structure);
  Tensor offsets = Tensor::empty({{csr.num_dst + 1}, DType::kInt64});
  auto* const begin = offsets.mutable_data<std::int64_t>();
  begin[0] = 0;
  parallel_each(csr.num_dst, csr.typical_degree(), [=](std::int64_t dst) {
    std::int64_t count = dst < csr.num_src ? 1 : 0;
    for (const NodeId src : csr.row(dst)) count += src != dst ? 1 : 0;
    begin[dst + 1] = count;
  });
  std::inclusive_scan(begin, begin + csr.num_dst + 1, begin);

  Tensor sources = Tensor::empty({{begin[csr.num_dst]}, DType::kInt32});
  auto* const out = sources.mutable_data<NodeId>();
  parallel_each(csr.num_dst, csr.typical_degree(), [=](std::int64_t dst) {
    std::int64_t next = begin[dst];
    std::int64_t loop = next;
    for (const NodeId src : csr.row(dst)) {
      out[next + (src > dst ? 1 : 0)] = src;
      next += src != dst ? 1 : 0;
      loop += src < dst ? 1 : 0;
    }
    if (dst < csr.num_src) out[loop] = static_cast<NodeId>(dst);
  });
  return Graph(std::make_shared<const Structure>(csr.num_src, offsets, sources));
}

// Calls visit(position, src, dst, old position) for each looped edge, on all threads.
template <class Visit>
void visit_looped_edges(const Structure& structure, const Structure& looped, const Visit& visit) {
  const CsrView csr(structure);
  const std::int64_t* const offsets = CsrView(looped).offsets;
  parallel_each(csr.num_dst, csr.typical_degree(), [&](std::int64_t dst) {
    std::int64_t position = offsets[dst];
    visit_looped_row(
        csr, dst, [&](std::int64_t src, std::int64_t edge) { visit(position++, src, dst, edge); });
  });
}

Tensor looped_weights(const Context& /*context*/, const Graph& graph, const Structure& looped,
                      double new_loop_weight) {
  const WeightReader weight(graph);
  Tensor weights = Tensor::empty({{looped.num_edges()}, graph.csr_weight().dtype()});
  dispatch_float(weights.dtype(), [&]<class T>() {
    T* const out = weights.mutable_data<T>();
    visit_looped_edges(
        graph.structure(), looped, [&](std::int64_t position, auto, auto, std::int64_t edge) {
          out[position] = static_cast<T>(edge == kNewLoop ? new_loop_weight : weight[edge]);
        });
  });
  return weights;
}

LoopNumbers number_looped_edges(const Context& /*context*/, const Graph& graph,
                                const Structure& looped) {
  const CsrView csr(graph.structure());
  const EdgeNumbers old_number(graph);
  const std::int64_t num_loops = std::min(csr.num_src, csr.num_dst);
  const std::int64_t num_kept = looped.num_edges() - num_loops;

  // An edge's new number is the count of the edges before it that are not loops.
  const Buffer<std::int64_t> new_number(csr.num_edges);
  std::ranges::fill(new_number, 1);
  parallel_each(num_loops, 8, [&](std::int64_t dst) {
    for (const NodeId& loop : std::ranges::equal_range(csr.row(dst), dst)) {
      new_number[old_number[&loop - csr.src]] = 0;
    }
  });
  std::exclusive_scan(new_number.begin(), new_number.end(), new_number.begin(), std::int64_t{0});

  LoopNumbers numbers(looped.num_edges(), Device{});
  auto* const number_at = numbers.order.mutable_data<std::int64_t>();
  auto* const origin = numbers.origins.mutable_data<std::int64_t>();
  visit_looped_edges(
      graph.structure(), looped,
      [&](std::int64_t position, std::int64_t src, std::int64_t dst, std::int64_t edge) {
        const std::int64_t old = edge == kNewLoop ? csr.num_edges : old_number[edge];
        number_at[position] = src == dst ? num_kept + dst : new_number[old];
        origin[number_at[position]] = old;
      });
  return numbers;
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
