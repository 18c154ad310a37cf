#include <nearhop/engine/check.h>
#include <nearhop/graph/sampling/numbering.h>
#include <nearhop/graph/sampling/pairs.h>
#include <nearhop/graph/sampling/reached.h>
#include <nearhop/graph/sampling/replacement.h>
#include <nearhop/graph/sampling/subgraph.h>

namespace nearhop {
namespace {

constexpr std::string_view kSubgraphSampler = "SubgraphSampler";

// A hop whose sources are positions, and whose rows are the positions from `first_row` on.
struct NumberedHop {
  Hop hop;
  std::int64_t first_row;
};

Hop draw(const RelationToSample& relation, std::span<const NodeId> rows, int fanout, bool replace,
         RandomKey key) {
  const bool takes_all = fanout == kAllNeighbors;
  const SampleOptions options{.weighted = relation.weighted && !takes_all, .edge_ids = true};
  if (replace && !takes_all) {
    return draw_with_replacement(relation.graph, rows, fanout, options.weighted, key);
  }
  return HopSampler(relation.graph, options)(rows, fanout, key);
}

// Every edge from one of `sources` to one of `rows`.
Hop edges_among(const RelationToSample& relation, std::span<const NodeId> sources,
                std::span<const NodeId> rows) {
  Hop hop = draw(relation, rows, kAllNeighbors, false, RandomKey(0));
  auto* const offsets = hop.offsets.mutable_data<std::int64_t>();
  auto* const src = hop.src.mutable_data<NodeId>();
  auto* const ids = hop.edge_ids.mutable_data<std::int64_t>();
  renumber(sources, {src, src + hop.src.numel()}, relation.graph.num_src());
  std::int64_t kept = 0;
  for (std::int64_t row = 0, e = 0; row < std::ssize(rows); ++row) {
    for (const std::int64_t end = offsets[row + 1]; e < end; ++e) {
      src[kept] = src[e];
      ids[kept] = ids[e];
      kept += src[e] < std::ssize(sources) ? 1 : 0;
    }
    offsets[row + 1] = kept;
  }
  return {hop.offsets, hop.src.narrow(0, 0, kept), hop.edge_ids.narrow(0, 0, kept), {}};
}

Subgraph::Edges end_to_end(std::span<const NumberedHop> hops) {
  Subgraph::Edges edges;
  std::int64_t total = 0;
  for (const NumberedHop& part : hops) total += edges.counts.emplace_back(part.hop.src.numel());
  edges.ends = Tensor::empty({{2, total}, DType::kInt64});
  edges.ids = Tensor::empty({{total}, DType::kInt64});
  auto* src = edges.ends.mutable_data<std::int64_t>();
  auto* ids = edges.ids.mutable_data<std::int64_t>();
  for (const NumberedHop& part : hops) {
    const auto* const offsets = part.hop.offsets.data<std::int64_t>();
    const auto* const own_src = part.hop.src.data<NodeId>();
    const auto* const own_ids = part.hop.edge_ids.data<std::int64_t>();
    const std::int64_t num_rows = part.hop.offsets.numel() - 1;
    const auto copy = [&](std::int64_t first, std::int64_t last) {
      std::copy(own_src + offsets[first], own_src + offsets[last], src + offsets[first]);
      std::copy(own_ids + offsets[first], own_ids + offsets[last], ids + offsets[first]);
      for (std::int64_t row = first; row < last; ++row) {
        std::fill(src + total + offsets[row], src + total + offsets[row + 1], part.first_row + row);
      }
    };
    parallel_for(num_rows, 8 * rows_per_task(num_rows, offsets[num_rows]), copy);
    src += offsets[num_rows];
    ids += offsets[num_rows];
  }
  return edges;
}

void check_type(std::string_view name, int type, std::size_t num_types) {
  require(type >= 0 && std::cmp_less(type, num_types), kSubgraphSampler,
          "{} is {}, but there are {} types", name, type, num_types);
}

}  // namespace

SubgraphSampler::SubgraphSampler(std::vector<std::int64_t> num_nodes,
                                 std::vector<RelationToSample> relations,
                                 const SubgraphOptions& options)
    : num_nodes_(std::move(num_nodes)), relations_(std::move(relations)), options_(options) {
  require(!options.disjoint || !options.induced, kSubgraphSampler,
          "a subgraph cannot be both disjoint and induced");
  for (RelationToSample& relation : relations_) {
    Graph& graph = relation.graph;
    if (!graph.device().is_cpu()) graph = graph.to(Device{});
    check_type("src_type", relation.src_type, num_nodes_.size());
    check_type("dst_type", relation.dst_type, num_nodes_.size());
    const std::int64_t num_src = num_nodes_[relation.src_type];
    const std::int64_t num_dst = num_nodes_[relation.dst_type];
    require(graph.num_src() == num_src && graph.num_dst() == num_dst, kSubgraphSampler,
            "a relation has {} sources and {} destinations, but its types have {} and {} nodes",
            graph.num_src(), graph.num_dst(), num_src, num_dst);
    require(relation.fanouts.size() == relations_.front().fanouts.size(), kSubgraphSampler,
            "every relation needs as many fan-outs, found {} and {}",
            relations_.front().fanouts.size(), relation.fanouts.size());
    for (const int fanout : relation.fanouts) {
      require(fanout >= kAllNeighbors, kSubgraphSampler,
              "a fan-out is {}; expected a count, or -1 for all", fanout);
    }
    require(!relation.weighted || graph.is_weighted(), kSubgraphSampler,
            "weighted sampling needs a graph with weights");
    // Now, so that a bad weight is found at once, and forked workers share the sums.
    if (relation.weighted) WeightSums::of(graph);
  }
}

Subgraph SubgraphSampler::operator()(const std::vector<TypedSeeds>& seeds,
                                     std::uint64_t seed) const {
  std::vector<ReachedNodes> reached;
  reached.reserve(num_nodes_.size());
  for (const std::int64_t count : num_nodes_) reached.emplace_back(count, options_.disjoint);
  std::int64_t num_seeds = 0;
  for (const auto& [type, nodes] : seeds) {
    check_type("the seeds' type", type, reached.size());
    require(reached[type].nodes().numel() == 0, kSubgraphSampler, "type {} has two lists of seeds",
            type);
    reached[type].start_from(checked_nodes(kSubgraphSampler, "seeds", nodes, num_nodes_[type]),
                             num_seeds);
    num_seeds += nodes.numel();
  }

  std::vector<std::vector<NumberedHop>> drawn(relations_.size());
  const std::size_t num_hops = relations_.empty() ? 0 : relations_.front().fanouts.size();
  for (std::size_t hop = 0; hop < num_hops; ++hop) {
    std::vector<Frontier> frontiers(reached.size());
    std::ranges::transform(reached, frontiers.begin(), &ReachedNodes::frontier);
    std::vector<std::vector<Arrivals>> arrivals(reached.size());
    for (std::size_t r = 0; r < relations_.size(); ++r) {
      const RelationToSample& relation = relations_[r];
      const Frontier& rows = frontiers[relation.dst_type];
      const RandomKey key = RandomKey(seed).fork(hop).fork(r);
      const int fanout = relation.fanouts[hop];
      drawn[r].push_back(
          {draw(relation, span_of(rows.nodes), fanout, options_.replace, key), rows.first});
      Hop& edges = drawn[r].back().hop;
      if (edges.src.numel() > 0) arrivals[relation.src_type].push_back({&edges, &rows});
    }
    for (std::size_t type = 0; type < reached.size(); ++type) reached[type].add(arrivals[type]);
  }

  Subgraph subgraph;
  for (const ReachedNodes& nodes : reached) subgraph.nodes.push_back(nodes.result());
  for (std::size_t r = 0; r < relations_.size(); ++r) {
    const RelationToSample& relation = relations_[r];
    if (options_.induced) {
      drawn[r] = {{edges_among(relation, span_of(reached[relation.src_type].nodes()),
                               span_of(reached[relation.dst_type].nodes())),
                   0}};
    }
    subgraph.edges.push_back(end_to_end(drawn[r]));
    if (options_.induced) subgraph.edges.back().counts.clear();
  }
  return subgraph;
}

}  // namespace nearhop
