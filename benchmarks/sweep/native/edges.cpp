#include "feature.h"

namespace sweep {
namespace {

Feature combining_ends(nh::EdgeOp op) {
  return [op](const Case& c) {
    const nh::Shape rows{c.num_nodes(), c.width};
    return on_graph(
        c, {c.values(0, rows), c.values(1, rows)},
        op == nh::EdgeOp::kDot ? nh::Shape{c.num_edges()} : rows.with(0, c.num_edges()),
        [op](const nh::Graph& g, const Tensors& in) { return nh::sddmm(g, in[0], in[1], op); });
  };
}

Method normalizing_scores(const Case& c) {
  const nh::Shape scores{c.num_edges(), c.width};
  return on_graph(c, {c.values(0, scores)}, scores,
                  [](const nh::Graph& g, const Tensors& in) { return nh::edge_softmax(g, in[0]); });
}

template <auto kAttend>
Method attending(const Case& c) {
  constexpr std::int64_t kHeads = 8;
  const std::int64_t heads = c.width % kHeads == 0 ? kHeads : 1;
  const nh::Shape rows{c.num_nodes(), heads, c.width / heads};
  const nh::Shape ends = kAttend == nh::gat_attention ? nh::Shape{c.num_nodes(), heads} : rows;
  const nh::Shape last = kAttend == nh::gatv2_attention ? nh::Shape{heads, c.width / heads} : rows;
  return on_graph(
      c, {c.values(0, ends), c.values(1, ends), c.values(2, last)}, rows,
      [](const nh::Graph& g, const Tensors& in) { return kAttend(g, in[0], in[1], in[2], {}); });
}

Features edges_features() {
  return {{"sddmm dot", combining_ends(nh::EdgeOp::kDot)},
          {"sddmm add", combining_ends(nh::EdgeOp::kAdd)},
          {"edge_softmax", normalizing_scores},
          {"attention", attending<nh::attention>},
          {"gat_attention", attending<nh::gat_attention>},
          {"gatv2_attention", attending<nh::gatv2_attention>}};
}

const Enrol kEdges(edges_features);

}  // namespace
}  // namespace sweep
