#include <nearhop/engine/check.h>
#include <nearhop/engine/dispatch.h>
#include <nearhop/engine/parallel.h>
#include <nearhop/graph/gpu/kernels.h>
#include <nearhop/graph/loop_splice.h>
#include <nearhop/graph/parts/halo.h>
#include <nearhop/graph/permutation.h>
#include <nearhop/graph/row_filter.h>
#include <nearhop/graph/transforms.h>
#include <nearhop/graph/validation.h>

#include <numeric>

namespace nearhop {
namespace cpu {
namespace {

Graph edit_loops(const Graph& graph, LoopEdit edit, double weight) {
  const LoopSplice splice(graph.structure(), edit);
  const bool only_drops = edit == LoopEdit::kRemove;
  if (only_drops && !splice.drops_edges()) return graph;
  return Graph(splice.structure(),
               graph.is_weighted() ? splice.weights(graph.csr_weight(), weight) : Tensor(),
               only_drops && !graph.edge_order().defined() ? Tensor() : splice.order(graph));
}

}  // namespace
}  // namespace cpu

namespace {

constexpr NodeId kLeftOut = -1;

// Edges in the caller's order, on their way to becoming a graph.
struct Edges {
  static Edges of(const Graph& graph) {
    auto [src, dst] = graph.edges();
    return {std::move(src), std::move(dst), graph.weight()};
  }

  // The `count` that enter `nodes`. The others are not even read.
  static Edges entering(const Graph& graph, std::span<const NodeId> nodes, std::int64_t count) {
    const CsrView csr(graph.structure());
    Tensor positions = Tensor::empty({{count}, DType::kInt64});
    Tensor destinations = Tensor::empty({{count}, DType::kInt32});
    auto* next_position = positions.mutable_data<std::int64_t>();
    auto* next_dst = destinations.mutable_data<NodeId>();
    for (const NodeId dst : nodes) {
      std::iota(next_position, next_position + csr.degree(dst), csr.offsets[dst]);
      next_position += csr.degree(dst);
      next_dst = std::fill_n(next_dst, csr.degree(dst), dst);
    }
    const Tensor& all_ids = graph.edge_order();
    const auto ids =
        (all_ids.defined() ? permute(all_ids, positions) : positions).to_vector<std::int64_t>();
    std::vector<std::int64_t> ranking(count);
    std::iota(ranking.begin(), ranking.end(), 0);
    std::ranges::sort(ranking, {}, [&](std::int64_t i) { return ids[i]; });
    const Tensor by_id = Tensor::of(ranking);
    positions = permute(positions, by_id);
    return {permute(graph.structure().src(), positions), permute(destinations, by_id),
            graph.is_weighted() ? permute(graph.csr_weight(), positions) : Tensor()};
  }

  // Uninitialised edges of the same kind.
  Edges empty(std::int64_t count) const {
    const auto like = [&](const Tensor& column) {
      return column.defined() ? Tensor::empty({{count}, column.dtype()}, column.device()) : column;
    };
    return {like(src), like(dst), like(weight)};
  }

  Edges at(const Tensor& positions) const {
    return {permute(src, positions), permute(dst, positions),
            weight.defined() ? permute(weight, positions) : weight};
  }

  Edges without_loops() const {
    if constexpr (kHasGpu) {
      if (!src.device().is_cpu())
        return at(gpu::non_loops(Context::current(src.device()), {src, dst}));
    }
    return filter(std::not_equal_to{});
  }

  // On the CPU: those for which keep(src, dst) holds.
  template <class Keep>
  Edges filter(const Keep& keep) const {
    const auto* const s = src.data<NodeId>();
    const auto* const d = dst.data<NodeId>();
    const std::int64_t grain = grain_for(1);
    std::vector<std::int64_t> first(ceil_div(src.numel(), grain) + 1);
    parallel_for(src.numel(), grain, [&](std::int64_t begin, std::int64_t end) {
      std::int64_t count = 0;
      for (std::int64_t e = begin; e < end; ++e) count += keep(s[e], d[e]) ? 1 : 0;
      first[begin / grain + 1] = count;
    });
    std::inclusive_scan(first.begin(), first.end(), first.begin());

    Edges kept = empty(first.back());
    auto* const kept_src = kept.src.mutable_data<NodeId>();
    auto* const kept_dst = kept.dst.mutable_data<NodeId>();
    dispatch_float(weight.defined() ? weight.dtype() : DType::kFloat32, [&]<class T>() {
      const T* const w = weight.data<T>();
      T* const kept_weight = kept.weight.mutable_data<T>();
      parallel_for(src.numel(), grain, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t e = begin, out = first[begin / grain]; e < end; ++e) {
          if (!keep(s[e], d[e])) continue;
          kept_src[out] = s[e];
          kept_dst[out] = d[e];
          if (w != nullptr) kept_weight[out] = w[e];
          ++out;
        }
      });
    });
    return kept;
  }

  Edges followed_by(const Edges& more) const {
    Edges all = empty(src.numel() + more.src.numel());
    for (const auto column : {&Edges::src, &Edges::dst, &Edges::weight}) {
      if (!(all.*column).defined()) continue;
      (all.*column).narrow(0, 0, src.numel()).copy_from(this->*column);
      (all.*column).narrow(0, src.numel(), more.src.numel()).copy_from(more.*column);
    }
    return all;
  }

  Graph build(NodeCounts num_nodes) const { return Graph::from_edges(src, dst, num_nodes, weight); }

  Tensor src;
  Tensor dst;
  Tensor weight;
};

// A part's own nodes come first among its sources, so there too a loop has equal ends.
Graph square_rows(std::string_view where, const Graph& graph) {
  if (!graph.is_part()) check_square(where, graph.structure());
  return local_rows(where, graph);
}

}  // namespace

Graph mirror(const Graph& graph) {
  check_square("mirror", graph.structure());
  const Edges edges = Edges::of(graph);
  Edges reversed = edges.without_loops();
  std::swap(reversed.src, reversed.dst);
  return edges.followed_by(reversed).build(graph.num_dst());
}

Graph add_self_loops(const Graph& graph, double weight) {
  Graph rows = square_rows("add_self_loops", graph);
  if (!graph.is_weighted() && weight != 1) {
    rows = Graph(rows.shared_structure(), Tensor::full({{graph.num_edges()}}, 1, graph.device()),
                 rows.edge_order());
  }
  if (graph.device().is_cpu()) {
    return cpu::edit_loops(rows, cpu::LoopEdit::kAdd, weight).as_part_like(graph);
  }
  const std::int64_t num_nodes = graph.num_dst();
  const Edges edges = Edges::of(rows);
  const Tensor nodes = counting({{num_nodes}, DType::kInt32}, graph.device());
  Edges loops{nodes, nodes, {}};
  if (edges.weight.defined()) {
    loops.weight = Tensor::full({{num_nodes}, edges.weight.dtype()}, weight, graph.device());
  }
  return edges.followed_by(loops).build({rows.num_src(), num_nodes}).as_part_like(graph);
}

Graph remove_self_loops(const Graph& graph) {
  const Graph rows = square_rows("remove_self_loops", graph);
  if (graph.device().is_cpu()) {
    return cpu::edit_loops(rows, cpu::LoopEdit::kRemove, 0).as_part_like(graph);
  }
  return Edges::of(rows)
      .without_loops()
      .build({rows.num_src(), rows.num_dst()})
      .as_part_like(graph);
}

Graph subgraph(const Graph& graph, const Tensor& nodes) {
  constexpr std::string_view kWhere = "subgraph";
  check_square(kWhere, graph.structure());
  const Tensor given = index_vector(kWhere, "nodes", nodes);
  check_nodes(kWhere, "nodes", given, graph.num_dst());
  require_same_device(kWhere, "nodes", given.device(), "the graph", graph.device());
  const Tensor chosen = given.to(DType::kInt32).to(Device{});
  const auto* const old_id = chosen.data<NodeId>();

  Tensor new_ids = Tensor::full({{graph.num_dst()}, DType::kInt32}, kLeftOut);
  auto* const new_id = new_ids.mutable_data<NodeId>();
  for (std::int64_t i = 0, count = chosen.numel(); i < count; ++i) {
    require(new_id[old_id[i]] == kLeftOut, kWhere, "nodes[{}] repeats node {}", i, old_id[i]);
    new_id[old_id[i]] = static_cast<NodeId>(i);
  }
  if constexpr (kHasGpu) {
    if (const Device device = graph.device(); !device.is_cpu()) {
      EdgeList ends = graph.edges();
      const Tensor kept = gpu::keep_among(Context::current(device), ends, new_ids.to(device));
      return Edges{ends.src, ends.dst, graph.weight()}.at(kept).build(chosen.numel());
    }
  }
  const std::span<const NodeId> rows(old_id, chosen.numel());
  const CsrView csr(graph.structure());
  std::int64_t num_entering = 0;
  for (const NodeId dst : rows) num_entering += csr.degree(dst);
  const bool are_few = num_entering <= csr.num_edges / 32;
  if (!are_few && std::ranges::is_sorted(rows)) return cpu::filter_rows(graph, rows, new_id);
  const Edges candidates = are_few ? Edges::entering(graph, rows, num_entering) : Edges::of(graph);
  Edges edges = candidates.filter(
      [=](NodeId src, NodeId dst) { return new_id[src] != kLeftOut && new_id[dst] != kLeftOut; });
  for (Tensor* ends : {&edges.src, &edges.dst}) *ends = permute(new_ids, *ends);
  return edges.build(chosen.numel());
}

}  // namespace nearhop
