// The transforms that leave one edge for each joined pair.
#include <nearhop/engine/dispatch.h>
#include <nearhop/graph/gpu/kernels.h>
#include <nearhop/graph/merge.h>
#include <nearhop/graph/rewrite.h>
#include <nearhop/graph/validation.h>

namespace nearhop {
namespace cpu {
namespace {

// Equal neighbours among the sources are duplicates, unless a row begins between them.
bool has_duplicates(const CsrView& csr) {
  const auto repeats = [csr](std::int64_t begin, std::int64_t end) {
    const std::int64_t first = std::max<std::int64_t>(csr.offsets[begin], 1);
    std::int64_t count = 0;
    for (std::int64_t e = first; e < csr.offsets[end]; ++e) {
      count += csr.src[e] == csr.src[e - 1] ? 1 : 0;
    }
    for (std::int64_t dst = begin; count > 0 && dst < end; ++dst) {
      const std::int64_t e = csr.offsets[dst];
      if (e > 0 && csr.degree(dst) > 0) count -= csr.src[e] == csr.src[e - 1] ? 1 : 0;
    }
    return count;
  };
  // A graph with duplicates usually shows one at once.
  const std::int64_t grain = grain_for(csr.typical_degree());
  return repeats(0, std::min(ceil_div(grain, 64), csr.num_dst)) > 0 ||
         parallel_reduce(csr.num_dst, grain, std::int64_t{0}, repeats) > 0;
}

Graph merge_duplicates(const Context& /*context*/, const Graph& graph, Merge merge) {
  const CsrView csr(graph.structure());
  if (!has_duplicates(csr)) return graph.sorted();
  const WeightReader weight(graph);
  const auto merged_row = [=](std::int64_t dst, const auto& emit) {
    const std::int64_t end = csr.offsets[dst + 1];
    for (std::int64_t e = csr.offsets[dst]; e < end;) {
      const NodeId src = csr.src[e];
      double total = weight[e];
      for (++e; e < end && csr.src[e] == src; ++e) total = merged(merge, total, weight[e]);
      emit(src, total);
    }
  };
  const auto most_before = [&](std::int64_t dst) { return csr.offsets[dst]; };
  return build_within({csr.num_src, csr.num_dst}, weight.type(), most_before, merged_row);
}

// Of two graphs without duplicates, with the larger weight where both have an edge.
Graph union_of(const Graph& first, const Graph& second) {
  if (&first.structure() == &second.structure() && !first.is_weighted()) return first;
  const CsrView a(first.structure());
  const CsrView b(second.structure());
  const WeightReader a_weight(first);
  const WeightReader b_weight(second);
  const auto joined_row = [=](std::int64_t dst, const auto& emit) {
    std::int64_t i = a.offsets[dst];
    std::int64_t j = b.offsets[dst];
    const std::int64_t a_end = a.offsets[dst + 1];
    const std::int64_t b_end = b.offsets[dst + 1];
    while (i < a_end && j < b_end) {
      const bool in_a = a.src[i] <= b.src[j];
      const bool in_b = b.src[j] <= a.src[i];
      emit(std::min(a.src[i], b.src[j]),
           merged(Merge::kMax, in_a ? a_weight[i] : b_weight[j], in_b ? b_weight[j] : a_weight[i]));
      i += int{in_a};
      j += int{in_b};
    }
    for (; i < a_end; ++i) emit(a.src[i], a_weight[i]);
    for (; j < b_end; ++j) emit(b.src[j], b_weight[j]);
  };
  const auto most_before = [&](std::int64_t dst) { return a.offsets[dst] + b.offsets[dst]; };
  return build_within({a.num_src, a.num_dst}, a_weight.type(), most_before, joined_row);
}

}  // namespace
}  // namespace cpu

Graph merge_duplicates(const Graph& graph, Merge merge) {
  check_whole("merge_duplicates", graph.structure());
  return NEARHOP_RUN(merge_duplicates, Context::current(graph.device()), graph, merge);
}

Graph to_undirected(const Graph& graph) {
  check_square("to_undirected", graph.structure());
  if (!graph.device().is_cpu()) return merge_duplicates(mirror(graph.sorted()), Merge::kMax);
  const Graph simple = merge_duplicates(graph, Merge::kMax);
  return cpu::union_of(simple, simple.transposed());
}

}  // namespace nearhop
