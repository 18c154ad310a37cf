#include <nearhop/engine/check.h>
#include <nearhop/graph/relations.h>
#include <nearhop/graph/validation.h>

#include <numeric>

namespace nearhop {

Relations::Relations(const Graph& graph, const Tensor& edge_type, std::int64_t num_relations)
    : graph_(graph) {
  constexpr std::string_view kWhere = "Relations";
  check_whole(kWhere, graph.structure());
  require(num_relations > 0 && num_relations <= kMaxNodes, kWhere,
          "num_relations must be 1 to {}, found {}", kMaxNodes, num_relations);
  const Tensor given = index_vector(kWhere, "edge_type", edge_type);
  require(given.numel() == graph.num_edges(), kWhere,
          "edge_type must have an entry for each of the {} edges, found {}", graph.num_edges(),
          given.numel());
  check_nodes(kWhere, "edge_type", given, num_relations, "relation");
  edge_type_ = given.clone().to(graph.device());

  const Graph here = graph.to(Device{});
  const CsrView csr(here.structure());
  const std::vector<NodeId> types = given.to_vector<NodeId>();
  const std::vector<std::int64_t> order = here.edge_order().defined()
                                              ? here.edge_order().to_vector<std::int64_t>()
                                              : std::vector<std::int64_t>();

  // A counting sort by type keeps CSR order within each, so that a group's edges are adjacent.
  std::vector<std::int64_t> next(num_relations + 1);
  for (const NodeId type : types) ++next[type + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<NodeId> src(csr.num_edges);
  std::vector<NodeId> dst(csr.num_edges);
  for (NodeId node = 0; node < csr.num_dst; ++node) {
    for (std::int64_t e = csr.offsets[node]; e < csr.offsets[node + 1]; ++e) {
      const std::int64_t place = next[types[order.empty() ? e : order[e]]]++;
      src[place] = csr.src[e];
      dst[place] = node;
    }
  }

  std::vector<std::int64_t> first_edges;
  std::vector<NodeId> destinations;
  std::vector<std::int64_t> first_groups{0};
  for (std::int64_t type = 0, e = 0; type < num_relations; ++type) {
    for (const std::int64_t first = e; e < next[type]; ++e) {
      if (e > first && dst[e] == dst[e - 1]) continue;
      first_edges.push_back(e);
      destinations.push_back(dst[e]);
    }
    first_groups.push_back(std::ssize(destinations));
  }
  first_edges.push_back(csr.num_edges);
  const NodeCounts counts(std::ssize(destinations), csr.num_dst);
  check_node_counts(kWhere, counts);
  std::vector<NodeId> groups(destinations.size());
  std::iota(groups.begin(), groups.end(), 0);

  offsets_ = Tensor::of(first_groups);
  into_groups_ = Graph(std::make_shared<const Structure>(csr.num_src, Tensor::of(first_edges),
                                                         Tensor::of(src)))
                     .to(graph.device());
  out_of_groups_ = Graph::from_edges(Tensor::of(groups), Tensor::of(destinations), counts)
                       .sorted()
                       .to(graph.device());
}

}  // namespace nearhop
