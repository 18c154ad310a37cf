// The families graphs, products and graph_steps.
#include "feature.h"

namespace sweep {
namespace {

// As Forms.edges() in sweep/matrices.py.
nh::EdgeList listed_edges(const Case& c, std::string_view order) {
  constexpr std::int64_t kShuffle = 2'654'435'761;
  if (order == "by source") return {c.src, c.dst};
  if (order == "by destination") return {c.dst, c.src};
  const auto* const all_src = c.src.data<std::int64_t>();
  const auto* const all_dst = c.dst.data<std::int64_t>();
  std::vector<std::int64_t> src;
  std::vector<std::int64_t> dst;
  for (std::int64_t i = 0, count = c.num_edges(); i < count; ++i) {
    const std::int64_t e = order == "shuffled" ? i * kShuffle % count : i;
    const std::int64_t s = all_src[e];
    const std::int64_t d = all_dst[e];
    if (order == "one way" && (s < d) != ((s + d) % 2 == 0)) continue;
    const int copies = order == "repeated" && (s + d) % 3 == 0 ? 2 : 1;
    src.insert(src.end(), copies, s);
    dst.insert(dst.end(), copies, order == "looped" && (s + d) % 5 == 0 ? s : d);
  }
  return {nh::Tensor::of(src), nh::Tensor::of(dst)};
}

// What graph_digest() in sweep/matrices.py compares.
Tensors arrays_of(const nh::Graph& graph) {
  Tensors arrays{graph.structure().src()};
  if (graph.is_weighted()) arrays.push_back(graph.csr_weight());
  return arrays;
}

Method repeating_call(Call call) {
  return [call = std::move(call)] { return call; };
}

Feature building_graph(std::string_view order, bool transposes = false) {
  return [=](const Case& c) {
    return repeating_call([=, edges = listed_edges(c, order), size = c.num_nodes()] {
      const nh::Graph graph = nh::Graph::from_edges(edges.src, edges.dst, size);
      return arrays_of(transposes ? graph.transposed() : graph);
    });
  };
}

// Each call gets the same arrays in a structure that remembers nothing.
Feature transforming_graph(std::string_view order,
                           const std::function<nh::Graph(const nh::Graph&)>& transform) {
  return [=](const Case& c) {
    const nh::EdgeList edges = listed_edges(c, order);
    return repeating_call([=, graph = nh::Graph::from_edges(edges.src, edges.dst, c.num_nodes())] {
      return arrays_of(
          transform(nh::Graph(graph.structure().to(nh::Device{}), {}, graph.edge_order())));
    });
  };
}

Method taking_subgraph(const Case& c) {
  std::vector<std::int64_t> every_other;
  for (std::int64_t node = 0; node < c.num_nodes(); node += 2) every_other.push_back(node);
  return transforming_graph("by source", [nodes = nh::Tensor::of(every_other)](const nh::Graph& g) {
    return nh::subgraph(g, nodes);
  })(c);
}

nh::Tensor positive_weights(const Case& c) {
  return nh::add(c.values(0, {c.num_edges()}), nh::Tensor::full({{c.num_edges()}}, 1));
}

nh::Graph weighted_by_destination(const Case& c) {
  return nh::Graph::from_edges(c.dst, c.src, c.num_nodes(), positive_weights(c));
}

Method from_rows(const Case& c) {
  return repeating_call([graph = weighted_by_destination(c)] {
    const nh::Structure& rows = graph.structure();
    return arrays_of(
        nh::Graph::from_csr(rows.offsets(), rows.src(), rows.num_src(), graph.csr_weight()));
  });
}

// The star's square is too large: see sweep/families/products.py.
Feature multiplying_graph(const std::function<nh::Graph(const nh::Graph&)>& product) {
  return [=](const Case& c) -> Method {
    if (c.graph == "star") return nullptr;
    return repeating_call(
        [=, graph = weighted_by_destination(c)] { return arrays_of(product(graph)); });
  };
}

Method scaling_weights(const Case& c) {
  return on_graph(
      c, {positive_weights(c)}, {c.num_edges() + c.num_nodes()},
      [](const nh::Graph& g, const Tensors& in) { return nh::gcn_weights(g, in[0]).weight; });
}

Features graphs_features() {
  return {
      {"from_edges by destination", building_graph("by destination")},
      {"from_edges by source", building_graph("by source")},
      {"from_edges shuffled", building_graph("shuffled")},
      {"from_edges and transposed", building_graph("one way", true)},
      {"from_scipy", from_rows},
      {"add_self_loops",
       transforming_graph("by source", [](auto& g) { return add_self_loops(g); })},
      {"remove_self_loops", transforming_graph("looped", nh::remove_self_loops)},
      {"merge_duplicates",
       transforming_graph("repeated", [](auto& g) { return merge_duplicates(g); })},
      {"mirror", transforming_graph("one way", nh::mirror)},
      {"to_undirected", transforming_graph("one way", nh::to_undirected)},
      {"subgraph", taking_subgraph},
      {"gcn_normalize", transforming_graph("by source", [](auto& g) { return gcn_normalize(g); })},
      {"spgemm", multiplying_graph([](auto& g) { return spgemm(g, g); })},
      {"metapath", multiplying_graph([](auto& g) { return nh::metapath({g, g, g}); })},
      {"within_hops",
       multiplying_graph([](auto& g) { return within_hops(g, 2, {.self_loops = true}); })},
      {"exact_hops", multiplying_graph([](auto& g) { return exact_hops(g, 2); })},
      {"gcn_weights", scaling_weights}};
}

const Enrol kGraphs(graphs_features);

}  // namespace
}  // namespace sweep
